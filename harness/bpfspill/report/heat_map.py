"""Size against alignment, as one heat map for each release, CPU and fix."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from bpfmodel.outcome import OUTCOMES
from bpfspill.core.compare.results import Result
from bpfspill.report.page import templates
from bpfspill.report.sweeps import (
    OUTSIDE,
    Line,
    Stretch,
    outcome_of,
    size_of,
    split_sweeps,
    stack_of,
    stretches,
)

_WIDTH = 900
# Each outcome has a letter as well as a colour.
MARKS = {
    "ok": "",
    "spills": "s",
    "over-limit": "O",
    "unloadable": "U",
    "libcall": "L",
    "miscompile": "M",
    "rejected": "R",
    "timeout": "T",
    "crash": "C",
    OUTSIDE: "?",
}
Link = Callable[[Result], str]


class Patch(NamedTuple):
    """Neighbouring sizes that fare alike."""

    x: float
    width: float
    outcome: str
    # From 0 to 1: how much of the largest stack in this map it takes.
    heat: float
    disagrees: bool
    hint: str
    link: str


class Row(NamedTuple):
    name: str
    patches: list[Patch]
    # Each run of sizes with one outcome: that outcome, and its sizes and stacks in words.
    boundaries: list[tuple[str, str]]
    # How often the model is right; empty for a prediction.
    agreement: str


class Panel(NamedTuple):
    title: str
    rows: list[Row]
    # Where each size on the axis stands, and that size.
    ticks: list[tuple[float, int]]


def heat_maps(results: Iterable[Result], link: Link | None = None) -> str:
    """Markup for every sweep among the results. `link` gives the address that a cell leads to."""
    panels: dict[tuple[str, str, str], dict[Line, list[Result]]] = defaultdict(dict)
    for line, sweep in split_sweeps(results)[0].items():
        panels[line.llvm, line.cpu, line.fix][line] = sweep
    drawn = [_panel(*key, sweeps, link) for key, sweeps in panels.items()]
    patches = [patch for panel in drawn for row in panel.rows for patch in row.patches]
    seen = {patch.outcome for patch in patches}
    return (
        templates()
        .get_template("heat_map.html")
        .render(
            panels=drawn,
            outcomes=[outcome for outcome in OUTCOMES if outcome in seen],
            outside=OUTSIDE if OUTSIDE in seen else "",
            disagrees=any(patch.disagrees for patch in patches),
            marks=MARKS,
            width=_WIDTH,
        )
    )


def _panel(
    llvm: str, cpu: str, fix: str, sweeps: Mapping[Line, list[Result]], link: Link | None
) -> Panel:
    sizes = sorted({size_of(result) for sweep in sweeps.values() for result in sweep})
    columns = {size: index for index, size in enumerate(sizes)}
    deepest = max(stack_of(result) for sweep in sweeps.values() for result in sweep)
    step = _WIDTH / len(sizes)
    order = sorted(
        sweeps, key=lambda line: (line.op, line.dst.kind, line.src.kind, line.dst, line.src)
    )
    rows = [
        Row(
            f"{line.op} {line.dst} ← {line.src}",
            [*_patches(sweeps[line], columns, deepest, link)],
            [(each.outcome, _extent(each)) for each in stretches(sweeps[line])],
            _agreement(sweeps[line]),
        )
        for line in order
    ]
    return Panel(
        f"LLVM {llvm}, {cpu}" + (f", fix {fix}" if fix != "none" else ""),
        rows,
        [(columns[size] * step, size) for size in sizes[:: max(1, len(sizes) // 12)]],
    )


def _extent(stretch: Stretch) -> str:
    """As in "at size 40 to 284 (stack 24 to 504)"."""
    ends = stretch.first, stretch.last
    sizes, stacks = (
        " to ".join(map(str, dict.fromkeys(map(figure, ends)))) for figure in (size_of, stack_of)
    )
    return f"at size {sizes}" + (f" (stack {stacks})" if stacks != "0" else "")


def _agreement(sweep: Sequence[Result]) -> str:
    agreed = sum(result.agrees is True for result in sweep)
    return f"the model agrees on {agreed} of {len(sweep)}" if sweep[0].real else ""


def _patches(
    sweep: Sequence[Result], columns: Mapping[int, int], deepest: int, link: Link | None
) -> Iterator[Patch]:
    step = _WIDTH / len(columns)

    def look(numbered: tuple[int, Result]) -> tuple[object, ...]:
        index, result = numbered
        # Sizes stay apart across a gap in the sweep, and where each has a link of its own.
        place = columns[size_of(result)] - (0 if link else index)
        return place, outcome_of(result), stack_of(result), result.agrees

    for _, members in groupby(enumerate(sweep), look):
        run = [result for _, result in members]
        first = run[0]
        span = f" to size {size_of(run[-1])}" if len(run) > 1 else ""
        hint = f"{first.input}{span}: {outcome_of(first)}, stack {stack_of(first)}"
        yield Patch(
            round(columns[size_of(first)] * step, 2),
            round(len(run) * step, 2),
            outcome_of(first),
            round(stack_of(first) / max(deepest, 1), 2),
            first.agrees is False,
            hint + ("; the model disagrees" if first.agrees is False else ""),
            link(first) if link else "",
        )
