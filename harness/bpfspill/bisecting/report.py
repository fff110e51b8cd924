"""A bisection as JSON and as text."""

from collections.abc import Iterator

from bpfspill.bisecting.api import Bisection
from bpfspill.bisecting.flips import Flip
from bpfspill.core.triage.badness import UNTESTABLE, Badness, Judgement, outcome, summary, worst
from bpfspill.core.triage.trials import Trial
from bpfspill.report.document import Heading, Listing, Paragraph, Part, Table
from bpfspill.report.records import result_record

_STAGE_NAMES = {"ir": "IR"}


def bisection_data(found: Bisection) -> dict[str, object]:
    boundary = found.boundary
    return {
        "input": found.input,
        "last_good": found.last_good,
        "first_bad": found.first_bad,
        "bad_means": str(found.badness),
        "cause": boundary and boundary.cause,
        "stage": boundary and boundary.difference and boundary.difference.stage,
        "problem": found.problem,
        "flips": [_flip_record(found.badness, flip) for flip in found.flips],
        "tested": [trial_record(trial, found.badness.judge(trial)) for trial in found.trials],
        "notes": found.notes,
    }


def trial_record(trial: Trial, judgement: Judgement) -> dict[str, object]:
    return {
        "toolchain": trial.name,
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "results": [result_record(result) for result in trial.results],
    }


def _flip_record(badness: Badness, flip: Flip) -> dict[str, object]:
    return {
        "before": _side_record(badness, flip.before),
        "after": _side_record(badness, flip.after),
        "untested": flip.untested,
        "cause": flip.cause,
        "difference": flip.difference and flip.difference._asdict(),
        "uncompared": flip.uncompared,
    }


def _side_record(badness: Badness, trial: Trial) -> dict[str, object]:
    return {
        "toolchain": trial.name,
        "cpu": trial.results[0].cpu,
        "verdict": badness.judge(trial).verdict,
        "outcome": outcome(worst(badness.counted(trial) or trial.results)),
    }


def bisection_parts(found: Bisection) -> Iterator[Part]:
    lines = [f"input: {found.input}", f"bad means: {found.badness}"]
    if found.boundary:
        lines += [f"last good: {found.last_good}", f"first bad: {found.first_bad}"]
    yield Paragraph("\n".join(lines))
    if found.problem:
        yield Paragraph(f"The ends aren't good and bad: {found.problem}.")
    for flip in found.flips:
        yield from _flip_parts(found.badness, flip)
    yield Heading("Tested, in this order")
    rows = [
        (
            trial.name,
            trial.results[0].cpu if trial.results else None,
            *found.badness.judge(trial)[:2],
        )
        for trial in found.trials
    ]
    yield Table(("toolchain", "cpu", "verdict", "why"), rows)
    if skipped := [row[0] for row in rows if row[2] == UNTESTABLE]:
        yield Paragraph(f"Couldn't be tested: {', '.join(skipped)}.")
    yield from map(Paragraph, found.notes)


def _flip_parts(badness: Badness, flip: Flip) -> Iterator[Part]:
    yield Heading(f"{flip.before.name} to {flip.after.name}")
    sides = flip.before, flip.after
    lines = [f"{side.name}: {summary(badness.counted(side) or side.results)}" for side in sides]
    if flip.untested:
        lines.append(f"It may have come with {', '.join(flip.untested)}, which couldn't be tested.")
    lines.append(_cause(flip))
    if not (difference := flip.difference):
        failure = flip.uncompared and f"The stages couldn't be compared: {flip.uncompared}"
        yield Paragraph("\n".join([*lines, failure or "No stage's output differs."]))
        return
    place = f", in {difference.function}" if difference.function else ""
    stage = _STAGE_NAMES.get(difference.stage, difference.stage)
    yield Paragraph("\n".join([*lines, f"The first stage that differs is {stage}{place}:"]))
    yield Listing(f"  before: {difference.before}\n  after:  {difference.after}")


def _cause(flip: Flip) -> str:
    old, new = flip.before.results[0].cpu, flip.after.results[0].cpu
    if flip.cause == "default":
        return (
            f"This is a change of default: the CPU went from {old} to {new}, and at {new} "
            f"{flip.before.name} does the same. Bisect with --cpu {new} to find the change of code."
        )
    if flip.cause == "both":
        return f"The default CPU went from {old} to {new}, and the code for {new} changed too."
    return "The compiler's code changed; the CPU isn't the cause."
