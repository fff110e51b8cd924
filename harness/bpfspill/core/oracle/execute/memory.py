"""Memory for the interpreter: separate regions, with every access bounded and aligned."""

from typing import Final, Literal, NamedTuple

_REGION_BITS: Final = 32


class Fault(Exception):
    """The program did something that no correct one does."""

    def __init__(self, position: str, what: str) -> None:
        super().__init__(f"{what} at {position}")
        self.position, self.what = position, what


class StrayAccess(Fault):
    """An access that is out of bounds or misaligned, or a store to a constant."""


class OutOfSteps(Fault):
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
        forked.inherit(self)
        return forked

    def inherit(self, other: "Memory") -> None:
        self._originals = other._originals | other._regions if other._originals else other._regions
        self._last_number = other._last_number

    def next_address(self) -> int:
        """Every region so far lies below it, and every later one above."""
        return self._last_number + 1 << _REGION_BITS

    def name_of(self, address: int) -> str:
        region, start = self._locate(address, 1, "use", False)
        return f"{region.name}+{start}"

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
        region, start = self._locate(address, size, "load", self.strict_alignment)
        return int.from_bytes(region.data[start : start + size], self.order)

    def store(self, address: int, size: int, value: int) -> None:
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


def compare_bytes(name: str, found: bytearray, wanted: bytearray) -> None:
    if found != wanted:
        wrong = [at for at, (a, b) in enumerate(zip(found, wanted, strict=True)) if a != b]
        raise Fault(f"{name}+{wrong[0]}", f"{len(wrong)} of {len(wanted)} bytes wrong, the first")
