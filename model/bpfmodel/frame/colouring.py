"""Predicts StackSlotColoring: spill slots that are never live together share their place.

The slots that are used most, by the frequency of their blocks, choose first. Each takes the lowest
colour that is free for it, and the colours become the lowest-numbered of the slots.
"""

from bpfmodel.machine.code import SLOT, Operand
from bpfmodel.machine.function import FrameObject, MachineFunction
from bpfmodel.regalloc.greedy.blocks import BlockFacts, single
from bpfmodel.regalloc.greedy.spills import Spills
from bpfmodel.regalloc.ranges import Interval


class SharedSlots:
    """Get it as `function.analysis(SharedSlots)`."""

    def __init__(self, function: MachineFunction) -> None:
        # For each frame index that the spiller made, the one that now holds its contents.
        self.homes: dict[int, int] = {}


def share_slots(function: MachineFunction) -> None:
    intervals = function.analysis(Spills).intervals
    if not intervals:
        return
    numbers = sorted(intervals)
    weights, mentions = _weigh(function, numbers)
    order = sorted(numbers, key=lambda number: -weights[number])
    homes = function.analysis(SharedSlots).homes
    originals = {number: function.objects.pop(number) for number in numbers}
    for number, colour in zip(order, colours_for([intervals[n] for n in order]), strict=True):
        homes[number] = numbers[colour]
        shared = function.objects.setdefault(numbers[colour], FrameObject(0, 1, True))
        shared.size = max(shared.size, originals[number].size)
        shared.align = max(shared.align, originals[number].align)
    for operand in mentions:
        operand.value = homes[operand.value]


def _weigh(function: MachineFunction, numbers: list[int]) -> tuple[dict[int, float], list[Operand]]:
    weights = dict.fromkeys(numbers, 0.0)
    mentions = []
    block_weights = function.analysis(BlockFacts).weight
    for block in function.blocks:
        weight = block_weights[block.number]
        instruction = block.first
        while instruction is not None:
            for operand in instruction.operands:
                if operand.kind == SLOT and operand.value in weights:
                    weights[operand.value] = single(weights[operand.value] + weight)
                    mentions.append(operand)
            instruction = instruction.next
    return weights, mentions


def colours_for(intervals: list[Interval]) -> list[int]:
    """For each in turn, the lowest colour that no earlier one that overlaps it has."""
    edges = {p.n for interval in intervals for s in interval.segments for p in (s.start, s.end)}
    places = {number: place for place, number in enumerate(sorted(edges))}
    timeline = _Timeline(len(places))
    colours = []
    for interval in intervals:
        taken = 0
        for segment in interval.segments:
            taken |= timeline.colours_in(places[segment.start.n], places[segment.end.n])
        lowest_free = ~taken & (taken + 1)
        for segment in interval.segments:
            timeline.paint(places[segment.start.n], places[segment.end.n], lowest_free)
        colours.append(lowest_free.bit_length() - 1)
    return colours


class _Timeline:
    """A segment tree of sets of colours, so that a thousand live slots don't cost a million tests.

    Two spans overlap if one covers the other's start.
    """

    def __init__(self, length: int) -> None:
        self.length = length
        self.covering = [0] * (2 * length)
        self.starting = [0] * (2 * length)

    def colours_in(self, start: int, end: int) -> int:
        colours = 0
        for node in self._above(start):
            colours |= self.covering[node]
        for node in self._tiling(start, end):
            colours |= self.starting[node]
        return colours

    def paint(self, start: int, end: int, colour: int) -> None:
        for node in self._above(start):
            self.starting[node] |= colour
        for node in self._tiling(start, end):
            self.covering[node] |= colour

    def _above(self, place: int) -> list[int]:
        leaf = place + self.length
        return [leaf >> level for level in range(leaf.bit_length())]

    def _tiling(self, start: int, end: int) -> list[int]:
        nodes = []
        low, high = start + self.length, end + self.length
        while low < high:
            if low & 1:
                nodes.append(low)
            if high & 1:
                nodes.append(high - 1)
            low, high = (low + 1) >> 1, high >> 1
        return nodes
