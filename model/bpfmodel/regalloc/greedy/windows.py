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
from bpfmodel.regalloc.greedy.registers import Order, Physical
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
    gaps = _Gaps(state, usage)
    clobbered = state.intervals.clobbered_during(usage.interval)
    best: Window | None = None
    for register in order.registers:
        for window in gaps.candidates(gaps.weights(register, clobbered), must_shrink):
            if window.margin > (0.0 if best is None else single(best.margin * _HYSTERESIS)):
                best = window
    return best


class _Gaps:
    """Gap N lies between use N and the next, and includes both their instructions."""

    def __init__(self, state: State, usage: Usage) -> None:
        self.uses = uses = usage.points
        self.count = len(uses) - 1
        self.runs = state.blocks.runs[uses[0].block.number]
        self.starts = [uses[0].n] + [use.base.n for use in uses[1:-1]]
        self.ends = [use.base.n + 4 for use in uses[1:-1]] + [usage.stretches[0].last.n]
        # No window over a gap can weigh more than this, so one heavier interval settles the gap.
        self.ceilings = [
            self._weight(self.count + 3, uses[gap + 1].n - uses[gap].n) for gap in range(self.count)
        ]
        # A call that is the last use clobbers nothing of it.
        self.has_call = [
            state.intervals.has_mask_between(self.starts[gap], min(self.ends[gap], uses[-1].base.n))
            for gap in range(self.count)
        ]

    def weights(self, register: Physical, clobbered: int) -> list[float]:
        """The heaviest interval in each gap. Of those that touch its last use, only one counts."""
        weights = []
        segments, fixed = register.segments, register.fixed
        for gap in range(self.count):
            start, end, next_use = self.starts[gap], self.ends[gap], self.uses[gap + 1].base.n
            own = fixed.search(start)
            is_reserved = own < len(fixed.segments) and fixed.segments[own].start.n < end
            if is_reserved or (self.has_call[gap] and clobbered & register.bit):
                weights.append(UNSPILLABLE)
                continue
            heaviest, position = 0.0, register.search(start)
            while position < len(segments) and segments[position].start.n < end:
                heaviest = max(heaviest, register.holders[position].weight)
                if heaviest > self.ceilings[gap] or segments[position].end.n > next_use:
                    break
                position += 1
            weights.append(heaviest)
        return weights

    def candidates(self, weights: list[float], must_shrink: bool) -> list[Window]:
        found = []
        # The gaps in the window that no later one outweighs, so the heaviest comes first.
        peaks: list[int] = []
        first = top = 0
        for last in range(1, self.count + 1):
            while len(peaks) > top and weights[peaks[-1]] <= weights[last - 1]:
                peaks.pop()
            peaks.append(last - 1)
            if first == 0 and last == self.count:
                break
            while first < last:
                window = self._winner(first, last, weights[peaks[top]])
                if window is not None and (window.is_smaller or not must_shrink):
                    found.append(window)
                    break
                if peaks[top] == first:
                    top += 1
                first += 1
        return found

    def _winner(self, first: int, last: int, to_beat: float) -> Window | None:
        if to_beat == UNSPILLABLE:
            return None
        copies = (1 if first else 0) + (1 if last < self.count else 0)
        instructions = last - first + 1 + copies
        start, end = self.uses[first], self.uses[last]
        weight = self._weight(instructions, end.n - start.n + copies * INSTRUCTION_DISTANCE)
        if single(weight * _HYSTERESIS) < to_beat:
            return None
        return Window(start, end, instructions <= self.count, single(weight - to_beat))

    def _weight(self, instructions: int, size: int) -> float:
        return per_length(single(self.runs * instructions), size)
