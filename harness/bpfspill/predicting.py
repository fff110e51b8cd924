"""`predict`, as the Python API and the command both see it. It needs no compiler."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from bpfmodel import predict as model
from bpfmodel.case import Case
from bpfmodel.profile import CPUS, FIXES, NEWEST_RELEASE, STACK_LIMIT, OutsideModel, Profile
from bpfspill.core.compare.results import Result, Results
from bpfspill.core.inputs.subjects import Inputs, require_few_enough, subjects_of
from bpfspill.core.skipped import Skipped
from bpfspill.llvm.specs import Specs, major_of, split_specs
from bpfspill.system.choices import Choices, choose
from bpfspill.system.collector import rare_collections
from bpfspill.system.errors import InputError

# Fewer predictions than this take less time than starting a process.
_CHUNK = 100
# Each case, with the name of a release and its profile.
_Work = Sequence[tuple[Case, tuple[str, Profile]]]


class _Chunk(NamedTuple):
    number: int
    work: _Work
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
    """Runs the model on cases, patterns and files of machine IR from before finalize-isel.

    `llvm` takes release numbers only. For a file, it and `cpu` default to what the file says.
    """
    subjects = subjects_of(cases)
    expanded = [subject for subject in subjects if isinstance(subject, Case)]
    found = Results([], [])
    if expanded or not subjects:
        profiles, skipped = _profiles(llvm, cpu, fix, big_endian)
        require_few_enough(len(expanded) * len(profiles))
        work = list(product(expanded, profiles))
        found = Results(_predict_cases(work, stack_limit, schedule, jobs), skipped)
    for path in (subject for subject in subjects if not isinstance(subject, Case)):
        from bpfspill.core.compare.saved_mir import SavedMir

        saved = SavedMir(path)
        profiles, skipped = _profiles(llvm or saved.release, cpu or saved.cpu, fix, big_endian)
        found.skipped.extend(skipped)
        for name, profile in profiles:
            verdicts = saved.predict(name, profile, stack_limit, schedule)
            found.results.extend(each for each in verdicts if isinstance(each, Result))
            found.skipped.extend(each for each in verdicts if isinstance(each, Skipped))
    if subjects and not found.results:
        raise _nothing_left(found.skipped)
    return found


def _predict_cases(work: _Work, limit: int, schedule: bool, jobs: int | None) -> list[Result]:
    chunks = [
        _Chunk(start, work[start : start + _CHUNK], limit, schedule)
        for start in range(0, len(work), _CHUNK)
    ]
    if len(chunks) <= 1:
        return [result for chunk in chunks for result in _predict_chunk(chunk)]
    from bpfspill.system.progress import progress
    from bpfspill.system.workers import open_workers

    with open_workers(jobs) as workers:
        answers = progress(workers.run(_predict_chunk, chunks), len(chunks), "predicting")
        done = {chunk.number: results for chunk, results in answers}
    return [result for chunk in chunks for result in done[chunk.number]]


def _nothing_left(skipped: list[Skipped]) -> InputError:
    return InputError(f"nothing is left to predict: {'; '.join(s.reason for s in skipped)}")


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
        raise _nothing_left(skipped)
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
