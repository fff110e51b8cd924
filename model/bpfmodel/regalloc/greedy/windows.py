"""Predicts RAGreedy::tryLocalSplit: the run of uses within a block that is most worth cutting out.

A window of uses would win a register if its weight, less 2%, is at least that of everything in the
register between those uses. Its weight is estimated from its uses and the copies at its ends.

For each register, each use in turn ends one candidate: the widest winning window that starts no
earlier than the candidate before it. The best is the one that wins by most, and a later one must
be within 2% of that to replace it. The whole interval is never a candidate.
"""

from typing import Final

from bpfmodel.machine.points import Point
from bpfmodel.regalloc.greedy.blocks import single
from bpfmodel.regalloc.greedy.file import Order
from bpfmodel.regalloc.greedy.registers import Physical
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.greedy.usage import Usage
from bpfmodel.regalloc.greedy.weights import UNSPILLABLE, per_length
from bpfmodel.regalloc.indexes import INSTRUCTION_DISTANCE

_HYSTERESIS: Final = 2007 / 2048


class Window:
    def __init__(self, first: Point, last: Point, is_smaller: bool, margin: float) -> None:
        self.first = first
        self.last = last
        # Whether it has fewer instructions than the interval, counting the copies at its ends.
        self.is_smaller = is_smaller
        self.margin = margin


def best_window(state: State, usage: Usage, order: Order, must_shrink: bool) -> Window | None:
    if len(usage.stretches) != 1 or len(usage.points) <= 2:
        return None
    uses = _Uses(state, usage, must_shrink)
    clobbered = state.intervals.clobbered_during(usage.interval)
    for register in order.registers:
        for gap in uses.gaps:
            is_clobbered = gap.has_call and clobbered & register.bit != 0
            gap.to_beat = UNSPILLABLE if is_clobbered else gap.heaviest_in(register)
        uses.offer_candidates()
    return uses.best


class _Gap:
    """From one use to the next, both their instructions included."""

    def __init__(self, start: int, end: int, next_use: int, ceiling: float) -> None:
        self.start = start
        self.end = end
        self.next_use = next_use
        # No window over it can weigh more.
        self.ceiling = ceiling
        self.has_call = False
        # The heaviest weight in the register in hand, from here to the end of the window in hand.
        self.to_beat = 0.0

    def heaviest_in(self, register: Physical) -> float:
        """Of the intervals that touch the second use, only the first counts."""
        heaviest, segments, position = 0.0, register.segments, register.search(self.start)
        while position < len(segments) and segments[position].start.n < self.end:
            segment = segments[position]
            if segment.holder.weight > heaviest:
                heaviest = segment.holder.weight
                if heaviest > self.ceiling:
                    return UNSPILLABLE
            if segment.end.n > self.next_use:
                break
            position += 1
        fixed = register.fixed.segments
        position = register.fixed.search(self.start) if fixed else 0
        is_reserved = position < len(fixed) and fixed[position].start.n < self.end
        return UNSPILLABLE if is_reserved else heaviest


class _Uses:
    def __init__(self, state: State, usage: Usage, must_shrink: bool) -> None:
        self.points = points = usage.points
        self.must_shrink = must_shrink
        self.runs = state.blocks.runs[points[0].block.number]
        self.best: Window | None = None
        self.gaps: list[_Gap] = []
        for place in range(1, len(points)):
            use, next_use = points[place - 1], points[place]
            start = use.n if place == 1 else use.base.n
            end = next_use.base.n + 4 if next_use is not points[-1] else usage.stretches[0].last.n
            gap = _Gap(
                start, end, next_use.base.n, self._weight(len(points) + 2, next_use.n - use.n)
            )
            # A call that is the last use clobbers nothing of it.
            gap.has_call = state.intervals.has_mask_between(start, min(end, points[-1].base.n))
            self.gaps.append(gap)

    def offer_candidates(self) -> None:
        gaps, first = self.gaps, 0
        for last in range(1, len(gaps) + 1):
            newest, earlier = gaps[last - 1].to_beat, last - 2
            if first == 0 and last == len(gaps):
                return
            if newest == UNSPILLABLE:
                first = last
                continue
            while earlier >= first and gaps[earlier].to_beat < newest:
                gaps[earlier].to_beat = newest
                earlier -= 1
            while first < last and not self._offer(first, last):
                first += 1

    def _offer(self, first: int, last: int) -> bool:
        """Whether the window would win the register."""
        copies = (1 if first else 0) + (1 if last < len(self.gaps) else 0)
        instructions = last - first + 1 + copies
        is_smaller = instructions < len(self.points)
        start, end, to_beat = self.points[first], self.points[last], self.gaps[first].to_beat
        weight = self._weight(instructions, end.n - start.n + copies * INSTRUCTION_DISTANCE)
        if single(weight * _HYSTERESIS) < to_beat or (self.must_shrink and not is_smaller):
            return False
        margin = single(weight - to_beat)
        if margin > (0.0 if self.best is None else single(self.best.margin * _HYSTERESIS)):
            self.best = Window(start, end, is_smaller, margin)
        return True

    def _weight(self, instructions: int, size: int) -> float:
        return per_length(single(self.runs * instructions), size)
