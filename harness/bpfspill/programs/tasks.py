"""Measures entries on the workers, with the cache in front."""

import os
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

from bpfmodel.case import Case
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.recipe import Impossible
from bpfspill.core.measure import freshness
from bpfspill.core.measure.freshness import Reads, Snapshot
from bpfspill.core.uses import FunctionUse
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.programs.measuring import measure_object, measure_recipe
from bpfspill.system.cache import ResultCache
from bpfspill.system.errors import InputError
from bpfspill.system.workers import core_count, open_workers


class Task(NamedTuple):
    entry: Entry
    # None for an object.
    toolchain: Toolchain | None
    cpu: str | None
    fix: str
    limit: int
    timeout: float
    # Whether to note what the compile reads, for the cache.
    tracked: bool = False


Answer = list[FunctionUse] | InputError | Impossible


def run_tasks(
    tasks: Sequence[Task], jobs: int | None, cache: bool
) -> Generator[tuple[int, Answer], None, None]:
    """Each task's index with its answer, in the order they finish."""
    files = Snapshot()
    with ResultCache(cache) as store:
        pending = []
        for index, task in enumerate(tasks):
            known = store.get(_key(task))
            if known and files.is_fresh(known[0]):
                yield index, known[1]
            else:
                pending.append((index, task._replace(tracked=cache)))
        with open_workers(min(jobs or core_count(), len(pending)) or 1) as workers:
            for (index, task), (answer, reads) in workers.run(_run, pending):
                if reads and _is_repeatable(answer) and (stamp := files.stamp(reads)):
                    store.put([(_key(task), (stamp, answer))])
                yield index, answer


def _run(numbered: tuple[int, Task]) -> tuple[Answer, Reads | None]:
    try:
        return _measure(numbered[1])
    except (InputError, Impossible) as error:
        return error, None


def _measure(task: Task) -> tuple[list[FunctionUse], Reads | None]:
    entry, toolchain = task.entry, task.toolchain
    if toolchain is None:
        assert isinstance(entry.subject, Path)
        uses = measure_object(entry.read(), entry.name, task.limit)
        return uses, Reads((str(entry.subject),))
    recipe = entry.recipe(task.cpu, task.fix, task.timeout)
    unit = recipe.unit
    if not task.tracked:
        return measure_recipe(toolchain, recipe, task.limit), None
    own = () if isinstance(entry.subject, Case) else (str(entry.subject),)
    named = (*own, *freshness.files_named_in(entry.all_flags, entry.folder))
    if unit.is_ir or (entry.name.endswith(".i") and b"include" not in entry.read()):
        return measure_recipe(toolchain, recipe, task.limit), Reads(named)
    with tempfile.TemporaryDirectory(prefix="bpfspill-") as scratch:
        listing = Path(scratch, "object.d")
        recipe = recipe.with_flags(*freshness.dependency_flags(listing))
        uses = measure_recipe(toolchain, recipe, task.limit)
        reads = freshness.reads_of(toolchain, unit, listing)
    return uses, reads and reads._replace(files=tuple(dict.fromkeys((*named, *reads.files))))


def _key(task: Task) -> object:
    compiler = task.toolchain and (task.toolchain.fingerprint, task.toolchain.llc_is_backend)
    environment = [os.environ.get(name) for name in freshness.ENVIRONMENT]
    entry = str(task.entry.subject), *task.entry[1:]
    return "stack", entry, compiler, task.cpu, task.fix, task.limit, environment


def _is_repeatable(answer: Answer) -> bool:
    """A crash or a timeout may be this machine's doing."""
    return isinstance(answer, list) and all(u.outcome not in ("crash", "timeout") for u in answer)
