"""Judges results every way: each alone, against the model, and against each other."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

from bpfmodel.case import Case
from bpfmodel.profile import NEWEST_RELEASE, Profile
from bpfspill.core.compare.judging import judge
from bpfspill.core.compare.results import Result
from bpfspill.core.faults import Kind, Witness
from bpfspill.core.inputs.copy_programs import Program
from bpfspill.core.inputs.samples import Sample
from bpfspill.core.measure.setup import Setup
from bpfspill.core.triage.shrink import case_complexity
from bpfspill.core.triage.shrink_program import program_complexity
from bpfspill.core.triage.signature import Cause, cause_of, disagreement_of, worsening_of
from bpfspill.fuzzing.program_causes import is_unexplained, program_cause

Key = TypeVar("Key")
Subject = Case | Program | Sample

# Any change to a compiler moves a few spill slots either way. A fault moves more than this.
NOTABLE_SPILL_BYTES = 128


class Trial(NamedTuple):
    setup: Setup
    result: Result


class Hit(NamedTuple):
    """One sighting of a cause."""

    cause: Cause
    subject: Subject
    trial: Trial
    # The release, CPU or missing fix that fares better, if the cause is a contrast.
    better: Trial | None = None

    @property
    def setups(self) -> list[Setup]:
        """The faulty one comes last."""
        return [trial.setup for trial in (self.better, self.trial) if trial]

    @property
    def complexity(self) -> tuple[int, ...]:
        """A case is simpler than a program of copies, and that than a general program."""
        if isinstance(self.subject, Sample):
            return 2, len(self.subject.text), len(self.trial.setup.flags)
        if isinstance(self.subject, Case):
            return 0, *case_complexity(self.subject)
        return 1, *program_complexity(self.subject)

    @property
    def witness(self) -> Witness | None:
        return self.trial.result.witness

    @property
    def is_notable(self) -> bool:
        """False for a contrast that is only a few more spill slots."""
        after, before = self.trial.result.real, self.better and self.better.result.real
        if not (after and before and after.outcome in ("spills", "over-limit")):
            return True
        return (after.spill or 0) - (before.spill or 0) >= NOTABLE_SPILL_BYTES

    def shows(self, cause: Cause) -> bool:
        """A finding that was saved before its fault had a name goes by what execution found."""
        if isinstance(self.subject, Sample) and is_unexplained(self.cause):
            return is_unexplained(cause)  # To trace every hit to its pass would take too long.
        labels = (self.cause.mechanism, *(fault.kind.label for fault in self.trial.result.faults))
        is_wrong_code = cause.mechanism in (Kind.STRAY_ACCESS.label, Kind.WRONG_BYTES.label)
        renamed = cause._replace(mechanism=self.cause.mechanism)
        return self.cause == (renamed if is_wrong_code and cause.mechanism in labels else cause)

    def without_schedules(self) -> "Hit":
        return self._replace(trial=_brief(self.trial), better=self.better and _brief(self.better))


def judge_subjects(
    setup: Setup, subjects: Sequence[Subject], modelled: Collection[Subject] = ()
) -> dict[Subject, Result]:
    """Those in `modelled` are compared with the model too."""
    verdicts = zip(subjects, judge(setup, subjects, modelled), strict=True)
    found = {}
    for subject, (verdict,) in verdicts:
        if isinstance(verdict, Result):
            found[subject] = verdict
        elif verdict.refused:
            raise verdict.as_error()
    return found


def hits_among(results: Mapping[Setup, Mapping[Subject, Result]]) -> Iterator[Hit]:
    """The setups must come oldest release first."""
    return (Hit(*found) for found in causes_among(results))


def causes_among(
    results: Mapping[Setup, Mapping[Key, Result]],
) -> Iterator[tuple[Cause, Key, Trial, Trial | None]]:
    """The fields of each Hit, for inputs of any kind."""
    for setup, found in results.items():
        for key, result in found.items():
            if cause := disagreement_of(result):
                yield cause, key, Trial(setup, result), None
            cause = program_cause(result) if isinstance(key, Sample) else cause_of(result)
            # What a fix leaves as it was is the same fault as without it.
            if cause and cause.is_fault and setup.fix == "none":
                yield cause, key, Trial(setup, result), None
    for better, worse in _contrasts(list(results)):
        for key, result in results[worse].items():
            if before := results[better].get(key):
                cause = worsening_of(before, result)
                if cause and cause.is_fault:
                    yield cause, key, Trial(worse, result), Trial(better, before)


def hits_on(
    cause: Cause, setups: Sequence[Setup], subjects: Sequence[Subject]
) -> dict[Subject, Hit]:
    """Compiles the subjects, and gives those that show the cause. `setups` is as in a Hit."""
    *better, faulty = setups
    found = judge_subjects(faulty, subjects, subjects if cause.kind == "disagreement" else ())
    suspects = [
        subject for subject, result in found.items() if result.real and result.real.problems
    ]
    results = {setup: judge_subjects(setup, suspects) for setup in better}
    hits = (hit for hit in hits_among({**results, faulty: found}) if hit.shows(cause))
    return {
        hit.subject: hit.without_schedules()._replace(cause=cause)
        for hit in hits
        if hit.trial.setup == faulty
    }


def _contrasts(setups: Sequence[Setup]) -> Iterator[tuple[Setup, Setup]]:
    """Pairs that differ in one thing, of which the second should do no worse."""
    next_release = dict(pairwise(dict.fromkeys(setup.llvm for setup in setups)))
    for first, second in product([setup for setup in setups if setup.fix == "none"], setups):
        is_newer = second == first._replace(llvm=next_release.get(first.llvm, ""))
        is_fixed = second != first and second._replace(fix="none") == first
        gains_alu32 = second._replace(cpu=first.cpu) == first and has_alu32(second) > has_alu32(
            first
        )
        if is_newer or is_fixed or gains_alu32:
            yield first, second


def has_alu32(setup: Setup) -> bool:
    return Profile(NEWEST_RELEASE, setup.cpu or "").alu32


def _brief(trial: Trial) -> Trial:
    return trial._replace(result=trial.result.without_schedules())
