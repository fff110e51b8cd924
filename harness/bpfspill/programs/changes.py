"""How a function's stack use differs between two compiles, and along a run of releases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from bpfmodel.outcome import is_more_severe
from bpfspill.programs.results import Compile, StackResult, StackResults


class State(NamedTuple):
    """What is compared."""

    outcome: str
    stack: int | None
    frame: int | None
    # The depth of its deepest call chain, if it makes calls.
    chain: int | None

    @property
    def used(self) -> int:
        return max(self.stack or 0, self.frame or 0)

    @property
    def peak(self) -> int:
        return max(self.used, self.chain or 0)

    @property
    def is_broken(self) -> bool:
        """Then its bytes aren't those of a working function."""
        return is_more_severe(self.outcome, "over-limit")

    def __str__(self) -> str:
        if self.stack is None:
            return self.outcome
        frame = f", frame {self.frame}" if self.frame not in (None, self.stack) else ""
        chain = f", chain {self.chain}" if self.chain is not None else ""
        outcome = f" ({self.outcome})" if is_more_severe(self.outcome, "spills") else ""
        return f"{self.stack}{frame}{chain}{outcome}"


class Span(NamedTuple):
    """Neighbouring releases on which a function comes out the same."""

    first: str
    last: str
    cpus: tuple[str, ...]
    # None where the function is absent, or where the file wasn't measured.
    state: State | None
    # Against the last span that was measured; see `trend`. Empty for the first.
    trend: str
    measured: bool = True


class History(NamedTuple):
    # On the first release that has it.
    compile: Compile
    function: str
    spans: list[Span]


def state_of(result: StackResult) -> State:
    return State(result.real.outcome, result.real.stack, result.real.frame, result.chain_depth)


def trend(before: State | None, after: State | None, tolerance: int = 0) -> str:
    """One of "appears", "vanishes", "worse", "better", "still fails" and "same".

    Broken code is never better, however few its bytes: the copy may have become a call.
    """
    if before is None or after is None:
        return "same" if before is after else "appears" if after else "vanishes"
    if after.is_broken:
        return "still fails" if before.is_broken else "worse"
    if before.is_broken:
        return "better"
    if (before.outcome == "over-limit") != (after.outcome == "over-limit"):
        return "worse" if after.outcome == "over-limit" else "better"
    growths = after.used - before.used, after.peak - before.peak
    if max(growths) > tolerance:
        return "worse"
    return "better" if min(growths) < 0 else "same"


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
    deaths = {llvm: _death(functions) for llvm, functions in states.items()}
    for name in _names(states.values()):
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
            change = trend(last.state, state) if last and measured else ""
            spans.append(Span(releases[0], releases[-1], tuple(cpus), state, change, measured))
            last = spans[-1] if measured else last
        yield History(next(compiles[llvm] for llvm in on if on[llvm]), name, spans)


def paired(
    old: dict[str, State], new: dict[str, State]
) -> Iterator[tuple[str, State | None, State | None]]:
    """Each function of two compiles, with its state in both."""
    old_death, new_death = _death(old), _death(new)
    for name in _names([new, old]):
        yield name, old_death or old.get(name), new_death or new.get(name)


def _names(compiles: Iterable[dict[str, State]]) -> list[str]:
    """The nameless record of a failed compile counts only if there is nothing else."""
    names = dict.fromkeys(name for states in compiles for name in states)
    return [name for name in names if name] or list(names)


def _death(states: dict[str, State]) -> State | None:
    """A crash or a timeout takes every function of the file with it."""
    outcomes = (state.outcome for state in states.values())
    return next((State(o, None, None, None) for o in outcomes if o in ("crash", "timeout")), None)
