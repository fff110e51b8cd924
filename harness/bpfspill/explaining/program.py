"""Explains a real program: what takes its stack, and what each fix does to it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bpfmodel.profile import Fix
from bpfspill.core.inputs.entries import Entry, shown
from bpfspill.core.inputs.reading import Reading
from bpfspill.core.measure.setup import Setup
from bpfspill.core.measure.stack_results import Compile, StackResult
from bpfspill.core.measure.stacks import measure_stacks
from bpfspill.core.triage.severity import State, Trend, paired, trend
from bpfspill.explaining.costs import Cost, costs_of, frame_costs
from bpfspill.system.errors import InputError


class Effect(NamedTuple):
    """What a fix does to one function."""

    function: str
    before: State | None
    after: State | None
    trend: Trend
    instructions: tuple[int | None, int | None]


class TriedFix(NamedTuple):
    fix: str
    # Only the functions whose stack or outcome it changes.
    effects: tuple[Effect, ...] = ()
    # The functions that fail with it.
    failing: tuple[str, ...] = ()
    # Why it couldn't be tried.
    untried: str | None = None

    @property
    def worsens(self) -> list[str]:
        return [effect.function for effect in self.effects if effect.trend == Trend.WORSE]

    @property
    def helps(self) -> list[str]:
        return [effect.function for effect in self.effects if effect.trend == Trend.BETTER]


class ProgramExplanation(NamedTuple):
    compile: Compile
    # With no fix; failing functions first, then by headroom.
    results: list[StackResult]
    # By function, largest first.
    costs: dict[str, list[Cost]]
    fixes: list[TriedFix]


def explain_program(
    entry: Entry, setup: Setup, fixes: Sequence[str], jobs: int | None, cache: bool
) -> ProgramExplanation:
    """Tries the fixes on the user's own compile. Raises InputError if that can't be made."""
    fixes = [fix for fix in fixes if fix != Fix.NONE]
    setups = [setup._replace(fix=fix) for fix in (Fix.NONE, *fixes)]
    found = measure_stacks(Reading([entry], [], [], [], 0), setup.llvm, setups, jobs, cache)
    compiles = {each.fix: each for each in found.compiles}
    if Fix.NONE not in compiles:
        raise InputError(str(found.failures[0]))
    plain = compiles[Fix.NONE]
    results = [result for result in found.results if result.compile == plain]
    if setup.functions and not results:
        raise InputError(f"no function {setup.functions[0]!r}; it may have been inlined")
    if entry.is_object:
        costs = {result.function: list(frame_costs(result.use)) for result in results}
    else:
        costs = {
            name: [cost._replace(file=shown(cost.file, entry.folder)) for cost in listed]
            for name, listed in costs_of(setup, entry).items()
        }
    reasons = {each.fix: each.reason for each in found.skipped}
    reasons |= {each.fix: each.reason for each in found.failures}
    tried = [
        _tried(fix, results, found.compiles[compiles[fix]])
        if fix in compiles
        else TriedFix(fix, untried=reasons[fix])
        for fix in fixes
    ]
    return ProgramExplanation(plain, results, costs, tried)


def _tried(fix: str, plain: list[StackResult], fixed: list[StackResult]) -> TriedFix:
    failing = tuple(result.function for result in fixed if result.fails)
    return TriedFix(fix, tuple(_effects(plain, fixed)), failing)


def _effects(plain: list[StackResult], fixed: list[StackResult]) -> Iterator[Effect]:
    sides = plain, fixed
    old, new = ({r.function: State.of(r.real, r.chain_depth) for r in side} for side in sides)
    sizes = [{r.function: r.real.instructions for r in side} for side in sides]
    for name, before, after in paired(old, new):
        if before != after:
            counts = sizes[0].get(name), sizes[1].get(name)
            yield Effect(name, before, after, trend(before, after), counts)
