"""Which piece of a split each point belongs to."""

from typing import Final

from bpfmodel.machine.points import Point

# The piece that has whatever was given to no other.
REMAINDER: Final = 0


class Span:
    def __init__(self, piece: int, start: Point, end: Point) -> None:
        self.piece = piece
        self.start = start
        self.end = end


class Spans:
    def __init__(self) -> None:
        # In order. Those of one piece that touch are one.
        self.spans: list[Span] = []

    def add(self, piece: int, start: Point, end: Point) -> None:
        if start is end:
            return
        spans, position = self.spans, self._search(start.n)
        if (
            position < len(spans)
            and spans[position].piece == piece
            and spans[position].start is end
        ):
            end = spans.pop(position).end
        before = spans[position - 1] if position else None
        if before is not None and before.piece == piece and before.end is start:
            before.end = end
        else:
            spans.insert(position, Span(piece, start, end))

    def piece_at(self, point: Point) -> int:
        position = self._search(point.n)
        if position < len(self.spans) and self.spans[position].start.n <= point.n:
            return self.spans[position].piece
        return REMAINDER

    def ending_at(self, point: Point) -> Span | None:
        position = self._search(point.n - 1)
        if position < len(self.spans) and self.spans[position].end is point:
            return self.spans[position]
        return None

    def within(self, start: Point, end: Point) -> list[Span]:
        """All from one point to the other, the remainder's share included."""
        found = []
        position = self._search(start.n)
        while position < len(self.spans) and self.spans[position].start.n < end.n:
            span = self.spans[position]
            if span.start.n > start.n:
                found.append(Span(REMAINDER, start, span.start))
                start = span.start
            found.append(Span(span.piece, start, span.end if span.end.n < end.n else end))
            start = found[-1].end
            position += 1
        if start is not end:
            found.append(Span(REMAINDER, start, end))
        return found

    def _search(self, number: int) -> int:
        low, high = 0, len(self.spans)
        while low < high:
            middle = (low + high) >> 1
            if self.spans[middle].end.n <= number:
                low = middle + 1
            else:
                high = middle
        return low
