"""Tries the findings of earlier nights again, since the fuzzer may never draw them twice."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from bpfspill.core.triage.signature import Cause
from bpfspill.fuzzing.api import replay
from bpfspill.fuzzing.finding import Finding, load
from bpfspill.system.errors import BpfspillError
from bpfspill.system.workers import Workers


class Replay(NamedTuple):
    path: Path
    llvm: str
    cause: Cause
    known_as: str | None
    # None if it no longer shows.
    finding: Finding | None = None


def replayed(
    folder: Path, specs: Collection[str], workers: Workers
) -> Iterator[Replay | BpfspillError]:
    """Each cause that is saved under `folder`, once for each of these toolchains that it was on."""
    wanted: dict[tuple[str, Cause], Replay] = {}
    for path in sorted(folder.glob("*/*.json")):
        try:
            saved = load(path)
        except BpfspillError as error:
            yield error
            continue
        if (llvm := saved.setups[-1].llvm) in specs:
            wanted.setdefault((llvm, saved.cause), Replay(path, llvm, saved.cause, saved.known_as))
    answers = dict(workers.run(_tried, wanted.values()))
    yield from (answers[each] for each in wanted.values())


def _tried(saved: Replay) -> Replay | BpfspillError:
    try:
        hit = replay(saved.path)
    except BpfspillError as error:
        return error
    return saved._replace(finding=hit and Finding(hit, hit, saved.known_as, saved.path))
