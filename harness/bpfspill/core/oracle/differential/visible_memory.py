"""The memory that an object runs in: its stacks, its sections, and the outside around them."""

from itertools import repeat

from bpfspill.core.oracle.execute.machine import ALL
from bpfspill.core.oracle.execute.memory import Memory
from bpfspill.core.oracle.reference.memory import is_outside
from bpfspill.core.oracle.reference.values import ones

# What outside memory holds where the reference has read nothing.
_UNREAD = 0xA5


class VisibleMemory:
    """Notes each store that a caller could see. No access needs to be aligned."""

    def __init__(self, sections: Memory) -> None:
        self.order = sections.order
        self._sections = sections.fork(strict_alignment=False)
        self._outside: dict[int, int] = {}
        # What the machine is given. It hands on all that is for no stack.
        self.stacks = self._sections.above()
        self.stacks.other_load, self.stacks.other_store = self._load, self._store
        # What each byte held before the first store to it. Its reader clears it.
        self.overwritten: dict[int, int] = {}

    def read(self, address: int, size: int) -> bytes:
        if is_outside(address, size):
            return bytes(map(self._outside.get, range(address, address + size), repeat(_UNREAD)))
        return bytes(self._view(address, size))

    def write(self, address: int, data: bytes) -> None:
        if is_outside(address, len(data)):
            self._outside.update(enumerate(data, address))
        else:
            self._view(address, len(data))[:] = data

    def name_of(self, address: int) -> str:
        if is_outside(address, 1):
            return f"[{address:#x}]"
        region = self._sections.region_at(address)
        return f"{region.name}+{address - region.address}"

    def _view(self, address: int, size: int) -> memoryview:
        return (self.stacks if self.stacks.holds(address) else self._sections).view(address, size)

    def _load(self, address: int, size: int) -> int:
        return int.from_bytes(self.read(address & ALL, size), self.order)

    def _store(self, address: int, size: int, value: int) -> None:
        address &= ALL
        for at, old in enumerate(self.read(address, size), address):
            self.overwritten.setdefault(at, old)
        self.write(address, (value & ones(8 * size)).to_bytes(size, self.order))
