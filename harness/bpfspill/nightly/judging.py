"""Compares each result with what is known, and says what kind of difference it is."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bpfmodel.profile import NEWEST_RELEASE
from bpfspill.core.compare.results import Result, Verdicts
from bpfspill.core.inputs.reading import portable_name
from bpfspill.core.measure.setup import Job
from bpfspill.core.triage.signature import Cause, cause_of
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.nightly.expectations import Expectations, Known, column_of, is_fetched, look_up
from bpfspill.nightly.matrix import Origin, key_of

REGRESSION = "regression"
NEW_FAULT = "new-fault"
FIXED = "fixed"
MODEL_DRIFT = "model-drift"
INFRASTRUCTURE = "infrastructure"
KNOWN_FAULT = "known-fault"
AS_EXPECTED = "as-expected"
# In the order that reports list them. All but the last fail the night.
KINDS = (REGRESSION, NEW_FAULT, FIXED, MODEL_DRIFT, INFRASTRUCTURE, KNOWN_FAULT)


class Cell(NamedTuple):
    """One verdict of the night."""

    job: Job
    # Without its schedules; `schedule` holds the compiler's.
    result: Result
    schedule: str
    kind: str
    # What the cells of one difference share: a fault's name, a cause, or a stage of the model.
    topic: str
    expected: Known | None
    cause: Cause | None
    origin: Origin

    @property
    def name(self) -> str:
        """The same from night to night."""
        return f"{key_of(self.job)}: {self.result.function}"

    @property
    def command(self) -> str:
        return reproduce_command(self.job)


def reproduce_command(job: Job) -> str:
    subject, setup = job
    words = ["bpfspill", "check", portable_name(subject), "--llvm", setup.llvm]
    words += ["--cpu", setup.cpu] if setup.cpu else []
    words += ["--fix", setup.fix] if setup.fix != "none" else []
    return shlex.join([*words, "--schedule", *(["--", *setup.flags] if setup.flags else [])])


def cells_of(
    toolchain: Toolchain, job: Job, origin: Origin, verdicts: Verdicts, known: Expectations
) -> Iterator[Cell]:
    _, recorded = look_up(known, key_of(job), column_of(toolchain)) or ("", {})
    for result in verdicts:
        if not isinstance(result, Result) or not result.real:
            continue
        expected, cause = (
            _expected(toolchain, result, recorded),
            cause_of(result),
        )
        kind, topic = classify(result, expected, cause, origin)
        schedule = sys.intern("\n".join(result.real.schedule or ()))
        yield Cell(job, result.without_schedules(), schedule, kind, topic, expected, cause, origin)


def classify(
    result: Result, expected: Known | None, cause: Cause | None, origin: Origin
) -> tuple[str, str]:
    seen = Known.of(result)
    if expected and seen.severity > expected.severity:
        return REGRESSION, str(cause or "more stack")
    if expected and seen.severity < expected.severity:
        gone = origin.fault or {"ok": "stack use", "over-limit": "spills"}.get(
            expected.outcome, expected.outcome
        )
        if result.bytes_right:
            return FIXED, gone if seen.outcome == "ok" else f"{gone}, in part"
        if cause and cause.kind not in ("spills", "over-limit"):
            # One fault has given way to another, as when a call takes the place of wrong code.
            return REGRESSION, str(cause)
        return INFRASTRUCTURE, f"{gone} looks better, but the code can't be run to confirm it"
    if result.disagreement and not (expected and expected.unmodelled):
        return MODEL_DRIFT, f"the model's {result.disagreement.stage}"
    if cause and cause.is_fault and (origin.fault or origin.is_swept):
        return KNOWN_FAULT, str(cause)
    return AS_EXPECTED, ""


def _expected(toolchain: Toolchain, result: Result, recorded: Mapping[str, Known]) -> Known | None:
    """The record, if there is one.

    Without one, a local build or a newer release is expected to do what the model says. A release
    that the model describes has no expectation then, since a difference would be the model's fault.
    """
    if recorded:
        # A crash takes the names of a file's functions with it.
        return recorded.get(result.function) or max(recorded.values(), key=lambda k: k.severity)
    if result.model and not (is_fetched(toolchain) and toolchain.release <= NEWEST_RELEASE):
        return Known(result.model.outcome, result.model.stack)
    return None
