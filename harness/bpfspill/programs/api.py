"""`stack`, as the Python API and the command both see it."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

from bpfmodel.case import Case
from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT
from bpfspill.core.compare.results import Skipped
from bpfspill.core.inputs.database import Database, read_database
from bpfspill.core.inputs.entries import Entry, Failure, file_entry, shown
from bpfspill.core.inputs.flags import harmless
from bpfspill.core.inputs.recipe import Impossible, unavailable_for
from bpfspill.core.inputs.subjects import Inputs, listed, require_few_enough, subjects_of
from bpfspill.core.uses import FunctionUse
from bpfspill.core.verifier.chains import (
    CURRENT_KERNEL,
    OLD_KERNEL,
    Counting,
    chains_of,
    with_chain_faults,
)
from bpfspill.llvm.compiler import effective_cpu
from bpfspill.llvm.specs import Specs
from bpfspill.llvm.toolchains import Toolchain, resolve_all
from bpfspill.programs.results import Compile, StackResult, StackResults
from bpfspill.programs.tasks import Answer, Task, run_tasks
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT
from bpfspill.system.progress import progress

DATABASE_NAME = "compile_commands.json"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, with the results that were finished by then."""

    def __init__(self, finished: StackResults) -> None:
        self.finished = finished


def stack(
    inputs: Inputs,
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    flags: Sequence[str] = (),
    stack_limit: int = STACK_LIMIT,
    old_kernel: bool = False,
    timeout: float = TIMEOUT,
    jobs: int | None = None,
    cache: bool = True,
) -> StackResults:
    """The stack use of each function in sources, objects, compilation databases and cases.

    An input that can't be measured is listed under `failures`, and the others are still measured.
    Raises InputError if nothing at all is measured, and ToolchainError if a compiler can't be had.
    """
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix")
    found = read_inputs(inputs, flags)
    toolchains = resolve_all(llvm) if not all(e.is_object for e in found.entries) else []
    setups = list(product(fixes or ["none"], cpus or [""], toolchains))
    require_few_enough(len(found.entries) * len(setups))
    tasks = []
    for entry in found.entries:
        if entry.is_object:
            tasks.append(Task(entry, None, None, "none", stack_limit, timeout))
        else:
            tasks += [Task(entry, t, c or None, f, stack_limit, timeout) for f, c, t in setups]
    reasons = [
        task.toolchain and unavailable_for(task.toolchain, task.cpu, task.fix) for task in tasks
    ]
    answers: dict[int, Answer] = {i: Impossible(why) for i, why in enumerate(reasons) if why}
    possible = [index for index in range(len(tasks)) if index not in answers]
    gathered = StackResults({}, [], found.failures, found.other_targets, [], stack_limit)
    counting = OLD_KERNEL if old_kernel else CURRENT_KERNEL
    try:
        with closing(run_tasks([tasks[index] for index in possible], jobs, cache)) as finished:
            for place, answer in progress(finished, len(possible), "measuring"):
                answers[possible[place]] = answer
    except KeyboardInterrupt as stop:
        raise Interrupted(_gather(gathered, toolchains, tasks, answers, counting)) from stop
    results = _gather(gathered, toolchains, tasks, answers, counting)
    if not results.compiles:
        raise InputError(_why_nothing(results))
    return results


def read_inputs(inputs: Inputs, flags: Sequence[str] = ()) -> Database:
    """The distinct entries. A folder stands for the database in it."""
    if not listed(inputs):
        raise InputError("no input given")
    flags = harmless(flags)
    entries: list[Entry] = []
    failures: list[Failure] = []
    other_targets = 0
    for given in listed(inputs):
        is_folder = not isinstance(given, Case) and os.path.isdir(given)  # noqa: PTH112
        try:
            for subject in subjects_of(Path(str(given), DATABASE_NAME) if is_folder else given):
                if isinstance(subject, Case):
                    entries.append(Entry(subject, folder=Path.cwd(), flags=flags))
                elif subject.suffix.lower() == ".json":
                    database = read_database(subject, flags)
                    entries += database.entries
                    failures += database.failures
                    other_targets += database.other_targets
                else:
                    entries.append(file_entry(subject, flags))
        except InputError as error:
            failures.append(Failure(str(given), str(error)))
    return Database(list(dict.fromkeys(entries)), failures, other_targets)


def _gather(
    empty: StackResults,
    toolchains: list[Toolchain],
    tasks: list[Task],
    answers: dict[int, Answer],
    counting: Counting,
) -> StackResults:
    versions = Counter(toolchain.version for toolchain in toolchains)
    # Two builds of one version are told apart by what was typed.
    names = {t.spec: t.version if versions[t.version] == 1 else t.spec for t in toolchains}
    for index, answer in sorted(answers.items()):
        task = tasks[index]
        each = _compile_of(task, names)
        if isinstance(answer, Impossible):
            skipped = Skipped(each.input, each.llvm or "", each.cpu or "", each.fix, str(answer))
            empty.skipped.append(skipped)
        elif isinstance(answer, InputError):
            reason = str(answer).replace("<stdin>", each.input)  # IR and cases are piped in.
            empty.failures.append(Failure(each.input, reason, each.llvm, each.fix))
        else:
            uses = [_with_shown_paths(use, task.entry.folder) for use in answer]
            chains = chains_of(uses, counting)
            while each in empty.compiles:  # The same flags mean something else in another folder.
                each = each._replace(flags=(*each.flags, f"-working-directory={task.entry.folder}"))
            empty.compiles[each] = [
                StackResult(each, use, chains.get(use.name), task.limit)
                for use in with_chain_faults(uses, chains, task.limit, counting)
            ]
    return empty._replace(releases=list(names.values()))


def _compile_of(task: Task, names: dict[str, str]) -> Compile:
    entry, toolchain = task.entry, task.toolchain
    path = None if isinstance(entry.subject, Case) else Path(os.path.normpath(entry.subject))
    if toolchain is None:
        return Compile(entry.name, path, (), None, None, "none")
    flags = entry.flags if entry.llc_flags is None else entry.llc_flags
    cpu = task.cpu or effective_cpu(toolchain, flags)
    return Compile(
        entry.name, path, entry.all_flags, names[toolchain.spec], cpu, task.fix, task.cpu
    )


def _with_shown_paths(use: FunctionUse, folder: Path | None) -> FunctionUse:
    """The compiler names files from the entry's folder, and the user reads them from their own."""

    place = partial(shown, folder=folder)
    slots = use.locals and tuple(
        slot._replace(variables=tuple(v._replace(file=place(v.file)) for v in slot.variables))
        for slot in use.locals
    )
    findings = tuple(finding._replace(file=place(finding.file)) for finding in use.findings)
    return use._replace(file=place(use.file), findings=findings, locals=slots)


def _why_nothing(found: StackResults) -> str:
    reasons: Iterable[str] = [*map(str, found.failures), *(each.reason for each in found.skipped)]
    first, *others = dict.fromkeys(reasons) or [
        f"no entry compiles for BPF; {found.other_targets} are for other targets"
    ]
    more = f"; and {len(others) - 4} more" if len(others) > 4 else ""
    return "; ".join([first, *others[:4]]) + more
