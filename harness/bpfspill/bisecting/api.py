"""`bisect`, as the Python API and the command both see it."""

from collections.abc import Sequence
from typing import NamedTuple

from bpfmodel.profile import STACK_LIMIT
from bpfspill.bisecting.flips import Flip, explain
from bpfspill.bisecting.lines import Line, ListedLine, ReleaseLine
from bpfspill.bisecting.search import Boundary, Search
from bpfspill.core.inputs.reading import Files
from bpfspill.core.inputs.subjects import Input
from bpfspill.core.triage.badness import (
    BAD,
    GOOD,
    UNTESTABLE,
    Badness,
    named_badness,
    outcome,
    settled,
)
from bpfspill.core.triage.trials import Trial, one_spec, trials_of
from bpfspill.llvm.specs import Spec, Specs, major_of
from bpfspill.llvm.toolchains import expand_specs
from bpfspill.system.choices import Choices
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT


class Bisection(NamedTuple):
    input: str
    badness: Badness
    # The good end, then the bad one.
    ends: tuple[Trial, Trial]
    # In order from the good end. Only a search for every flip finds more than one.
    flips: list[Flip]
    # Every toolchain that was tried, in the order they were.
    trials: list[Trial]
    # Why the ends aren't good and bad, if they aren't.
    problem: str | None
    notes: list[str]

    @property
    def boundary(self) -> Flip | None:
        """The first flip from good to bad."""
        for flip in self.flips:
            sides = [self.badness.judge(side).verdict for side in (flip.before, flip.after)]
            if sides[0] != BAD and sides[1] == BAD:
                return flip
        return None

    @property
    def last_good(self) -> str | None:
        """A version, or the path of a local build."""
        return self.boundary.before.name if self.boundary else None

    @property
    def first_bad(self) -> str | None:
        return self.boundary.after.name if self.boundary else None


def bisect(
    input: Input,
    good: Spec | None = None,
    bad: Spec | None = None,
    *,
    llvm: Specs = None,
    cpu: str | None = None,
    fix: str | None = None,
    flags: Sequence[str] = (),
    file: Files = None,
    outcome: Choices = None,
    require: Choices = None,
    function: str | Sequence[str] | None = None,
    stack_above: int | None = None,
    disagreement: bool = False,
    all_flips: bool = False,
    fetch: bool = True,
    stack_limit: int = STACK_LIMIT,
    timeout: float = TIMEOUT,
) -> Bisection:
    """Finds the first toolchain after `good` on which a case or a file is bad.

    It searches the releases between the ends, or the list `llvm`, whose first and last items are
    the default ends. Unless `outcome`, `require`, `stack_above` or `disagreement` name it, bad
    means the fault that only the bad end shows. Raises InputError for bad input, and
    ToolchainError if an end can't be had; ends that aren't good and bad are noted in `problem`.
    """
    trials = trials_of(
        input,
        disagreement,
        cpu=cpu,
        fix=fix,
        flags=flags,
        file=file,
        function=function,
        stack_limit=stack_limit,
        timeout=timeout,
    )
    named = named_badness(outcome, require, function, stack_above, disagreement)
    line, first, last = _line(good, bad, llvm, fetch)
    ends = trials.end(first), trials.end(last)
    badness = settled(named, *ends)
    problem = _problem(badness, *ends)

    def state(trial: Trial) -> object:
        if all_flips and not named.is_named:
            return frozenset(_faults(named, trial)) if named.counted(trial) else None
        verdict = badness.judge(trial).verdict
        return None if verdict == UNTESTABLE else verdict

    search = Search(line, trials, state)
    boundaries: list[Boundary] = []
    if all_flips:
        boundaries += search.all_boundaries(*ends)
        if boundaries and good is None and bad is None:
            problem = None  # Nobody said that the ends of the list are good and bad.
    elif not problem:
        boundaries += search.boundaries(*ends)
    flips = [explain(each, trials, state, _changed(badness, named, each)) for each in boundaries]
    return Bisection(str(trials.subject), badness, ends, flips, trials.made, problem, line.notes)


def _line(good: Spec | None, bad: Spec | None, llvm: Specs, fetch: bool) -> tuple[Line, str, str]:
    listed = [] if llvm is None else expand_specs(llvm)
    if (good is None or bad is None) and len(listed) < 2:
        raise InputError("give --good and --bad, or a list of two toolchains or more in --llvm")
    first = listed[0] if good is None else one_spec(good)
    last = listed[-1] if bad is None else one_spec(bad)
    if not listed and any(end.lower() == "latest" or major_of(end) for end in (first, last)):
        return ReleaseLine(fetch), first, last
    before, after = ([] if end in listed else [end] for end in (first, last))
    return ListedLine([*before, *listed, *after]), first, last


def _problem(badness: Badness, good: Trial, bad: Trial) -> str | None:
    on_good, on_bad = badness.judge(good), badness.judge(bad)
    if on_bad.verdict != BAD:
        return f"the bad end, {bad.name}, is {on_bad.verdict}: {on_bad.reason}"
    if not badness.is_named:
        return (
            f"the bad end, {bad.name}, has no fault that the good end, {good.name}, lacks: "
            f"{on_bad.reason}, against {on_good.reason}"
        )
    if on_good.verdict != GOOD:
        return f"the good end, {good.name}, is {on_good.verdict}: {on_good.reason}"
    return None


def _faults(named: Badness, trial: Trial) -> set[tuple[str, str]]:
    return {(r.function, outcome(r)) for r in named.counted(trial) if outcome(r) != "ok"}


def _changed(badness: Badness, named: Badness, boundary: Boundary) -> list[str]:
    """The functions that make the two sides differ."""
    sides = boundary.before, boundary.after
    old, new = ({*badness.judge(side).functions} for side in sides)
    faults = _faults(named, sides[0]) ^ _faults(named, sides[1])
    return sorted((old ^ new or {function for function, _ in faults}) - {""})
