"""Memory for the interpreter: separate regions, with every access bounded and aligned."""

from collections.abc import Callable
from typing import Final, Literal, NamedTuple

_REGION_BITS: Final = 32


class WrongBehaviour(Exception):
    """The program did something that no correct one does."""

    def __init__(self, position: str, what: str, right: str = "", wrong: str = "") -> None:
        """`right` and `wrong` show the bytes, where it is bytes that are wrong."""
        super().__init__(position, what, right, wrong)
        self.position, self.what, self.right, self.wrong = position, what, right, wrong
        # The input, in words.
        self.given = ""

    def __str__(self) -> str:
        return f"{self.what} at {self.position}"


class StrayAccess(WrongBehaviour):
    """An access that is out of bounds or misaligned, or a store to a constant."""


class OutOfSteps(WrongBehaviour):
    """The code may be right, but it didn't end within the limit."""


class Region(NamedTuple):
    name: str
    address: int
    data: bytearray
    writable: bool


class Memory:
    def __init__(self, big_endian: bool, strict_alignment: bool = True) -> None:
        self.order: Literal["big", "little"] = "big" if big_endian else "little"
        self.strict_alignment = strict_alignment
        self._regions: dict[int, Region] = {}
        self._originals: dict[int, Region] = {}
        self._last_number = 0
        # If set, these take the loads and stores at addresses that no region has.
        self.other_load: Callable[[int, int], int] | None = None
        self.other_store: Callable[[int, int, int], None] | None = None

    def add(self, name: str, data: bytes, align: int, writable: bool = True) -> Region:
        """A new region whose address has this alignment and no better one."""
        self._last_number += 1
        address = (self._last_number << _REGION_BITS) + align
        return self.place(Region(name, address, bytearray(data), writable))

    def place(self, region: Region) -> Region:
        """Adds a region that has its address already."""
        number = region.address >> _REGION_BITS
        self._regions[number] = region
        self._last_number = max(self._last_number, number)
        return region

    def fork(self, strict_alignment: bool) -> "Memory":
        """A memory that starts as this one is, and copies each region when it first uses it."""
        forked = Memory(self.order == "big", strict_alignment)
        forked._originals = self._originals | self._regions if self._originals else self._regions
        forked._last_number = self._last_number
        return forked

    def above(self) -> "Memory":
        """An empty memory whose regions will lie above all of this one's."""
        empty = Memory(self.order == "big", self.strict_alignment)
        empty._last_number = self._last_number
        return empty

    def holds(self, address: int) -> bool:
        return address >> _REGION_BITS in self._regions

    def region_at(self, address: int) -> Region:
        return self._locate(address, 0, "use", False)[0]

    def changed(self) -> list[tuple[Region, Region]]:
        """Each region of a fork that differs from its original, and that original."""
        return [
            (region, self._originals[number])
            for number, region in self._regions.items()
            if number in self._originals and region.data != self._originals[number].data
        ]

    def remove(self, region: Region) -> None:
        del self._regions[region.address >> _REGION_BITS]

    def load(self, address: int, size: int) -> int:
        if self.other_load is not None and address >> _REGION_BITS not in self._regions:
            return self.other_load(address, size)
        region, start = self._locate(address, size, "load", self.strict_alignment)
        return int.from_bytes(region.data[start : start + size], self.order)

    def store(self, address: int, size: int, value: int) -> None:
        if self.other_store is not None and address >> _REGION_BITS not in self._regions:
            self.other_store(address, size, value)
            return
        region, start = self._locate(address, size, "store", self.strict_alignment)
        if not region.writable:
            raise StrayAccess(f"{region.name}+{start}", "a store to a constant")
        region.data[start : start + size] = (value & (1 << 8 * size) - 1).to_bytes(size, self.order)

    def view(self, address: int, size: int) -> memoryview:
        region, start = self._locate(address, size, "use", False)
        return memoryview(region.data)[start : start + size]

    def _locate(self, address: int, size: int, verb: str, aligned: bool) -> tuple[Region, int]:
        region = self._regions.get(address >> _REGION_BITS)
        if region is None:
            original = self._originals.get(address >> _REGION_BITS)
            if original is None:
                raise StrayAccess(f"address {address:#x}", f"a wild {verb}")
            name, first, data, writable = original
            region = self.place(Region(name, first, data.copy(), writable))
        start = address - region.address
        if not 0 <= start <= len(region.data) - size:
            raise StrayAccess(f"{region.name}{start:+}", f"an out-of-bounds {verb} of {size} bytes")
        if aligned and address % size:
            raise StrayAccess(f"{region.name}+{start}", f"a misaligned {verb} of {size} bytes")
        return region, start


def compare_bytes(name: str, found: bytes | bytearray, wanted: bytes | bytearray) -> None:
    if found != wanted:
        wrong = [at for at, (a, b) in enumerate(zip(found, wanted, strict=True)) if a != b]
        place, what = f"{name}+{wrong[0]}", f"{len(wrong)} of {len(wanted)} bytes wrong, the first"
        raise WrongBehaviour(place, what, *(excerpt(place, b[wrong[0] :]) for b in (wanted, found)))


def excerpt(place: str, data: bytes | bytearray, most: int = 8) -> str:
    return f"{place} = {data[:most].hex(' ')}" + " ..." * (len(data) > most)
