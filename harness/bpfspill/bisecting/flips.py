"""Explains a boundary: whether a default or the code changed, and in which stage it shows."""

from collections.abc import Callable
from typing import NamedTuple

from bpfspill.bisecting.search import Boundary
from bpfspill.bisecting.stages import Difference, first_difference
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.measure.compiling import Impossible, compile_subject
from bpfspill.core.triage.trials import Trial, Trials
from bpfspill.system.errors import InputError


class Flip(NamedTuple):
    before: Trial
    after: Trial
    # Between the two, so the change may have come with any of them.
    untested: tuple[str, ...]
    # "code"; "default" if a new default CPU is all that it takes; "both" if it takes the two.
    cause: str
    # None if no stage differs, as when only the model's side does.
    difference: Difference | None
    # Why the stages couldn't be compared, if they couldn't.
    uncompared: str | None = None


def explain(
    boundary: Boundary, trials: Trials, state: Callable[[Trial], object], functions: list[str]
) -> Flip:
    sides = [trial.toolchain for trial in (boundary.before, boundary.after) if trial.toolchain]
    flip = Flip(*boundary, _cause(boundary, trials, state), None)
    subject = trials.subject if isinstance(trials.subject, Entry) else {"f": trials.subject}
    try:
        before, after = (compile_subject(side, trials.setup, subject) for side in sides)
        return flip._replace(difference=first_difference(before, after, functions))
    except (Impossible, InputError) as error:
        return flip._replace(uncompared=str(error))


def _cause(boundary: Boundary, trials: Trials, state: Callable[[Trial], object]) -> str:
    """Gives each side the other's CPU, and sees whether the behaviour follows the CPU."""

    def follows_cpu(trial: Trial, other: Trial) -> bool:
        swapped = trials.afresh(trials.setup._replace(cpu=other.results[0].cpu))
        return state(swapped[trial.spec]) == state(other)

    before, after = boundary.before, boundary.after
    if before.results[0].cpu == after.results[0].cpu:
        return "code"
    if follows_cpu(before, after):
        return "default"
    return "both" if follows_cpu(after, before) else "code"
