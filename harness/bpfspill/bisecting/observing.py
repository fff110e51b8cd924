"""What one toolchain makes of an input. No stored result is ever read.

The model is asked only where its opinion is wanted: it costs more than the compile.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bpfmodel.case import Case
from bpfmodel.outcome import OUTCOMES
from bpfspill.checking.compiled_cases import observe_cases, separable
from bpfspill.checking.jobs import Batch, run_batch
from bpfspill.checking.setup import Setup
from bpfspill.core.compare.results import Result, Skipped
from bpfspill.core.inputs.case_source import case_source
from bpfspill.llvm.compiler import Unit, file_unit
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.programs import measure
from bpfspill.system.errors import InputError

Subject = Case | Path


def results_on(
    toolchain: Toolchain, setup: Setup, subject: Subject, with_model: bool = False
) -> tuple[Result, ...]:
    """One for each function. Raises InputError if the compile can't be made there."""
    if reason := setup.impossible(toolchain):
        raise InputError(reason)
    if isinstance(subject, Case):
        results = tuple(case_results(toolchain, setup, [subject], with_model))
    elif with_model:
        results = tuple(_checked(Batch(setup._replace(llvm=toolchain.spec), path=subject)))
    else:
        results = tuple(_measured(toolchain, setup, subject))
    if not results:
        raise InputError(f"{subject} defines no function")
    return results


def case_results(
    toolchain: Toolchain, setup: Setup, cases: Sequence[Case], with_model: bool = False
) -> Iterator[Result]:
    if with_model or setup.fix == "sched":
        yield from _checked(Batch(setup._replace(llvm=toolchain.spec), cases))
        return
    for group in separable(cases):
        for case, seen in observe_cases(toolchain, setup, group):
            yield setup.blank_result(toolchain, case, "f")._replace(
                real=seen.figures.with_schedule(seen.function) if setup.schedule else seen.figures,
                bytes_right=seen.fault is None if seen.executed else None,
                notes=(*seen.notes, *([str(seen.fault)] if seen.fault else [])),
            )


def unit_of(setup: Setup, subject: Subject) -> Unit:
    """The compile, before any fix."""
    if isinstance(subject, Case):
        return Unit(case_source(subject).encode(), setup.clang_flags, timeout=setup.timeout)
    return file_unit(subject, setup.clang_flags)._replace(timeout=setup.timeout)


def is_case(result: Result) -> bool:
    """Whether the input was a case, and not a file that is recognised as one."""
    return result.input == str(result.case)


def _measured(toolchain: Toolchain, setup: Setup, path: Path) -> Iterator[Result]:
    for use in measure(toolchain, unit_of(setup, path), setup.stack_limit, setup.fix):
        faults = [finding for finding in use.findings if finding.outcome != "ok"]
        faults.sort(key=lambda finding: OUTCOMES.index(finding.outcome))
        notes = tuple(dict.fromkeys(finding.message for finding in faults))
        yield setup.blank_result(toolchain, path, use.name)._replace(real=use.figures, notes=notes)


def _checked(batch: Batch) -> list[Result]:
    verdicts = [verdict for found in run_batch(batch) for verdict in found]
    results = [verdict for verdict in verdicts if isinstance(verdict, Result)]
    if verdicts and not results and isinstance(verdicts[0], Skipped):
        raise InputError(verdicts[0].reason)
    return results
