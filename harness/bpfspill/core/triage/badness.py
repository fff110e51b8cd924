"""What "bad" means, and whether a trial is."""

from collections.abc import Sequence
from typing import NamedTuple

from bpfmodel.outcome import DEATHS, OUTCOMES, Outcome
from bpfspill.core.compare.results import Result
from bpfspill.core.measure.setup import function_names
from bpfspill.core.triage.severity import State
from bpfspill.core.triage.trials import Trial
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError

GOOD, BAD, UNTESTABLE = "good", "bad", "untestable"
_WITHOUT_CODE = (*DEATHS, Outcome.REJECTED)


class Judgement(NamedTuple):
    verdict: str
    reason: str
    # The functions that make it bad.
    functions: tuple[str, ...] = ()


class Badness(NamedTuple):
    """A function is bad if all that is given here holds; with nothing given, if it isn't ok."""

    # Any one of them, be it the most severe or not.
    outcomes: tuple[str, ...] = ()
    # The most severe is none of these.
    allowed: tuple[str, ...] = ()
    stack_above: int | None = None
    disagreement: bool = False
    # Only these count, if any is named.
    functions: tuple[str, ...] = ()
    # Outcomes that would hide the answer, but are how the good end behaves.
    excused: tuple[str, ...] = ()

    @property
    def is_named(self) -> bool:
        return bool(
            self.outcomes or self.allowed or self.stack_above is not None or self.disagreement
        )

    def __str__(self) -> str:
        conditions = [
            " or ".join(self.outcomes),
            f"any outcome but {' or '.join(self.allowed)}" if self.allowed else "",
            "" if self.stack_above is None else f"a stack above {self.stack_above} bytes",
            "a disagreement with the model" if self.disagreement else "",
        ]
        meaning = ", with ".join(filter(None, conditions)) or "any outcome but ok"
        return meaning + (f" in {', '.join(self.functions)}" if self.functions else "")

    def counted(self, trial: Trial) -> list[Result]:
        """A death takes every function with it."""
        return [
            result
            for result in trial.results
            if not self.functions or result.function in self.functions or outcome(result) in DEATHS
        ]

    def judge(self, trial: Trial) -> Judgement:
        if trial.failure:
            return Judgement(UNTESTABLE, str(trial.failure))
        results = self.counted(trial)
        if not results:
            return Judgement(UNTESTABLE, f"it emits no function {' or '.join(self.functions)}")
        if bad := [result for result in results if self._holds(result)]:
            return Judgement(BAD, summary(bad), tuple(result.function for result in bad))
        if outcome(worst(results)) in self.excused:
            return Judgement(GOOD, summary(results))
        if hidden := [result for result in results if outcome(result) in _WITHOUT_CODE]:
            return Judgement(UNTESTABLE, f"{summary(hidden)} hides the answer")
        if self.disagreement and all(result.agrees is None for result in results):
            return Judgement(UNTESTABLE, "it lies outside the model")
        return Judgement(GOOD, summary(results))

    def _holds(self, result: Result) -> bool:
        assert result.real
        if not self.is_named:
            return bool(result.real.problems)
        return (
            (not self.outcomes or bool({*result.real.problems, outcome(result)} & {*self.outcomes}))
            and outcome(result) not in self.allowed
            and (self.stack_above is None or depth(result) > self.stack_above)
            and (not self.disagreement or result.agrees is False)
        )


def named_badness(
    outcomes: Choices,
    allowed: Choices,
    functions: str | Sequence[str] | None,
    stack_above: int | None,
    disagreement: bool,
) -> Badness:
    if stack_above is not None and stack_above < 0:
        raise InputError(f"the stack threshold {stack_above} is negative")
    chosen, required = (tuple(choose(each, OUTCOMES, "an outcome")) for each in (outcomes, allowed))
    return Badness(chosen, required, stack_above, disagreement, function_names(functions))


def settled(named: Badness, good: Trial | None, bad: Trial) -> Badness:
    """What the user named, or else the fault that only the bad end shows."""
    fault = None if named.is_named else new_fault(named, good, bad)
    if fault and good and fault.counted(good):
        return fault._replace(excused=(outcome(worst(fault.counted(good))),))
    return fault or named


def new_fault(within: Badness, good: Trial | None, bad: Trial) -> Badness | None:
    """The most severe problem that a function has at the bad end and not at the good one."""

    def problems(trial: Trial | None) -> set[tuple[str, str]]:
        results = within.counted(trial) if trial else []
        return {(p, r.function) for r in results if r.real for p in r.real.problems}

    old = problems(good)
    new = problems(bad) - old
    # Lesser problems don't count in a function whose most severe one the good end has too.
    known = {r.function for r in bad.results if (outcome(r), r.function) in old}
    for problem in OUTCOMES:
        functions = sorted(name for p, name in new if p == problem and name not in known)
        if functions and (problem in DEATHS or len(bad.results) == 1):
            return within._replace(outcomes=(problem,))
        if functions:
            return within._replace(outcomes=(problem,), functions=tuple(functions))
    return None


def outcome(result: Result) -> str:
    assert result.real
    return result.real.outcome


def depth(result: Result) -> int:
    assert result.real
    return State.of(result.real).used


def worst(results: Sequence[Result]) -> Result:
    return max(results, key=lambda result: (result.real and State.of(result.real).severity) or ())


def summary(results: Sequence[Result]) -> str:
    """The worst of them, in a few words."""
    result = worst(results)
    if outcome(result) in _WITHOUT_CODE:
        return outcome(result) + "".join(f" ({note})" for note in result.fault_notes[:1])
    place = "" if result.is_case else f" in {result.function}"
    disagreement = f"; {result.disagreement}" if result.disagreement else ""
    return f"{outcome(result)}{place}, stack {depth(result)}{disagreement}"
