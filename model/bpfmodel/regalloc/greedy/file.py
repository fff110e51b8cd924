"""The ten registers together: the order in which an interval tries them, and which are free."""

from typing import Final

from bpfmodel.machine.points import Point
from bpfmodel.regalloc.greedy.registers import Physical
from bpfmodel.regalloc.intervals import REGISTER_COUNT, Intervals
from bpfmodel.regalloc.ranges import NO_RUNS, UNASSIGNED, Interval, Segment

# Registers that a call clobbers are tried first.
ALLOCATION_ORDER: Final = (1, 2, 3, 4, 5, 0, 6, 7, 8, 9)
NO_PLACE: Final = -1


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
