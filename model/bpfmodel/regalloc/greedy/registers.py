"""Predicts LiveRegMatrix: what is in each physical register, and when.

Three things keep an interval out of a register: another interval that was given it, the code's
own use of it, and a call whose mask clobbers it. The code's own use is no obstacle where one side
was copied from the other, as both then hold the same value.
"""

from typing import Final

from bpfmodel.machine.code import Block, Register
from bpfmodel.machine.function import CALLER_SAVED
from bpfmodel.machine.opcodes import COPY
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.extension import block_ending_at
from bpfmodel.regalloc.intervals import REGISTER_COUNT, Intervals
from bpfmodel.regalloc.ranges import NO_RUNS, UNASSIGNED, Interval, Segment

# Registers that a call clobbers are tried first.
ALLOCATION_ORDER: Final = (1, 2, 3, 4, 5, 0, 6, 7, 8, 9)
NO_PLACE: Final = -1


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
        # The runs of the intervals that have it, in order.
        self.segments: list[Segment] = []
        # Where the last search ended. The next one often ends there too.
        self.finger = 0
        # The last segment that was found in the way, while it is still here.
        self.seen: Segment | None = None
        # The first interval that is in the way of the one whose turn it is.
        self.blocker: Interval | None = None
        self._fixed_obstacles: list[Obstacle | None] = []

    def search(self, number: int) -> int:
        """The position of the first segment that ends after that point."""
        segments = self.segments
        low, high = 0, len(segments)
        if 0 < self.finger <= high and segments[self.finger - 1].end.n <= number:
            low = self.finger
            if low == high or segments[low].end.n > number:
                return low
        while low < high:
            middle = (low + high) >> 1
            if segments[middle].end.n <= number:
                low = middle + 1
            else:
                high = middle
        self.finger = low
        return low

    def take(self, interval: Interval) -> None:
        for run in interval.runs:
            run.holder = interval
            self.segments.insert(self.search(run.start.n), run)
        interval.assigned = self.number

    def release(self, interval: Interval) -> None:
        for run in interval.runs:
            self.segments.pop(self.search(run.start.n))
        interval.assigned, self.seen = UNASSIGNED, None

    def exchange(self, leaving: list[Interval], interval: Interval) -> None:
        """Gives it to an interval, in place of all that are in its way."""
        if len(leaving) == len(leaving[0].runs) == len(interval.runs) == 1:
            self.seen = run = interval.runs[0]
            self.segments[self.search(run.start.n)] = run
            run.holder, interval.assigned, leaving[0].assigned = interval, self.number, UNASSIGNED
            return
        for other in leaving:
            self.release(other)
        self.take(interval)

    def is_free_for(self, interval: Interval, clobbered: int) -> bool:
        if clobbered & self.bit or self.first_against(interval) is not None:
            return False
        return self.fixed_conflict(interval) is None

    def first_against(self, interval: Interval) -> Segment | None:
        """The first run of another interval that is in the way."""
        for run in interval.runs:
            found = self.seen
            if found is None or not found.start.n <= run.start.n < found.end.n:
                position = self.search(run.start.n)
                if position == len(self.segments):
                    return None
                self.seen = found = self.segments[position]
            if found.start.n < run.end.n:
                return found
        return None

    def holders_against(
        self, interval: Interval, too_many: int, too_heavy: float
    ) -> list[Interval] | None:
        """The intervals in the way, or None if their number or one's weight reaches its limit."""
        found: list[Interval] = []
        segments = self.segments
        for run in interval.runs:
            position = self.search(run.start.n)
            while position < len(segments) and segments[position].start.n < run.end.n:
                holder = segments[position].holder
                if holder.weight >= too_heavy:
                    return None
                if not any(other is holder for other in found):
                    found.append(holder)
                    if len(found) == too_many:
                        return None
                position += 1
        return found

    def fixed_conflict(self, interval: Interval) -> Point | None:
        """The first point where the code's own use of it is in the way."""
        fixed = self.fixed.segments
        if not fixed:
            return None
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

    def first_conflict(self, interval: Interval) -> Point | None:
        """The first point where anything keeps the interval out."""
        other, held = self.first_against(interval), None
        if other is not None:
            start = interval.segments[interval.search(other.start.n)].start
            held = start if start.n > other.start.n else other.start
        return _earliest(held, _earliest(self.fixed_conflict(interval), self._clobber(interval)))

    def holder_at(self, point: Point) -> Interval | None:
        position = self.search(point.n)
        is_held = position < len(self.segments) and self.segments[position].start.n <= point.n
        return self.segments[position].holder if is_held else None

    def _clobber(self, interval: Interval) -> Point | None:
        intervals, points = self.intervals, self.intervals.mask_points
        if not points or not self.bit & CALLER_SAVED:
            return None
        for segment in interval.segments:
            position = intervals.first_mask_from(segment.start.n)
            while position < len(points) and points[position].n < segment.end.n:
                if intervals.mask_clobbers[position] & self.bit:
                    return points[position]
                position += 1
        return None

    def _is_copy_with(self, point: Point, virtual: Register) -> bool:
        copy = point.instr
        if copy is None or copy.opcode is not COPY:
            return False
        result, source = copy.operands[0].register, copy.operands[1].register
        other = source if result is virtual else result
        is_party = result is virtual or source is virtual
        return is_party and not other.is_virtual and other.number == self.number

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


def _earliest(first: Point | None, second: Point | None) -> Point | None:
    return second if first is None or (second is not None and second.n < first.n) else first


class Order:
    """Predicts AllocationOrder: the registers to try for an interval, its hints first."""

    def __init__(self, registers: list[Physical], hint_count: int) -> None:
        self.registers = registers
        self.hint_count = hint_count


class RegisterFile:
    def __init__(self, intervals: Intervals) -> None:
        self.registers = [Physical(number, intervals) for number in range(REGISTER_COUNT)]
        self.first, self.last = intervals.indexes.first, intervals.indexes.last
        self.unhinted = Order([self.registers[number] for number in ALLOCATION_ORDER], 0)
        self.singly_hinted: list[Order | None] = [None] * REGISTER_COUNT
        # The latest start and the earliest end among the segments of the registers' blockers. A
        # segment that reaches past both meets every one. None unless each register has a blocker.
        self.full_from: Point | None = None
        self.full_until: Point | None = None

    def first_free(self, interval: Interval, order: Order, clobbered: int) -> int:
        """Its place in the order, or NO_PLACE. Notes the blocker of each register that it tries."""
        self.full_from = self.full_until = None
        start, end, blocked = self.first, self.last, 0
        for place, register in enumerate(order.registers):
            is_clobbered = clobbered & register.bit != 0
            segment = None if is_clobbered else register.first_against(interval)
            register.blocker = None if segment is None else segment.holder
            if segment is not None:
                start = segment.start if segment.start.n > start.n else start
                end = segment.end if segment.end.n < end.n else end
                blocked += 1
            elif not is_clobbered and register.fixed_conflict(interval) is None:
                return place
        if blocked == REGISTER_COUNT:
            self.full_from, self.full_until = start, end
        return NO_PLACE

    def order_for(self, interval: Interval) -> Order:
        if not interval.physical_hints and not interval.virtual_hints:
            return self.unhinted
        hints = [self.registers[number] for number in interval.physical_hints]
        for partner in interval.virtual_hints:
            if partner.assigned != UNASSIGNED and self.registers[partner.assigned] not in hints:
                hints.append(self.registers[partner.assigned])
        if len(hints) != 1:
            return self._starting_with(hints) if hints else self.unhinted
        order = self.singly_hinted[hints[0].number] or self._starting_with(hints)
        self.singly_hinted[hints[0].number] = order
        return order

    def _starting_with(self, hints: list[Physical]) -> Order:
        others = [register for register in self.unhinted.registers if register not in hints]
        return Order(hints + others, len(hints))

    def has_other_room(self, interval: Interval) -> bool:
        """Predicts canReassign, which overlooks calls and the code's own use of registers."""
        start, end = self.full_from, self.full_until
        if start is not None and end is not None:
            for run in interval.runs:
                if run.start.n < end.n and run.end.n > start.n:
                    return False
        return any(
            register.number != interval.assigned and register.first_against(interval) is None
            for register in self.registers
        )

    def release(self, interval: Interval) -> None:
        """Takes its register away, if it has one."""
        if interval.assigned != UNASSIGNED:
            self.registers[interval.assigned].release(interval)


def outline(interval: Interval, intervals: Intervals) -> None:
    """Works out its runs, unless they are known."""
    segments = interval.segments
    if interval.runs is not NO_RUNS or not segments:
        return
    interval.is_local = intervals.single_block(interval) is not None
    interval.runs = runs = [segments[0]]
    for position in range(1, len(segments)):
        segment = segments[position]
        if segment.start is runs[-1].end:
            runs[-1] = Segment(runs[-1].start, segment.end, segment.value)
        else:
            runs.append(segment)


def preferred_register(interval: Interval) -> int:
    """What its first hint comes to at present."""
    if interval.physical_hints:
        return interval.physical_hints[0]
    return interval.virtual_hints[0].assigned if interval.virtual_hints else UNASSIGNED
