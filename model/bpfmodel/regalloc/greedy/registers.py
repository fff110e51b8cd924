"""Predicts LiveRegMatrix: what is in each physical register, and when.

Three things keep an interval out of a register: another interval that was given it, the code's
own use of it, and a call whose mask clobbers it. The code's own use is no obstacle where one side
was copied from the other, as both then hold the same value.
"""

from typing import Final

from bpfmodel.machine.code import Block, Register
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.extension import block_ending_at
from bpfmodel.regalloc.intervals import REGISTER_COUNT, Intervals
from bpfmodel.regalloc.ranges import UNASSIGNED, Interval, Segment

# Registers that a call clobbers are tried first.
ALLOCATION_ORDER: Final = (1, 2, 3, 4, 5, 0, 6, 7, 8, 9)


class Obstacle:
    """From where a register is first taken in a block to where it is last given up.

    Either end may lie outside the block.
    """

    def __init__(self, first: Point, last: Point) -> None:
        self.first = first
        self.last = last

    def widened(self, first: Point, last: Point) -> "Obstacle":
        return Obstacle(
            first if first.n < self.first.n else self.first,
            last if last.n > self.last.n else self.last,
        )


class Physical:
    def __init__(self, number: int, intervals: Intervals) -> None:
        self.number = number
        self.bit = 1 << number
        self.intervals = intervals
        self.fixed = intervals.unit(number)
        # The segments of the intervals that have it, in order, and the interval of each.
        self.segments: list[Segment] = []
        self.holders: list[Interval] = []
        self._fixed_obstacles: list[Obstacle | None] = []

    def search(self, number: int, low: int = 0) -> int:
        """The position of the first segment that ends after that point."""
        segments = self.segments
        high = len(segments)
        while low < high:
            middle = (low + high) >> 1
            if segments[middle].end.n <= number:
                low = middle + 1
            else:
                high = middle
        return low

    def take(self, interval: Interval) -> None:
        position = 0
        for segment in interval.segments:
            position = self.search(segment.start.n, position)
            self.segments.insert(position, segment)
            self.holders.insert(position, interval)
        interval.assigned = self.number

    def release(self, interval: Interval) -> None:
        position = 0
        for segment in interval.segments:
            position = self.search(segment.start.n, position)
            self.segments.pop(position)
            self.holders.pop(position)
        interval.assigned = UNASSIGNED

    def is_free_for(self, interval: Interval, clobbered: int) -> bool:
        if clobbered & self.bit or not self.is_vacant_for(interval):
            return False
        return self.fixed_conflict(interval) is None

    def is_vacant_for(self, interval: Interval) -> bool:
        """Whether no other interval is in the way."""
        return self.first_holder_against(interval) is None

    def holders_against(
        self, interval: Interval, too_many: int, too_heavy: float
    ) -> list[Interval] | None:
        """The intervals in the way, or None if their number or one's weight reaches its limit."""
        found: list[Interval] = []
        segments = self.segments
        position = 0
        for segment in interval.segments:
            position = scan = self.search(segment.start.n, position)
            while scan < len(segments) and segments[scan].start.n < segment.end.n:
                holder = self.holders[scan]
                if holder.weight >= too_heavy:
                    return None
                if not any(other is holder for other in found):
                    found.append(holder)
                    if len(found) == too_many:
                        return None
                scan += 1
        return found

    def first_holder_against(self, interval: Interval) -> Interval | None:
        position = 0
        for segment in interval.segments:
            position = self.search(segment.start.n, position)
            if position == len(self.segments):
                break
            if self.segments[position].start.n < segment.end.n:
                return self.holders[position]
        return None

    def fixed_conflict(self, interval: Interval) -> Point | None:
        """The first point where the code's own use of it is in the way."""
        fixed = self.fixed.segments
        for segment in interval.segments:
            position = self.fixed.search(segment.start.n)
            if position == len(fixed):
                break
            while position < len(fixed) and fixed[position].start.n < segment.end.n:
                start = fixed[position].start
                later = start if start.n > segment.start.n else segment.start
                if not self._is_copy_with(later, interval.reg):
                    return later
                position += 1
        return None

    def _is_copy_with(self, point: Point, virtual: Register) -> bool:
        copy = point.instr
        if copy is None or not copy.is_copy_like():
            return False
        ends = [o.register for o in copy.operands if o.register.number >= 0 and not o.is_implicit]
        other = ends[1] if ends[0] is virtual else ends[0]
        return virtual in ends and not other.is_virtual and other.number == self.number

    def obstacle_in(self, block: Block) -> Obstacle | None:
        """Predicts InterferenceCache, for which copies are no exception."""
        if not self._fixed_obstacles:
            self._find_fixed_obstacles()
        fixed = self._fixed_obstacles[block.number]
        segments, end = self.segments, block.end.n
        first = last = self.search(block.start.n)
        if first == len(segments) or segments[first].start.n >= end:
            return fixed
        while last + 1 < len(segments) and segments[last + 1].start.n < end:
            last += 1
        if fixed is None:
            return Obstacle(segments[first].start, segments[last].end)
        return fixed.widened(segments[first].start, segments[last].end)

    def _find_fixed_obstacles(self) -> None:
        intervals = self.intervals
        self._fixed_obstacles = [None] * intervals.function.block_count
        for segment in self.fixed.segments:
            block, last = segment.start.block, block_ending_at(segment.end)
            self._obstruct(block, segment.start, segment.end)
            while block is not last:
                block = block.end.block
                self._obstruct(block, segment.start, segment.end)
        for call, clobbers in zip(intervals.mask_points, intervals.mask_clobbers, strict=True):
            if clobbers & self.bit:
                self._obstruct(call.block, call, call.dead())

    def _obstruct(self, block: Block, first: Point, last: Point) -> None:
        known = self._fixed_obstacles[block.number]
        obstacle = Obstacle(first, last) if known is None else known.widened(first, last)
        self._fixed_obstacles[block.number] = obstacle


class Order:
    """Predicts AllocationOrder: the registers to try for an interval, its hints first."""

    def __init__(self, registers: list[Physical], hint_count: int) -> None:
        self.registers = registers
        self.hint_count = hint_count


class RegisterFile:
    def __init__(self, intervals: Intervals) -> None:
        self.registers = [Physical(number, intervals) for number in range(REGISTER_COUNT)]
        self.unhinted = Order([self.registers[number] for number in ALLOCATION_ORDER], 0)

    def order_for(self, interval: Interval) -> Order:
        if not interval.physical_hints and not interval.virtual_hints:
            return self.unhinted
        partners = [partner.assigned for partner in interval.virtual_hints]
        registers: list[Physical] = []
        listed = 0
        for number in interval.physical_hints + partners:
            if number != UNASSIGNED and not listed >> number & 1:
                listed |= 1 << number
                registers.append(self.registers[number])
        others = [register for register in self.unhinted.registers if not listed & register.bit]
        return Order(registers + others, len(registers))

    def release(self, interval: Interval) -> None:
        """Takes its register away, if it has one."""
        if interval.assigned != UNASSIGNED:
            self.registers[interval.assigned].release(interval)


def preferred_register(interval: Interval) -> int:
    """What its first hint comes to at present."""
    if interval.physical_hints:
        return interval.physical_hints[0]
    return interval.virtual_hints[0].assigned if interval.virtual_hints else UNASSIGNED
