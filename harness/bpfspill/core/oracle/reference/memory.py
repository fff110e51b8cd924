"""The reference's memory: which accesses are defined, and what they read.

Any integer is an address of outside memory, but for the null page and the range that an object's
sections and stacks lie in. So whatever the program takes for a pointer has memory behind it.
"""

from collections import defaultdict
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
    is_atomic: bool = False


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
        # The offset and the size of each access, and what has had a misaligned or hidden one.
        self._accesses: dict[Storage, set[tuple[int, int, Access]]] = defaultdict(set)
        self._misused: set[Storage] = set()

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
        if isinstance(pointer, Address):
            storage, offset = pointer.storage, pointer.offset
            self._require_access(storage, offset, size, access)
        else:
            storage, offset = self.outside, needed(pointer, "an address")
            if not is_outside(offset, size):
                near = "a null pointer" if offset < NULL_PAGE_BYTES else "a wild pointer"
                raise Discarded(f"it uses {near}")
        self._accesses[storage].add((offset, size, access))
        if offset % access.align or access.is_hidden:
            if access.is_atomic:
                raise Discarded("it makes a misaligned atomic access")
            self._misused.add(storage)
        return storage, offset

    def _require_access(self, storage: Storage, offset: int, size: int, access: Access) -> None:
        if storage.place is Place.GLOBAL:
            self.open(storage, access.is_volatile)
        if not storage.is_alive:
            raise Discarded("it uses a local outside its lifetime")
        if not 0 <= offset <= storage.size - size or storage.place is Place.CODE:
            raise Discarded(f"it leaves the bounds of {_kind(storage)}")
        if access.writes and not storage.is_writable:
            raise Discarded(f"it writes to {storage.name}, which is constant")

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
        """Real programs misalign their accesses, and hide some from the compiler in inline asm.

        That is undefined, but all that the backend can make of it is to swap two accesses which
        it takes to be apart. So a run is discarded only if two such overlap and one is a write.
        Nothing is moved across a call, so this is asked at each, and at the end.
        """
        if any(_has_hazard(self._accesses[storage]) for storage in self._misused):
            raise Discarded("a misaligned or hidden access overlaps another")
        self._accesses.clear()
        self._misused.clear()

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


def _has_hazard(accesses: set[tuple[int, int, Access]]) -> bool:
    reaching: list[tuple[int, int, Access]] = []
    for start, size, access in sorted(accesses):
        reaching = [each for each in reaching if each[0] + each[1] > start]
        for other_start, _, other in reaching:
            # Alias analysis parts two accesses by their offsets from one promised alignment.
            seem_apart = access.is_hidden != other.is_hidden or (
                access.align == other.align and (start - other_start) % access.align
            )
            if seem_apart and (access.writes or other.writes):
                return True
        reaching.append((start, size, access))
    return False


def _kind(storage: Storage) -> str:
    return "a local" if storage.place is Place.LOCAL else storage.name
