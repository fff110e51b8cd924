"""Size against alignment, as one heat map for each release, CPU and fix."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from bpfspill.core.compare.results import Result
from bpfspill.report.page import templates
from bpfspill.report.sweeps import Line, outcome_of, size_of, split_sweeps

_WIDTH = 900
# Each outcome has a letter as well as a colour.
MARKS = {
    "ok": "",
    "spills": "s",
    "over-limit": "O",
    "libcall": "L",
    "miscompile": "M",
    "rejected": "R",
    "timeout": "T",
    "crash": "C",
    "outside the model": "?",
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


def heat_maps(results: Iterable[Result], link: Link | None = None) -> str:
    """Markup for every sweep among the results. `link` gives the address that a cell leads to."""
    panels: dict[tuple[str, str, str], dict[Line, list[Result]]] = defaultdict(dict)
    for line, sweep in split_sweeps(results)[0].items():
        panels[line.llvm, line.cpu, line.fix][line] = sweep
    drawn = [_panel(*key, sweeps, link) for key, sweeps in panels.items()]
    return templates().get_template("heat_map.html").render(panels=drawn, marks=MARKS, width=_WIDTH)


def _panel(
    llvm: str, cpu: str, fix: str, sweeps: Mapping[Line, list[Result]], link: Link | None
) -> dict[str, object]:
    sizes = sorted({size_of(result) for sweep in sweeps.values() for result in sweep})
    columns = {size: index for index, size in enumerate(sizes)}
    deepest = max(_stack(result) for sweep in sweeps.values() for result in sweep)
    step = _WIDTH / len(sizes)
    order = sorted(
        sweeps, key=lambda line: (line.op, line.dst.kind, line.src.kind, line.dst, line.src)
    )
    return {
        "title": f"LLVM {llvm}, {cpu}" + (f", fix {fix}" if fix != "none" else ""),
        "rows": [
            (
                f"{line.op} {line.dst} ← {line.src}",
                [*_patches(sweeps[line], columns, deepest, link)],
            )
            for line in order
        ],
        "ticks": [(columns[s] * step + step / 2, s) for s in sizes[:: max(1, len(sizes) // 12)]],
    }


def _patches(
    sweep: Sequence[Result], columns: Mapping[int, int], deepest: int, link: Link | None
) -> Iterator[Patch]:
    step = _WIDTH / len(columns)

    def look(numbered: tuple[int, Result]) -> tuple[object, ...]:
        index, result = numbered
        # Sizes stay apart across a gap in the sweep, and where each has a link of its own.
        place = columns[size_of(result)] - (0 if link else index)
        return place, outcome_of(result), _stack(result), result.agrees

    for _, members in groupby(enumerate(sweep), look):
        run = [result for _, result in members]
        first = run[0]
        span = f" to size {size_of(run[-1])}" if len(run) > 1 else ""
        hint = f"{first.input}{span}: {outcome_of(first)}, stack {_stack(first)}"
        yield Patch(
            round(columns[size_of(first)] * step, 2),
            round(len(run) * step, 2),
            outcome_of(first),
            round(_stack(first) / max(deepest, 1), 2),
            first.agrees is False,
            hint + ("; the model disagrees" if first.agrees is False else ""),
            link(first) if link else "",
        )


def _stack(result: Result) -> int:
    return (result.figures and result.figures.stack) or 0
