"""The order in which the greedy allocator takes its ranges."""

from heapq import heappop, heappush
from typing import Final

from bpfmodel.allocate.code import INSTRUCTION_DISTANCE, Code, Virtual
from bpfmodel.allocate.opcodes import CLASS_SIZE, NO_REGISTER, REGISTER_COUNT
from bpfmodel.behaviours import LONG_BY_ALLOCATABLE

# The stages that a range passes through, each trying something more drastic.
NEW: Final = 0
ASSIGN: Final = 1
SPLIT: Final = 2
# A split that left it no smaller, so the next one must.
SPLIT_AGAIN: Final = 3
# What spilling leaves behind, which can't be evicted.
DONE: Final = 4

_LONG: Final = 1 << 29
_HINTED: Final = 1 << 30
_NOT_DEFERRED: Final = 1 << 31
# An entry is one integer: the priority, then the register's number to break ties.
_NUMBER_LIMIT: Final = 1 << 26


def preferred_register(virtual: Virtual) -> int:
    if virtual.fixed_hints:
        return virtual.fixed_hints[0]
    return virtual.virtual_hints[0].register if virtual.virtual_hints else NO_REGISTER


class Queue:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.heap: list[int] = []
        registers = REGISTER_COUNT if code.profile.has(LONG_BY_ALLOCATABLE) else CLASS_SIZE
        self.long_size = (2 * registers + 1) * INSTRUCTION_DISTANCE

    def push(self, virtual: Virtual) -> None:
        if virtual.stage == NEW:
            virtual.stage = ASSIGN
        heappush(self.heap, virtual.number - self._priority(virtual) * _NUMBER_LIMIT)

    def pop(self) -> Virtual:
        return self.code.virtuals[heappop(self.heap) % _NUMBER_LIMIT]

    def _priority(self, virtual: Virtual) -> int:
        """Predicts DefaultPriorityAdvisor: long ranges by size, then short ones in code order."""
        size = virtual.size()
        if virtual.stage == SPLIT:
            return size
        if virtual.stage == ASSIGN and size < self.long_size:
            priority = (self.code.exit.index - virtual.values[0].index) >> 2
        else:
            priority = _LONG + size
        if preferred_register(virtual) != NO_REGISTER:
            priority += _HINTED
        return priority + _NOT_DEFERRED
