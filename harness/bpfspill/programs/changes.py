"""How a function's stack use changes along a run of releases."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from bpfspill.core.measure.stack_results import Compile, StackResult, StackResults
from bpfspill.core.triage.severity import State, death_among, function_names, reported_trend


class Span(NamedTuple):
    """Neighbouring releases on which a function comes out the same."""

    first: str
    last: str
    cpus: tuple[str, ...]
    # None where the function is absent, or where the file wasn't measured.
    state: State | None
    # Against the last span that was measured; see `reported_trend`. Empty for the first.
    trend: str
    measured: bool = True


class History(NamedTuple):
    # On the first release that has it.
    compile: Compile
    function: str
    spans: list[Span]


def state_of(result: StackResult) -> State:
    return State.of(result.real, result.chain_depth)


def histories(found: StackResults) -> list[History]:
    """The functions that aren't the same on every release."""
    series: dict[Compile, dict[str, Compile]] = defaultdict(dict)
    for each in found.compiles:
        if each.llvm:
            series[each._replace(llvm=None, cpu=None)][each.llvm] = each
    return [history for each in series.values() for history in _histories(found, each)]


def _histories(found: StackResults, compiles: dict[str, Compile]) -> Iterator[History]:
    states = {
        llvm: {result.function: state_of(result) for result in found.compiles[each]}
        for llvm, each in compiles.items()
    }
    deaths = {llvm: death_among(functions) for llvm, functions in states.items()}
    for name in function_names(states.values()):
        on = {llvm: deaths[llvm] or functions.get(name) for llvm, functions in states.items()}
        # Compared as shown: whether the same bytes hold spills or locals is no change.
        if len(set(map(str, on.values()))) == 1:
            continue
        spans: list[Span] = []
        last: Span | None = None
        for (measured, _), run in groupby(found.releases, lambda r: (r in on, str(on.get(r)))):  # noqa: B023
            releases = list(run)
            state = on.get(releases[0])
            cpus = dict.fromkeys(compiles[llvm].cpu or "" for llvm in releases if measured)
            change = reported_trend(last.state, state) if last and measured else ""
            spans.append(Span(releases[0], releases[-1], tuple(cpus), state, change, measured))
            last = spans[-1] if measured else last
        yield History(next(compiles[llvm] for llvm in on if on[llvm]), name, spans)
