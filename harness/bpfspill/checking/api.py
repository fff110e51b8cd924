"""`check`, as the Python API and the command both see it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import bpfcorpus
from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT, Fix
from bpfspill.core.compare.judging import CHECKING
from bpfspill.core.compare.results import Result, Results, Verdicts
from bpfspill.core.compare.saved_logs import check_saved_log
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.flags import sanitise_flags
from bpfspill.core.inputs.reading import Files, Reading, corpus_subject, read_inputs
from bpfspill.core.inputs.subjects import Inputs, listed, require_few_enough
from bpfspill.core.measure.jobs import run_all
from bpfspill.core.measure.setup import Job, Setup, function_names
from bpfspill.core.skipped import Skipped
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.compiler import SOURCE_SUFFIXES
from bpfspill.llvm.specs import Specs
from bpfspill.llvm.toolchains import resolve_all
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT


def check(
    inputs: Inputs = (),
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    assume: str | None = None,
    flags: Sequence[str] = (),
    file: Files = None,
    function: str | Sequence[str] | None = None,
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
    """Compares the model with real compilers, on cases, sources, databases and saved isel logs.

    With no inputs it checks the corpus. Raises InputError for bad input, or if nothing is left to
    check, and ToolchainError if a compiler can't be had.
    """
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix")
    assumed = choose(assume, (Fix.SCHED,), "a fix that can be assumed")
    if assumed and set(fixes) - {Fix.NONE}:
        raise InputError("--assume is for a compiler that has the fix built in; leave out --fix")
    base = Setup(
        "",
        assume="".join(assumed) or None,
        flags=(*sanitise_flags(flags), *["--target=bpfeb"] * big_endian),
        stack_limit=stack_limit,
        schedule=schedule,
        isel=isel,
        kernel=kernel,
        timeout=timeout,
        functions=function_names(function),
    )
    found = _read(inputs, flags, file, base)
    verdicts = [v for log in found.others for v in check_saved_log(log, llvm, cpus, fixes, base)]
    verdicts += [Skipped(f.input, "", "", f.fix, str(f), True) for f in found.broken_entries]
    planned: list[Job] = []
    if found.subjects or not listed(inputs):
        setups = [base._replace(llvm=toolchain.spec) for toolchain in resolve_all(llvm)]
        planned = _plan(found, setups, cpus, fixes) or _corpus_jobs(setups, cpus, fixes)
    gather = partial(_gather, verdicts, schedule)
    results = run_all(CHECKING, planned, gather, jobs, scheduler, cache)
    _require_results(results, base.functions, found.other_targets)
    return results


def _read(inputs: Inputs, flags: Sequence[str], file: Files, base: Setup) -> Reading:
    """An object counts among the other files, so that it is refused as no source and no log."""
    found = read_inputs(inputs, base.flags, file, every_run=True)
    found.require_readable()
    entries = [each for each in found.subjects if isinstance(each, Entry)]
    for word in Arguments(flags).inputs:
        if word.endswith(SOURCE_SUFFIXES) and word not in {entry.given for entry in entries}:
            raise InputError(f"{word} is among clang's flags; inputs go before `--`")
    if base.kernel and (entries or found.others):
        raise InputError("--kernel takes cases only: no user's program is ever loaded")
    found.others.extend(Path(entry.given) for entry in entries if entry.is_object)
    return found


def _plan(found: Reading, setups: list[Setup], cpus: list[str], fixes: list[str]) -> list[Job]:
    varied = [each for setup in setups for each in setup.variations(cpus, fixes)]
    require_few_enough(len(found.subjects) * len(varied))
    # A file's order can be predicted only from its logged DAGs. For a whole project that is slow.
    logged = [setup._replace(isel=True) for setup in varied]
    return [
        Job(subject, setup)
        for subject in found.subjects
        for setup in (logged if isinstance(subject, Entry) and subject.given else varied)
    ]


def _corpus_jobs(setups: list[Setup], cpus: list[str], fixes: list[str]) -> list[Job]:
    """Each entry on its own CPUs and with its own fixes, unless others are given.

    The schedule tells one kind of spill from another.
    """
    detailed = [setup._replace(isel=True, schedule=True) for setup in setups]
    return [
        Job(corpus_subject(entry), varied)
        for entry in bpfcorpus.entries()
        for setup in detailed
        for varied in setup._replace(flags=(*entry.flags, *setup.flags)).variations(
            cpus or entry.cpus, [Fix.NONE] if setup.assume else fixes or entry.fixes
        )
    ]


def _gather(first: Verdicts, keeps_schedules: bool, answers: dict[Job, Verdicts]) -> Results:
    verdicts = [*first, *(verdict for found in answers.values() for verdict in found)]
    results = [verdict for verdict in verdicts if isinstance(verdict, Result)]
    return Results(
        results if keeps_schedules else [result.without_schedules() for result in results],
        [verdict for verdict in verdicts if isinstance(verdict, Skipped)],
    )


def _require_results(found: Results, functions: Sequence[str], other_targets: int) -> None:
    reasons = list(dict.fromkeys(skipped.reason for skipped in found.skipped))
    seen = {result.function for result in found.results}
    # A compile that died may have held any function.
    died = any(result.real and result.real.stack is None for result in found.results)
    if (missing := [name for name in functions if name not in seen]) and not (reasons or died):
        raise InputError(f"no function {missing[0]!r} was compiled; it may have been inlined")
    if not found.results:
        empty = f"{other_targets} entries are for other targets, and none is for BPF"
        reasons = reasons or [empty if other_targets else "no function is defined"]
        raise InputError(f"nothing is left to check: {'; '.join(reasons)}")
