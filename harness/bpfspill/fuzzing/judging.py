"""Judges a batch of cases or of programs on one setup."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from bpfmodel.case import Case
from bpfmodel.predict import Prediction, finish
from bpfmodel.profile import OutsideModel, Profile
from bpfspill.checking.cases import prediction_of
from bpfspill.checking.compiled_cases import observe_cases, separable
from bpfspill.checking.observation import Observation
from bpfspill.checking.setup import Setup
from bpfspill.checking.verdict import judge
from bpfspill.core.compare.results import Result
from bpfspill.core.inputs.copy_programs import Program
from bpfspill.fuzzing.compiled_programs import observe_programs
from bpfspill.llvm.toolchains import Toolchain, resolve

Subject = Case | Program


def judge_subjects(
    setup: Setup, subjects: Sequence[Subject], modelled: Container[Subject] = ()
) -> dict[Subject, Result]:
    """A result for each subject. Those in `modelled` are held against the model too."""
    toolchain = resolve(setup.llvm)
    profile = setup.profile(toolchain)
    results: dict[Subject, Result] = {}
    for subject, real in _observe(toolchain, setup, subjects):
        blank = setup.blank_result(
            toolchain, subject if isinstance(subject, Case) else Path("program"), "f"
        )
        if subject not in modelled:
            result = judge(blank, setup, "", real)
            # The last note would say why the model has no answer, but it wasn't asked.
            results[subject] = result._replace(notes=result.notes[:-1])
        elif blank.case:
            model = prediction_of(blank.case, profile, setup.stack_limit)
            results[subject] = judge(blank, setup, model, real)
        else:
            model = _allocation(real, profile, setup.stack_limit)
            results[subject] = judge(blank, setup, model, real)
    return results


def _observe(
    toolchain: Toolchain, setup: Setup, subjects: Sequence[Subject]
) -> Iterator[tuple[Subject, Observation]]:
    for group in separable([subject for subject in subjects if isinstance(subject, Case)]):
        yield from observe_cases(toolchain, setup, group)
    if programs := [subject for subject in subjects if isinstance(subject, Program)]:
        yield from observe_programs(toolchain, setup, programs)


def _allocation(real: Observation, profile: Profile, limit: int) -> Prediction | str:
    """What the model makes of the real machine IR, or else why it makes nothing of it."""
    if real.function is None:
        return "the compiler left no machine IR"
    faults = set(real.figures.problems) - {"spills", "over-limit"}
    try:
        return Prediction(finish(real.function, profile, faults, limit), real.function, "")
    except OutsideModel as reason:
        return str(reason)
