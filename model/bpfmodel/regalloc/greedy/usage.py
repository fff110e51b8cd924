"""Predicts SplitAnalysis: how an interval lies across the blocks.

Block boundaries and the interval's own gaps cut it into stretches. A block where it is live but no
instruction names it is a through block.
"""

from bpfmodel.machine.code import Block
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.extension import block_ending_at
from bpfmodel.regalloc.greedy.blocks import BlockFacts
from bpfmodel.regalloc.ranges import Interval


class Stretch:
    """An unbroken run within one block, from the first instruction that names it to the last."""

    def __init__(self, block: Block, start: Point, end: Point) -> None:
        self.block = block
        self.first = start
        self.last = end
        self.is_live_in = start is block.start
        self.is_live_out = False
        self.is_redefined = False

    def has_several_uses(self) -> bool:
        return self.first.base is not self.last.base


class Usage:
    def __init__(self, interval: Interval) -> None:
        self.interval = interval
        self.points = _points(interval)
        self.stretches: list[Stretch] = []
        self.through: set[Block] = set()
        points, position = self.points, 0
        for stretch in _cut(interval):
            block = stretch.block
            stretch.is_live_out = stretch.last is block.end
            while position < len(points) and points[position].n < block.start.n:
                position += 1
            if position == len(points) or points[position].n >= block.end.n:
                self.through.add(block)
                continue
            if stretch.is_live_in:
                stretch.first = points[position]
            if stretch.is_live_out:
                while position < len(points) and points[position].n < block.end.n:
                    position += 1
                stretch.last = points[position - 1]
            self.stretches.append(stretch)


def _points(interval: Interval) -> list[Point]:
    """Where each instruction names it, in order."""
    found: list[Point] = []
    for value in interval.values:
        if not value.unused and not value.is_phi():
            _add(found, value.point)
    for operand in interval.reg.uses:
        if operand.reads():
            _add(found, operand.instruction.point.reg)
    return found


def _add(points: list[Point], point: Point) -> None:
    """Unless its instruction has one already."""
    low, high = 0, len(points)
    while low < high:
        middle = (low + high) >> 1
        if points[middle].n < point.base.n:
            low = middle + 1
        else:
            high = middle
    if low == len(points) or points[low].base is not point.base:
        points.insert(low, point)


def _cut(interval: Interval) -> list[Stretch]:
    """The stretches from end to end, those of through blocks too."""
    stretches: list[Stretch] = []
    for segment in interval.segments:
        start = segment.start
        while start.n < segment.end.n:
            block = start.block
            end = block.end if block.end.n < segment.end.n else segment.end
            if stretches and stretches[-1].last is start and start is not block.start:
                stretches[-1].last, stretches[-1].is_redefined = end, True
            else:
                stretches.append(Stretch(block, start, end))
            start = end
    return stretches


def count_blocks(interval: Interval, blocks: BlockFacts) -> int:
    """In how many it is live."""
    count, counted = 0, -1
    for segment in interval.segments:
        first = blocks.position[segment.start.block.number]
        last = blocks.position[block_ending_at(segment.end).number]
        count += last - max(first - 1, counted)
        counted = last
    return count
