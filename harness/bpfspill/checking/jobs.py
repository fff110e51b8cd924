"""Runs jobs in batches on the workers, with the cache in front."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bpfcorpus import SOURCES
from bpfmodel.case import Case
from bpfspill.checking.cases import check_cases
from bpfspill.checking.setup import Job, Setup
from bpfspill.core.compare.results import Result, Skipped
from bpfspill.llvm.toolchains import Toolchain, resolve
from bpfspill.system.cache import ResultCache
from bpfspill.system.collector import rare_collections
from bpfspill.system.workers import Workers

Verdicts = list[Result | Skipped]

# Starting the compiler costs as much as a few cases, and a batch's output is held in memory.
_SMALLEST_BATCH = 12
_LARGEST_BATCH = 200
# Flags that can make a case's compile read a file, whose content no key holds.
_READS_FILES = re.compile(r"^@|include|imacros|config|plugin|^-load|profile|list=|-Wp,")


class Batch(NamedTuple):
    setup: Setup
    cases: Sequence[Case] = ()
    path: Path | None = None
    # The caller's working folder, which a cluster's workers don't share.
    folder: Path | None = None
    is_in_corpus: bool = False


def run_jobs(
    jobs: Sequence[Job], workers: Workers, cache: bool = True
) -> Generator[tuple[Job, Verdicts], None, None]:
    """Each distinct job with a verdict for each of its functions, in the order they finish."""
    toolchains = {spec: resolve(spec) for spec in dict.fromkeys(job.setup.llvm for job in jobs)}
    with ResultCache(cache) as store:
        pending: dict[Setup, list[Case]] = defaultdict(list)
        files, keys = [], {}
        for job in dict.fromkeys(jobs):
            toolchain = toolchains[job.setup.llvm]
            key = keys[job] = _key(toolchain, job)
            if reason := job.setup.impossible(toolchain):
                yield job, [job.setup.skipped(toolchain, job.subject, reason)]
            elif key and (known := store.get(key)):
                yield job, known
            elif isinstance(job.subject, Case):
                pending[job.setup].append(job.subject)
            else:
                shipped = job.subject.parent == SOURCES
                files.append(Batch(job.setup, (), job.subject, Path.cwd(), shipped))
        batches = [*files, *_batches(pending, workers.size)]
        for batch, verdicts in workers.run(run_batch, batches):
            subjects: Sequence[Case | Path] = [batch.path] if batch.path else batch.cases
            done = [Job(subject, batch.setup) for subject in subjects]
            answers = list(zip(done, verdicts, strict=True))
            # Before the slower step of caching them, which Ctrl-C may cut short.
            yield from answers
            # A file or a compiler that changed meanwhile leaves a verdict on neither state.
            now = resolve(batch.setup.llvm)
            store.put(
                (keys[job], found)
                for job, found in answers
                if keys[job] and keys[job] == _key(now, job) and _is_repeatable(found)
            )


@rare_collections()
def run_batch(batch: Batch) -> list[Verdicts]:
    toolchain = resolve(batch.setup.llvm)
    if batch.path:
        from bpfspill.checking.files import check_file

        if batch.is_in_corpus:  # Each worker has its own copy.
            found_at, folder = SOURCES / batch.path.name, None
        else:
            found_at, folder = (batch.folder or Path()) / batch.path, batch.folder
        return [check_file(toolchain, batch.setup, batch.path, found_at, folder)]
    return [[verdict] for verdict in check_cases(toolchain, batch.setup, batch.cases)]


def _batches(pending: dict[Setup, list[Case]], workers: int) -> Iterator[Batch]:
    """Batches shrink towards the end, so that the workers finish together."""
    left = sum(map(len, pending.values()))
    for setup, cases in pending.items():
        start = 0
        while start < len(cases):
            share = left // (2 * workers) if workers > 1 else left
            size = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, share))
            if len(cases) - start - size < _SMALLEST_BATCH // 2:
                size = len(cases) - start
            yield Batch(setup, cases[start : start + size])
            start += size
            left -= size


def _key(toolchain: Toolchain, job: Job) -> object:
    """None for a job that rests on more than a key can name: headers, or the running kernel."""
    setup = job.setup
    if setup.kernel or any(map(_READS_FILES.search, setup.flags)):
        return None
    if isinstance(job.subject, Case):
        return toolchain.fingerprint, str(job.subject), tuple(setup)
    content = job.subject.read_bytes()
    if re.search(rb"include|embed|import|incbin", content):
        return None
    digest = hashlib.sha256(content).hexdigest()
    return toolchain.fingerprint, str(job.subject), digest, tuple(setup)


def _is_repeatable(verdicts: Verdicts) -> bool:
    """A refusal, a timeout, or a crash that the model didn't expect may be this machine's doing."""
    return not any(
        verdict.refused
        if isinstance(verdict, Skipped)
        else verdict.real and verdict.real.outcome in ("crash", "timeout") and not verdict.agrees
        for verdict in verdicts
    )
