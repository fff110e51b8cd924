"""Shrinks a new regression and finds where it came in."""

from collections.abc import Sequence
from pathlib import Path

from bpfmodel.case import Case
from bpfmodel.profile import NEWEST_RELEASE, OLDEST_RELEASE
from bpfspill.bisecting import bisect
from bpfspill.core.compare.judging import results_of
from bpfspill.core.measure.setup import Job, Setup
from bpfspill.core.triage.shrink import shrink_case
from bpfspill.core.triage.signature import cause_of
from bpfspill.fuzzing.api import replay
from bpfspill.fuzzing.finding import load
from bpfspill.llvm.toolchains import Toolchain, resolve
from bpfspill.nightly.differences import Difference
from bpfspill.nightly.expectations import Known, is_fetched
from bpfspill.nightly.judging import NEW_FAULT, reproduce_command
from bpfspill.system.errors import BpfspillError


def triaged(difference: Difference) -> Difference:
    """What can't be shrunk or bisected is reported as it is, with the reason."""
    if difference.finding and not _is_regression(difference.finding, difference.llvm):
        return difference._replace(kind=NEW_FAULT, note="It is no regression, but it is unknown.")
    if difference.job is None:
        return difference
    subject, setup = difference.job
    try:
        toolchain = resolve(setup.llvm)
        reference = _reference(toolchain, setup)
        if isinstance(subject, Case) and not difference.shrunk:
            subject = _shrunk(subject, difference, setup, reference)
            command = reproduce_command(Job(subject, setup))
            difference = difference._replace(shrunk=str(subject), command=command)
        if reference is None:
            return difference._replace(note="not bisected: no earlier release can compile it so")
        # Between two releases it searches the patch levels; a local build has only its release.
        line = None if is_fetched(toolchain) else [reference, setup.llvm]
        found = bisect(
            subject if isinstance(subject, Case) else str(subject),
            reference,
            setup.llvm,
            llvm=line,
            cpu=setup.cpu,
            fix=setup.fix,
            flags=setup.flags,
        )
    except BpfspillError as error:
        return difference._replace(note=f"not bisected: {error}")
    return difference._replace(
        last_good=found.last_good,
        first_bad=found.first_bad,
        note=f"not bisected: {found.problem}" if found.problem else "",
    )


def _is_regression(finding: Path, llvm: str) -> bool:
    """Whether the release before does right by the finding's input."""
    try:
        reference = _reference(resolve(llvm), load(finding).setups[-1])
        return reference is not None and replay(finding, reference) is None
    except BpfspillError:
        return False


def _reference(toolchain: Toolchain, setup: Setup) -> str | None:
    """The release that the toolchain follows."""
    major = (
        toolchain.release - 1 if is_fetched(toolchain) else min(toolchain.release, NEWEST_RELEASE)
    )
    if major < OLDEST_RELEASE:
        return None
    earlier = resolve(major)
    return None if setup.impossible(earlier) else earlier.spec


def _shrunk(case: Case, difference: Difference, setup: Setup, reference: str | None) -> Case:
    """Keeps the cause, and keeps it worse than on the reference if it was so to begin with."""

    def showing(cases: Sequence[Case]) -> list[Case]:
        here = results_of(setup, cases)
        same = [each for each in cases if cause_of(*here[each]) == difference.cause]
        if not (reference and same):
            return same
        there = results_of(setup._replace(llvm=reference), same)
        return [c for c in same if Known.of(*here[c]).severity > Known.of(*there[c]).severity]

    if not showing([case]):
        reference = None
    return shrink_case(case, showing) if reference or difference.cause else case
