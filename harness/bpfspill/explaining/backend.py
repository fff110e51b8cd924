"""Explains one function inside the backend: its real schedules, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.lower import lower
from bpfmodel.outcome import DEATHS
from bpfmodel.profile import CASE_FIXES
from bpfspill.core.compare.isel import check_isel
from bpfspill.core.compare.judging import CHECKING
from bpfspill.core.compare.results import Result
from bpfspill.core.compare.saved_logs import judge_saved_log
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.measure.compiling import compile_subject
from bpfspill.core.measure.jobs import run_all
from bpfspill.core.measure.observation import selected_code
from bpfspill.core.measure.setup import Job, Setup
from bpfspill.core.skipped import Skipped
from bpfspill.core.triage.severity import State
from bpfspill.explaining.sides import Side, side_of
from bpfspill.llvm.specs import Specs
from bpfspill.llvm.toolchains import resolve
from bpfspill.system.errors import InputError


class Backend(NamedTuple):
    # The compiles that were asked for, then one that fares better if only one was.
    results: list[Result]
    sides: list[Side]
    # For a case: the first compile again with each fix, and at v1.
    fixes: list[Result]
    # For a case: the route that the model sees it take.
    mechanism: str
    skipped: list[Skipped]


def explain_backend(
    subject: Case | Entry, setups: list[Setup], jobs: int | None, cache: bool
) -> Backend:
    """For a file, the setups name the function."""
    rivals = [setups[0]._replace(cpu="v1")]
    if isinstance(subject, Case):
        rivals += [setups[0]._replace(fix=name) for name in CASE_FIXES[1:]]
    planned = [Job(subject, setup) for setup in (*setups, *rivals)]
    answers = run_all(CHECKING, planned, dict, jobs, cache=cache)
    verdicts = [(job.setup, verdict) for job, found in answers.items() for verdict in found]
    skipped = [verdict for _, verdict in verdicts if isinstance(verdict, Skipped)]
    results = {setup: verdict for setup, verdict in verdicts[::-1] if isinstance(verdict, Result)}
    shown = [setup for setup in setups if setup in results]
    if not shown:
        raise InputError(skipped[0].reason if skipped else f"{subject} defines no function")
    first = results[shown[0]]
    others = [s for s in rivals if s in results and _way(results[s]) != _way(first)]
    if len(shown) == 1:
        shown += [setup for setup in others if _stops_spilling(results[setup], first)][:1]
    profile = shown[0].profile(resolve(shown[0].llvm), subject)
    return Backend(
        [results[setup] for setup in shown],
        [side for setup in shown if (side := _side(subject, setup, results[setup]))],
        [results[setup] for setup in others] if isinstance(subject, Case) else [],
        lower(first.case, profile).mechanism if first.case and first.agrees else "",
        skipped,
    )


def explain_saved_log(path: Path, llvm: Specs, cpus: Sequence[str], setup: Setup) -> Backend:
    """The functions under most pressure, in the log's order."""
    sides = [
        side_of(result, check.real, check.selected if result.agrees else None, profile)
        for result, check, profile in judge_saved_log(path, llvm, cpus, setup.fix, setup)
    ]
    if not sides:
        raise InputError(f"{path} has no function {' or '.join(setup.functions)}")
    highest = sorted(range(len(sides)), key=lambda index: -sides[index].peak)[:2]
    sides = [sides[index] for index in sorted(highest)]
    return Backend([side.result for side in sides], sides, [], "", [])


def _way(result: Result) -> tuple[str, ...]:
    return result.llvm, result.cpu, result.fix


def _stops_spilling(other: Result, original: Result) -> bool:
    if not (other.real and original.real and original.real.spill) or other.real.spill:
        return False
    after = State.of(other.real)
    return after.severity < State.of(original.real).severity and not after.is_broken


def _side(subject: Case | Entry, setup: Setup, result: Result) -> Side | None:
    if not result.real or result.real.outcome in DEATHS:
        return None
    name = result.function if isinstance(subject, Entry) else "f0"
    source = subject if isinstance(subject, Entry) else {name: subject}
    compiled = compile_subject(resolve(setup.llvm), setup, source, builds=False)
    function = selected_code(compiled, name, subject)
    if function is None:
        return None
    dags = lower(result.case, compiled.profile).function if result.case and result.agrees else None
    if not dags and isinstance(subject, Entry) and result.real.spill:
        logged = check_isel(compiled, setup, [name])[name]
        if logged.check and logged.summary.counts and logged.explains(function):
            dags = logged.check.selected
    return side_of(result, function, dags, compiled.profile)
