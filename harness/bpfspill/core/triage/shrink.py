"""Shrinks a case by its parameters, trying many candidates in each run of the compiler."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from bpfmodel.case import ALIGNMENTS, FILLS, OPERATIONS, Case, Place

Subject = TypeVar("Subject")

# Simplest first.
_KINDS = ("ptr", "global", "stack", "const", "self", *FILLS)
# Up to this size, three cases compile in less time than it takes to start the compiler.
_CHEAP_BYTES = 128
# The tail of an operation is split by size modulo 8, so a fault can come and go within a word.
_WINDOW = 8


def shrink_case(case: Case, showing: Callable[[Sequence[Case]], Collection[Case]]) -> Case:
    """The simplest case found that still shows the fault.

    `showing` gets a batch, in which no case is ever repeated, and returns those that show it. In
    the answer, no size up to 8 below shows the fault, and no simpler value of any one field.
    """
    *_, simplest = simpler_cases(case, showing)
    return simplest


def simpler_cases(
    case: Case, showing: Callable[[Sequence[Case]], Collection[Case]]
) -> Iterator[Case]:
    """The case and then each step of `shrink_case`, for a caller that may have to stop early."""
    asked = Asked(showing, case_complexity)
    yield case
    yield (case := asked.simplest(_plainest(case)) or case)
    start = None
    while case != start:
        start = case
        for case in _smaller(start, asked):
            yield case
        while simpler := asked.simplest(_plainer(case)):
            yield (case := simpler)


def case_complexity(case: Case) -> tuple[int, ...]:
    """A fault that a memcpy can show is told with one, even if a smaller memmove shows it too."""
    dst, src = case.dst, case.src
    kinds = _KINDS.index(src.kind), _KINDS.index(dst.kind)
    shift = abs(src.shift), src.shift < 0
    return OPERATIONS.index(case.op), case.size, *kinds, dst.align, src.align, *shift


class Asked(Generic[Subject]):
    """Remembers answers, so that nothing is compiled twice."""

    def __init__(
        self,
        showing: Callable[[Sequence[Subject]], Collection[Subject]],
        complexity: Callable[[Subject], tuple[int, ...]],
    ) -> None:
        self._showing, self._complexity = showing, complexity
        self._answers: dict[Subject, bool] = {}

    def simplest(self, candidates: Iterable[Subject]) -> Subject | None:
        """The simplest of those that show the fault."""
        distinct = list(dict.fromkeys(candidates))
        if fresh := [candidate for candidate in distinct if candidate not in self._answers]:
            shown = self._showing(fresh)
            self._answers.update((candidate, candidate in shown) for candidate in fresh)
        return min(filter(self._answers.get, distinct), key=self._complexity, default=None)


def _smaller(case: Case, asked: Asked[Case]) -> Iterator[Case]:
    """Searches the sizes below, though only after a step down has shown that there is room."""
    floor = 0
    while True:
        below = [case._replace(size=size) for size in range(max(1, case.size - _WINDOW), case.size)]
        smaller = asked.simplest([*below[:1], *below[-1:]]) or asked.simplest(below)
        if smaller is None:
            return
        yield (case := smaller)
        if case.size < floor - _WINDOW:  # The sizes that didn't show it were only a gap.
            floor = 0
        while case.size - floor > _WINDOW:
            parts = 4 if case.size <= _CHEAP_BYTES else 2
            sizes = [floor + (case.size - floor) * part // parts for part in range(1, parts)]
            if smaller := asked.simplest(_resized(case, size) for size in sizes):
                yield (case := smaller)
            floor = max((size for size in sizes if size < case.size), default=floor)


def _plainest(case: Case) -> list[Case]:
    """A leap that saves many steps where the operands don't matter."""
    plain = Place("ptr")
    return [Case(op, case.size, plain, plain) for op in ("memcpy", case.op) if op != "memset"]


def _resized(case: Case, size: int) -> Case:
    """A shift shrinks along with the size, or the operands would soon stop overlapping."""
    shift = case.src.shift
    scaled = round(shift * size / case.size) if abs(shift) > _WINDOW else shift
    return case._replace(size=size, src=case.src._replace(shift=scaled))


def _plainer(case: Case) -> Iterator[Case]:
    """Cases of the same size that are simpler in one respect."""
    dst, src = case.dst, case.src
    yield from (case._replace(dst=place) for place in _plainer_places(dst))
    if src.kind in FILLS:
        yield case._replace(op="memcpy", src=Place("ptr", dst.align))
        yield from (case._replace(src=Place(fill)) for fill in FILLS[: FILLS.index(src.kind)])
    elif src.kind == "self":
        yield case._replace(src=Place("ptr", dst.align))
        distance = abs(src.shift)
        for shift in (1, 2, 4, 8, distance // 2, distance):
            if shift < distance or src.shift < 0:
                yield case._replace(src=src._replace(shift=min(shift, distance)))
            if shift < distance and src.shift < 0:
                yield case._replace(src=src._replace(shift=-shift))
    else:
        yield from (case._replace(src=place) for place in _plainer_places(src))
        if case.op != "memcpy":
            yield case._replace(op="memcpy")
        if min(dst.align, src.align) > 1:
            halved = (place._replace(align=place.align // 2) for place in (dst, src))
            yield Case(case.op, case.size, *halved)


def _plainer_places(place: Place) -> Iterator[Place]:
    yield from (place._replace(kind=kind) for kind in _KINDS[: _KINDS.index(place.kind)])
    yield from (place._replace(align=align) for align in ALIGNMENTS if align < place.align)
