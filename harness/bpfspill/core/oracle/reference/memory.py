"""The reference's memory: which accesses are defined, and what they read.

Any integer is an address of outside memory, but for the null page and the range that an object's
sections and stacks lie in. So whatever the program takes for a pointer has memory behind it.
"""

from typing import NamedTuple

from bpfspill.core.oracle.reference.environment import Environment, Site
from bpfspill.core.oracle.reference.globals import Globals
from bpfspill.core.oracle.reference.inexact import FIRST_HIGH_ADDRESS, NULL_PAGE_BYTES
from bpfspill.core.oracle.reference.storage import Cell, Place, Source, Storage
from bpfspill.core.oracle.reference.values import Address, Discarded, Value, needed

LOW_ADDRESSES_END = 1 << 32
PACKET_BYTES = 256
_END = (1 << 64) - NULL_PAGE_BYTES


class Access(NamedTuple):
    """How one instruction uses memory."""

    align: int
    writes: bool
    is_volatile: bool = False
    # Inline asm that doesn't tell the compiler that it touches memory.
    is_hidden: bool = False


class Memory:
    """Of one run."""

    def __init__(self, variables: Globals, environment: Environment) -> None:
        self._globals, self._environment = variables, environment
        self.outside = Storage(Place.OUTSIDE, "memory", 1 << 64)
        self.packet = Storage(Place.PACKET, "the packet", PACKET_BYTES)
        # Where the content that the run started with comes from.
        self.sources = [Source(self.outside), Source(self.packet)]
        for source in self.sources:
            source.storage.reset(source)
        # The storage, offset and size of each write that a caller can see, in order.
        self.writes: dict[tuple[Storage, int, int], None] = {}
        # The globals in use, and whether a loader has patched each.
        self._opened: dict[Storage, bool] = {}
        self._accesses: set[tuple[int, int, Access]] = set()
        self._has_broken_promise = False

    def load(self, pointer: Value, size: int, access: Access, site: Site) -> list[Cell]:
        storage, offset = self.locate(pointer, size, access)
        cells = storage.read(offset, size)
        if Source in map(type, cells):
            self._choose(cells, offset, site)
            storage.write(offset, cells)
        return cells

    def store(self, pointer: Value, cells: list[Cell], access: Access) -> None:
        storage, offset = self.locate(pointer, len(cells), access)
        storage.write(offset, cells)
        if storage.place is not Place.LOCAL:
            self.writes[storage, offset, len(cells)] = None

    def locate(self, pointer: Value, size: int, access: Access) -> tuple[Storage, int]:
        if not isinstance(pointer, Address):
            address = needed(pointer, "an address")
            if not is_outside(address, size):
                near = "a null pointer" if address < NULL_PAGE_BYTES else "a wild pointer"
                raise Discarded(f"it uses {near}")
            self._accesses.add((address, size, access))
            if address % access.align or access.is_hidden:
                self._has_broken_promise = True
            return self.outside, address
        storage, offset = pointer.storage, pointer.offset
        if storage.place is Place.GLOBAL:
            self.open(storage, access.is_volatile)
        if not storage.is_alive:
            raise Discarded("it uses a local outside its lifetime")
        if not 0 <= offset <= storage.size - size or storage.place is Place.CODE:
            raise Discarded(f"it leaves the bounds of {_kind(storage)}")
        if offset % access.align or storage.align < access.align:
            raise Discarded(f"it makes a misaligned access to {_kind(storage)}")
        if access.writes and (access.is_hidden or not storage.is_writable):
            raise Discarded(f"it writes to {_kind(storage)} without leave")
        return storage, offset

    def open(self, variable: Storage, is_volatile: bool) -> None:
        """Gives a global its content at its first use.

        A loader may patch a constant, but only a volatile load is sure to see that.
        """
        is_patched = self._opened.get(variable)
        if is_patched is None:
            initial = self._globals.initial(variable)
            may_vary = self._globals.may_vary(variable) and (variable.is_writable or is_volatile)
            is_set = initial is None or (may_vary and self._environment.sets(variable))
            if is_set:
                self.sources.append(Source(variable))
                variable.reset(self.sources[-1])
            else:
                variable.reset(0, initial)
            self._opened[variable] = is_set and initial is not None and not variable.is_writable
        elif is_patched and not is_volatile:
            raise Discarded("it reads a patched constant without volatile")

    def require_no_hazard(self) -> None:
        """Real programs misalign their accesses to outside memory, and hide some in inline asm.

        That is undefined, but all that the backend can make of it is to swap two accesses which
        it takes to be apart. So a run is discarded only if two such overlap and one is a write.
        """
        if not self._has_broken_promise:
            return
        reaching: list[tuple[int, int, Access]] = []
        for start, size, access in sorted(self._accesses):
            reaching = [each for each in reaching if each[0] + each[1] > start]
            for other_start, other_size, other in reaching:
                is_apart = access.is_hidden != other.is_hidden or (
                    access.align == other.align
                    and (start % access.align or other_start % other.align)
                    and (start, size) != (other_start, other_size)
                )
                if is_apart and (access.writes or other.writes):
                    raise Discarded("a misaligned or hidden access overlaps another")
            reaching.append((start, size, access))

    def _choose(self, cells: list[Cell], offset: int, site: Site) -> None:
        first = next(cell for cell in cells if isinstance(cell, Source))
        data = self._environment.read(site, first, offset, len(cells))
        if cells.count(first) == len(cells):
            first.chosen[offset], cells[:] = data, data
            return
        for at, cell in enumerate(cells):
            if isinstance(cell, Source):
                cell.chosen[offset + at], cells[at] = data[at : at + 1], data[at]


def is_outside(address: int, size: int) -> bool:
    is_low = NULL_PAGE_BYTES <= address <= LOW_ADDRESSES_END - size
    return is_low or FIRST_HIGH_ADDRESS <= address <= _END - size


def _kind(storage: Storage) -> str:
    return "a local" if storage.place is Place.LOCAL else storage.name
