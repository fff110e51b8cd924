"""Predicts DefaultPriorityAdvisor: the order in which intervals get their turn.

Those that wait to be split come after all others, longest first. Of the others, those with a known
preferred register come first. Within each half, long and global intervals go by size, and then
short ones that stay in one block go in the order of the code. The lower number breaks a tie.
"""

from typing import Final

from bpfmodel.behaviours import LONG_BY_ALLOCATABLE
from bpfmodel.machine.function import PHYSICAL_COUNT
from bpfmodel.regalloc.greedy.file import outline, preferred_register
from bpfmodel.regalloc.indexes import INSTRUCTION_DISTANCE
from bpfmodel.regalloc.intervals import REGISTER_COUNT, Intervals
from bpfmodel.regalloc.ranges import UNASSIGNED, Interval

# The stages that an interval passes through, each allowing something more drastic.
NEW: Final = 0
ASSIGN: Final = 1
SPLIT: Final = 2
# A split left it no smaller, so the next one must be of a kind that does.
SPLIT_AGAIN: Final = 3
# What was left over from a split. It isn't split again.
SPILL: Final = 4
# What the spiller leaves around each use. It can't be evicted.
DONE: Final = 5

_GLOBAL: Final = 1 << 29
_HINTED: Final = 1 << 30
_NOT_WAITING: Final = 1 << 31
# A rank is one integer: the priority, and then the register's number to break ties.
_NUMBER_BITS: Final = 26


class Queue:
    def __init__(self, intervals: Intervals) -> None:
        self.intervals = intervals
        # Sorted by rank. The next is last, near where the evicted come back in.
        self.waiting: list[Interval] = []
        # The highest number that was ever queued.
        self.newest = -1
        by_allocatable = intervals.function.profile.has(LONG_BY_ALLOCATABLE)
        registers = REGISTER_COUNT if by_allocatable else PHYSICAL_COUNT
        self.long_size = (2 * registers + 1) * INSTRUCTION_DISTANCE

    def fill(self, intervals: list[Interval]) -> None:
        for interval in intervals:
            self._rank(interval)
        self.waiting = sorted(self.waiting + intervals, key=_rank_of)

    def push(self, interval: Interval) -> None:
        self._rank(interval)
        low, high = 0, len(self.waiting)
        while low < high:
            middle = (low + high) >> 1
            if self.waiting[middle].rank < interval.rank:
                low = middle + 1
            else:
                high = middle
        self.waiting.insert(low, interval)

    def _rank(self, interval: Interval) -> None:
        if interval.stage == NEW:
            interval.stage = ASSIGN
        outline(interval, self.intervals)
        interval.rank = (self._priority(interval) << _NUMBER_BITS) - interval.reg.number
        self.newest = max(self.newest, interval.reg.number)

    def _priority(self, interval: Interval) -> int:
        size = interval.size()
        if interval.stage == SPLIT:
            return size
        rank = _NOT_WAITING + (0 if preferred_register(interval) == UNASSIGNED else _HINTED)
        if interval.stage == ASSIGN and interval.is_local and size < self.long_size:
            return rank + ((self.intervals.indexes.last.n - interval.begin().base.n) >> 2)
        return rank + _GLOBAL + size


def _rank_of(interval: Interval) -> int:
    return interval.rank
