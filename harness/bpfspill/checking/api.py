"""`check`, as the Python API and the command both see it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path

import bpfcorpus
from bpfmodel.case import Case
from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT
from bpfspill.checking.jobs import Verdicts, run_jobs
from bpfspill.checking.logs import check_saved_log, is_source
from bpfspill.checking.setup import Job, Setup
from bpfspill.core.compare.results import Result, Results, Skipped
from bpfspill.core.inputs.flags import harmless
from bpfspill.core.inputs.subjects import Inputs, listed, require_few_enough, subjects_of
from bpfspill.llvm.specs import Specs
from bpfspill.llvm.toolchains import resolve_all
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT
from bpfspill.system.progress import progress
from bpfspill.system.workers import open_workers


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the results that were finished by then."""

    def __init__(self, finished: Results) -> None:
        self.finished = finished


def check(
    inputs: Inputs = (),
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    assume: str | None = None,
    flags: Sequence[str] = (),
    big_endian: bool = False,
    schedule: bool = False,
    isel: bool = False,
    kernel: bool = False,
    stack_limit: int = STACK_LIMIT,
    timeout: float = TIMEOUT,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Results:
    """Holds the model against real compilers, on cases, patterns, sources and saved isel logs.

    With no inputs it checks the corpus. Raises InputError for bad input, or if nothing is left to
    check, and ToolchainError if a compiler can't be had.
    """
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix")
    assumed = choose(assume, ("sched",), "a fix that can be assumed")
    if assumed and set(fixes) - {"none"}:
        raise InputError("--assume is for a compiler that has the fix built in; leave out --fix")
    subjects = subjects_of(inputs)
    for path in {Path(flag) for flag in set(flags) - set(harmless(flags))} - set(subjects):
        if is_source(path):
            raise InputError(f"{path} is among clang's flags; inputs go before `--`")
    if kernel and any(isinstance(subject, Path) for subject in subjects):
        raise InputError("--kernel takes cases only: no user's program is ever loaded")
    flags = (*harmless(flags), *["--target=bpfeb"] * big_endian)
    base = Setup("", None, "none", "".join(assumed) or None, flags, stack_limit, schedule, isel)
    base = base._replace(kernel=kernel, timeout=timeout)
    logs = [s for s in subjects if isinstance(s, Path) and not is_source(s)]
    verdicts = [v for log in logs for v in check_saved_log(log, llvm, cpus, fixes, base)]
    compiled = [subject for subject in subjects if subject not in logs]
    planned: list[Job] = []
    if compiled or not listed(inputs):
        setups = [base._replace(llvm=toolchain.spec) for toolchain in resolve_all(llvm)]
        planned = _plan(compiled, setups, cpus, fixes) or corpus_jobs(
            [setup._replace(isel=True) for setup in setups], cpus, fixes
        )
    done: dict[Job, Verdicts] = {}
    try:
        with (
            open_workers(jobs, scheduler) as workers,
            closing(run_jobs(planned, workers, cache)) as answers,
        ):
            for job, found in progress(answers, len(planned), "checking"):
                done[job] = found
    except KeyboardInterrupt as stop:
        raise Interrupted(_gather(verdicts, planned, done)) from stop
    results = _gather(verdicts, planned, done)
    if not results.results:
        reasons = dict.fromkeys(skipped.reason for skipped in results.skipped)
        raise InputError(
            f"nothing is left to check: {'; '.join(reasons) or 'no function is defined'}"
        )
    return results


def corpus_jobs(
    setups: Sequence[Setup], cpus: Sequence[str] = (), fixes: Sequence[str] = ()
) -> list[Job]:
    """Each entry on its own CPUs and with its own fixes, unless others are given."""
    return [
        Job(entry.subject, varied)
        for entry in bpfcorpus.entries()
        for setup in setups
        for varied in variations(
            setup._replace(flags=(*entry.flags, *setup.flags)),
            cpus or entry.cpus,
            ("none",) if setup.assume else fixes or entry.fixes,
        )
    ]


def _plan(
    subjects: Sequence[Case | Path], setups: list[Setup], cpus: list[str], fixes: list[str]
) -> list[Job]:
    varied = [each for setup in setups for each in variations(setup, cpus, fixes)]
    require_few_enough(len(subjects) * len(varied))
    # A file's functions can be held against the scheduler only through their logged DAGs.
    for_files = [setup._replace(isel=True) for setup in varied]
    return [
        Job(subject, setup)
        for subject in subjects
        for setup in (varied if isinstance(subject, Case) else for_files)
    ]


def variations(setup: Setup, cpus: Sequence[str], fixes: Sequence[str]) -> Iterator[Setup]:
    for fix, cpu in product(fixes or ["none"], cpus or [""]):
        yield setup._replace(cpu=cpu or None, fix=fix)


def _gather(first: Verdicts, planned: list[Job], done: dict[Job, Verdicts]) -> Results:
    verdicts = [*first, *(v for job in dict.fromkeys(planned) for v in done.get(job, ()))]
    return Results(
        [verdict for verdict in verdicts if isinstance(verdict, Result)],
        [verdict for verdict in verdicts if isinstance(verdict, Skipped)],
    )
