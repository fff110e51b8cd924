"""`explain`, as the Python API and the command both see it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.lower import lower
from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT
from bpfspill.checking.api import variations
from bpfspill.checking.compiled_cases import observe_cases
from bpfspill.checking.isel import check_isel
from bpfspill.checking.jobs import run_jobs
from bpfspill.checking.logs import is_source, judge_saved_log
from bpfspill.checking.setup import Job, Setup
from bpfspill.core.compare.results import Result, Skipped
from bpfspill.core.inputs.flags import harmless
from bpfspill.core.inputs.recipe import Recipe, compile_recipe
from bpfspill.core.inputs.subjects import Input, subjects_of
from bpfspill.explaining.sides import Side, side_of
from bpfspill.llvm.compiler import file_unit, machine_ir
from bpfspill.llvm.formats.mir import parse_function, split_functions
from bpfspill.llvm.specs import Specs
from bpfspill.llvm.toolchains import resolve, resolve_all
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.workers import open_workers

MAX_SIDES = 4


class Explanation(NamedTuple):
    # The compiles that were asked for, then one that fares better if only one was.
    results: list[Result]
    sides: list[Side]
    # For a case: the first compile again with each fix, and at v1.
    cures: list[Result]
    # For a case: the route that the model sees it take.
    mechanism: str
    skipped: list[Skipped]


def explain(
    given: Input,
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    function: str | None = None,
    flags: Sequence[str] = (),
    stack_limit: int = STACK_LIMIT,
    jobs: int | None = None,
    cache: bool = True,
) -> Explanation:
    """The schedules of a case, or of the function in a file that spills most."""
    subject, *others = subjects_of(given)
    if others:
        raise InputError("explain takes a single case, not a pattern")
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix")
    base = Setup("", flags=harmless(flags), stack_limit=stack_limit)
    if isinstance(subject, Path) and not is_source(subject):
        return _saved_log(subject, llvm, cpus, base)
    setups = [
        setup
        for toolchain in resolve_all(llvm)
        for setup in variations(base._replace(llvm=toolchain.spec), cpus, fixes)
    ]
    if len(setups) > MAX_SIDES:
        raise InputError(f"that is {len(setups)} schedules; at most {MAX_SIDES} fit side by side")
    rivals = [setups[0]._replace(cpu="v1")]
    if isinstance(subject, Case):
        rivals += [setups[0]._replace(fix=name) for name in FIXES[1:]]
    with open_workers(jobs) as workers:
        planned = [Job(subject, setup) for setup in (*setups, *rivals)]
        verdicts = {job.setup: found for job, found in run_jobs(planned, workers, cache)}
    skipped = [v for found in verdicts.values() for v in found if isinstance(v, Skipped)]
    name = function or _worst([v for s in setups for v in verdicts[s] if isinstance(v, Result)])
    results = {
        setup: verdict
        for setup, found in verdicts.items()
        for verdict in found
        if isinstance(verdict, Result) and verdict.function == name
    }
    shown = [setup for setup in setups if setup in results]
    if not shown:
        raise InputError(skipped[0].reason if skipped and not function else f"no function {name!r}")
    cures = [setup for setup in rivals if setup in results and setup != shown[0]]
    cures = [setup for setup in cures if results[setup][2:5] != results[shown[0]][2:5]]
    if len(shown) == 1:
        shown += [s for s in cures if _is_better(results[s], results[shown[0]])][:1]
    sides = [side for setup in shown if (side := _side(subject, setup, results[setup]))]
    first = results[shown[0]]
    return Explanation(
        [results[setup] for setup in shown],
        sides,
        [results[setup] for setup in cures] if isinstance(subject, Case) else [],
        lower(first.case, shown[0].profile(resolve(shown[0].llvm))).mechanism
        if first.case and first.agrees
        else "",
        skipped,
    )


def _worst(results: Sequence[Result]) -> str | None:
    def cost(result: Result) -> tuple[int, int]:
        return (result.real.spill or 0, result.real.stack or 0) if result.real else (0, 0)

    return max(results, key=cost).function if results else None


def _is_better(cure: Result, original: Result) -> bool:
    if not (cure.real and original.real and original.real.spill):
        return False
    return not cure.real.spill and set(cure.real.problems) <= set(original.real.problems)


def _side(subject: Case | Path, setup: Setup, result: Result) -> Side | None:
    toolchain = resolve(setup.llvm)
    profile = setup.profile(toolchain)
    if not result.real or result.real.outcome in ("crash", "timeout"):
        return None
    selected = lower(result.case, profile).function if result.case and result.agrees else None
    if isinstance(subject, Case):
        ((_, observed),) = observe_cases(toolchain, setup, [subject])
        return side_of(result, observed.function, selected, profile) if observed.function else None
    compiled = compile_recipe(
        toolchain, Recipe(file_unit(subject, setup.clang_flags), fix=setup.fix)
    )
    body = dict(split_functions(compiled.mir or machine_ir(toolchain, compiled.unit)))[
        result.function
    ]
    function = parse_function(result.function, body)
    if not selected:
        logged = check_isel(toolchain, setup, compiled.unit, [result.function])[result.function]
        if logged.check and logged.summary.counts and logged.explains(function):
            selected = logged.check.selected
    return side_of(result, function, selected, profile)


def _saved_log(path: Path, llvm: Specs, cpus: list[str], setup: Setup) -> Explanation:
    """The functions under most pressure, in the log's order."""
    sides = [
        side_of(result, check.real, check.selected if result.agrees else None, profile)
        for result, check, profile in judge_saved_log(path, llvm, cpus, "none", setup)
    ]
    highest = sorted(range(len(sides)), key=lambda index: -sides[index].peak)[:2]
    sides = [sides[index] for index in sorted(highest)]
    return Explanation([side.result for side in sides], sides, [], "", [])
