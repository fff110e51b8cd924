"""Predicts StackSlotColoring: spill slots that are never live together share their place."""

from bpfmodel.allocate.code import REGISTER_POINT, Op, Virtual


class SpillSlot:
    def __init__(self, size: int) -> None:
        self.size = size
        self.spans: list[tuple[int, int]] = []
        self.accesses = 0
        # Which of the shared slots it ends up in.
        self.colour = 0

    def cover(self, start: int, end: int) -> None:
        if self.spans and start <= self.spans[-1][1] and self.spans[-1][0] <= end:
            earlier = self.spans.pop()
            start, end = min(start, earlier[0]), max(end, earlier[1])
        self.spans.append((start, end))

    def cover_value(self, virtual: Virtual, value: Op) -> None:
        self.cover(value.key + REGISTER_POINT, virtual.value_end(value))


def colour_slots(slots: list[SpillSlot]) -> list[int]:
    """Gives each slot, busiest first, the lowest colour that is free. Returns each one's size."""
    points = sorted({point for slot in slots for span in slot.spans for point in span})
    places = {point: place for place, point in enumerate(points)}
    timeline = _Timeline(len(points))
    sizes: list[int] = []
    for slot in sorted(slots, key=lambda slot: -slot.accesses):
        taken = 0
        for start, end in slot.spans:
            taken |= timeline.colours_in(places[start], places[end])
        lowest_free = ~taken & (taken + 1)
        for start, end in slot.spans:
            timeline.paint(places[start], places[end], lowest_free)
        slot.colour = lowest_free.bit_length() - 1
        if slot.colour == len(sizes):
            sizes.append(0)
        sizes[slot.colour] = max(sizes[slot.colour], slot.size)
    return sizes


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
