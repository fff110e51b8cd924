"""`predict`, as the Python API and the command both see it. It needs no compiler."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from bpfmodel import predict as model
from bpfmodel.case import Case
from bpfmodel.profile import CPUS, FIXES, NEWEST_RELEASE, STACK_LIMIT, OutsideModel, Profile
from bpfspill.core.compare.results import Result, Results
from bpfspill.core.inputs.subjects import Inputs, cases_of, require_few_enough
from bpfspill.core.skipped import Skipped
from bpfspill.llvm.specs import Specs, major_of, split_specs
from bpfspill.system.choices import Choices, choose
from bpfspill.system.collector import rare_collections
from bpfspill.system.errors import InputError

# Fewer predictions than this take less time than starting a process.
_CHUNK = 100


class _Chunk(NamedTuple):
    number: int
    work: Sequence[tuple[Case, tuple[str, Profile]]]
    limit: int
    schedule: bool


def predict(
    cases: Inputs,
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    big_endian: bool = False,
    schedule: bool = False,
    stack_limit: int = STACK_LIMIT,
    jobs: int | None = None,
) -> Results:
    """Runs the model on cases and patterns. `llvm` takes release numbers only."""
    expanded = cases_of(cases)
    profiles, skipped = _profiles(llvm, cpu, fix, big_endian)
    require_few_enough(len(expanded) * len(profiles))
    work = list(product(expanded, profiles))
    chunks = [
        _Chunk(start, work[start : start + _CHUNK], stack_limit, schedule)
        for start in range(0, len(work), _CHUNK)
    ]
    if len(chunks) <= 1:
        return Results([result for chunk in chunks for result in _predict_chunk(chunk)], skipped)
    from bpfspill.system.progress import progress
    from bpfspill.system.workers import open_workers

    with open_workers(jobs) as workers:
        answers = progress(workers.run(_predict_chunk, chunks), len(chunks), "predicting")
        done = {chunk.number: results for chunk, results in answers}
    return Results([result for chunk in chunks for result in done[chunk.number]], skipped)


def _profiles(
    llvm: Specs, cpu: Choices, fix: Choices, big_endian: bool
) -> tuple[list[tuple[str, Profile]], list[Skipped]]:
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix") or ["none"]
    profiles, skipped = [], []
    for spec in split_specs(llvm, lambda: NEWEST_RELEASE):
        name = str(NEWEST_RELEASE) if spec.lower() == "latest" else spec
        release = major_of(name)
        if release is None:
            raise InputError(f"predict runs no compiler, so --llvm takes a release, not {spec!r}")
        for each_fix, each_cpu in product(fixes, cpus or [model.default_cpu(release)]):
            profile = Profile(release, each_cpu, each_fix, big_endian)
            if missing := model.missing_option(profile):
                reason = f"LLVM {name} has no {missing}"
                skipped.append(Skipped(None, name, each_cpu, each_fix, reason))
            else:
                profiles.append((name, profile))
    if not profiles:
        raise InputError(f"nothing is left to predict: {'; '.join(s.reason for s in skipped)}")
    return profiles, skipped


@rare_collections()
def _predict_chunk(chunk: _Chunk) -> list[Result]:
    results = []
    for case, (name, profile) in chunk.work:
        figures, outside = None, ""
        try:
            figures, function, _ = model.predict(case, profile, chunk.limit)
            figures = figures.with_schedule(function) if chunk.schedule else figures
        except OutsideModel as reason:
            outside = str(reason)
        blank = Result(str(case), "f", name, profile.cpu, profile.fix, case=case, outside=outside)
        results.append(
            blank._replace(
                model=figures,
                big_endian=profile.big_endian,
                remarks=model.release_note(profile.release),
            )
        )
    return results
