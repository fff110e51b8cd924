"""Explains a real program: what takes its stack, and what each fix does to it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bpfmodel.profile import FIXES, STACK_LIMIT
from bpfspill.core.inputs.entries import shown
from bpfspill.core.inputs.subjects import Input
from bpfspill.llvm.specs import DEFAULT_RELEASE, Spec
from bpfspill.llvm.toolchains import resolve_all
from bpfspill.programs.api import read_inputs, stack
from bpfspill.programs.changes import State, paired, state_of, trend
from bpfspill.programs.costs import Cost, costs_of, frame_costs
from bpfspill.programs.results import Compile, StackResult
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT


class Effect(NamedTuple):
    """What a fix does to one function."""

    function: str
    before: State | None
    after: State | None
    # As `changes.trend` gives it.
    trend: str
    instructions: tuple[int | None, int | None]


class Cure(NamedTuple):
    fix: str
    # Only the functions whose stack or outcome it changes.
    effects: tuple[Effect, ...] = ()
    # The functions that fail with it.
    failing: tuple[str, ...] = ()
    # Why it couldn't be tried.
    untried: str | None = None

    @property
    def worsens(self) -> list[str]:
        return [effect.function for effect in self.effects if effect.trend == "worse"]

    @property
    def helps(self) -> list[str]:
        return [effect.function for effect in self.effects if effect.trend == "better"]


class ProgramExplanation(NamedTuple):
    compile: Compile
    # With no fix; failing functions first, then by headroom.
    results: list[StackResult]
    # By function, largest first.
    costs: dict[str, list[Cost]]
    cures: list[Cure]


def explain_program(
    source: Input,
    *,
    llvm: Spec | None = None,
    cpu: str | None = None,
    fix: Choices = None,
    flags: Sequence[str] = (),
    stack_limit: int = STACK_LIMIT,
    timeout: float = TIMEOUT,
    jobs: int | None = None,
    cache: bool = True,
) -> ProgramExplanation:
    """Tries every fix, or those in `fix`, on the user's own compile. An object has no cures.

    Raises InputError if the source can't be compiled as it is.
    """
    entries = read_inputs(source, flags).entries
    toolchain, *others = resolve_all(llvm or DEFAULT_RELEASE)
    if len(entries) > 1 or others or "," in (cpu or ""):
        raise InputError("explain takes one source, on one release and CPU; `stack` takes many")
    fixes = [name for name in choose(fix, FIXES, "a fix") or FIXES if name != "none"]
    found = stack(
        source,
        llvm=toolchain.spec,
        cpu=cpu,
        fix=["none", *fixes],
        flags=flags,
        stack_limit=stack_limit,
        timeout=timeout,
        jobs=jobs,
        cache=cache,
    )
    compiles = {each.fix: each for each in found.compiles}
    if "none" not in compiles:
        raise InputError(str(found.failures[0]))
    plain, entry = compiles["none"], entries[0]
    results = [result for result in found.results if result.compile == plain]
    if entry.is_object:
        costs = {result.function: list(frame_costs(result.use)) for result in results}
        return ProgramExplanation(plain, results, costs, [])
    recipe = entry.recipe(plain.chosen_cpu, timeout=timeout)
    costs = {
        name: [cost._replace(file=shown(cost.file, entry.folder)) for cost in listed]
        for name, listed in costs_of(toolchain, recipe, stack_limit).items()
    }
    reasons = {each.fix: each.reason for each in found.skipped}
    reasons |= {each.fix: each.reason for each in found.failures}
    cures = [
        _cure(name, results, found.compiles[compiles[name]])
        if name in compiles
        else Cure(name, untried=reasons[name])
        for name in fixes
    ]
    return ProgramExplanation(plain, results, costs, cures)


def _cure(fix: str, plain: list[StackResult], fixed: list[StackResult]) -> Cure:
    failing = tuple(result.function for result in fixed if result.fails)
    return Cure(fix, tuple(_effects(plain, fixed)), failing)


def _effects(plain: list[StackResult], fixed: list[StackResult]) -> Iterator[Effect]:
    old, new = ({result.function: state_of(result) for result in side} for side in (plain, fixed))
    sizes = [{r.function: r.real.instructions for r in side} for side in (plain, fixed)]
    for name, before, after in paired(old, new):
        if before != after:
            counts = sizes[0].get(name), sizes[1].get(name)
            yield Effect(name, before, after, trend(before, after), counts)
