"""Summarises results that differ only in size as ranges of sizes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from bpfmodel.case import Place
from bpfspill.core.compare.results import Result

# Fewer sizes than this read better as rows.
MIN_SWEEP = 5
# Stands for the outcome where a prediction has none.
OUTSIDE = "outside the model"
_PHRASES = {"over-limit": "over the limit"}


class Line(NamedTuple):
    """What the results of a sweep have in common."""

    op: str
    dst: Place
    src: Place
    llvm: str
    cpu: str
    fix: str


class Stretch(NamedTuple):
    outcome: str
    first: Result
    last: Result


def split_sweeps(results: Iterable[Result]) -> tuple[dict[Line, list[Result]], list[Result]]:
    """The sweeps, each in order of size, and the results that belong to none."""
    results = list(results)
    lines: dict[Line | None, list[Result]] = defaultdict(list)
    for result in results:
        lines[_line(result)].append(result)
    sweeps = {
        line: sorted(members, key=size_of)
        for line, members in lines.items()
        if line and len(members) >= MIN_SWEEP
    }
    return sweeps, [result for result in results if _line(result) not in sweeps]


def size_of(result: Result) -> int:
    return result.case.size if result.case else 0


def outcome_of(result: Result) -> str:
    return result.figures.outcome if result.figures else OUTSIDE


def stretches(sweep: Sequence[Result]) -> list[Stretch]:
    runs = ((outcome, [*run]) for outcome, run in groupby(sweep, outcome_of))
    return [Stretch(outcome, run[0], run[-1]) for outcome, run in runs]


def stack_of(result: Result) -> int:
    return (result.figures and result.figures.stack) or 0


def describe(sweep: Sequence[Result]) -> str:
    """As in "ok to 39, spills from 40, over the limit from 288"."""
    first, *rest = stretches(sweep)
    if not rest:
        return f"{_phrase(first.outcome)} throughout"
    words = [f"{_phrase(first.outcome)} to {size_of(first.last)}"]
    for stretch in rest:
        alone = stretch.first is stretch.last and stretch is not rest[-1]
        size = size_of(stretch.first)
        words.append(f"{_phrase(stretch.outcome)} {'at' if alone else 'from'} {size}")
    return ", ".join(words)


def pattern_of(line: Line, sweep: Sequence[Result]) -> str:
    sizes = [*map(size_of, sweep)]
    step = sizes[1] - sizes[0]
    if sizes == [*range(sizes[0], sizes[-1] + 1, step)]:
        shown = f"{sizes[0]}..{sizes[-1]}" + (f"/{step}" if step > 1 else "")
    else:
        shown = f"{sizes[0]},...,{sizes[-1]}"
    return f"{line.op}:{shown}:{line.dst}:{line.src}"


def _line(result: Result) -> Line | None:
    case = result.case
    if case is None or result.input != str(case):
        return None
    return Line(case.op, case.dst, case.src, result.llvm, result.cpu, result.fix)


def _phrase(outcome: str) -> str:
    return _PHRASES.get(outcome, outcome)
