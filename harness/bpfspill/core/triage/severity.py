"""The one order of "worse": by outcome, and then by bytes."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from bpfmodel.figures import Figures
from bpfmodel.outcome import DEATHS, OUTCOMES, Outcome, is_more_severe


class Trend(StrEnum):
    """The most pressing comes first."""

    WORSE = "worse"
    NOT_MEASURED = "not measured"
    STILL_FAILS = "still fails"
    APPEARS = "appears"
    VANISHES = "vanishes"
    BETTER = "better"
    NOT_IN_RUN = "not in this run"
    SAME = "same"


class State(NamedTuple):
    """What is compared of a function."""

    outcome: str
    stack: int | None
    frame: int | None = None
    # The depth of its deepest call chain, if it makes calls.
    chain: int | None = None

    @classmethod
    def of(cls, figures: Figures, chain: int | None = None) -> "State":
        return cls(figures.outcome, figures.stack, figures.frame, chain)

    @property
    def used(self) -> int:
        return max(self.stack or 0, self.frame or 0)

    @property
    def peak(self) -> int:
        return max(self.used, self.chain or 0)

    @property
    def severity(self) -> tuple[int, int]:
        """Greater for a state that is worse."""
        return -OUTCOMES.index(self.outcome), self.peak

    @property
    def fails(self) -> bool:
        return is_more_severe(self.outcome, Outcome.SPILLS)

    @property
    def is_broken(self) -> bool:
        """Then its bytes aren't those of a working function."""
        return is_more_severe(self.outcome, Outcome.OVER_LIMIT)

    def __str__(self) -> str:
        if self.stack is None:
            return self.outcome
        frame = f", frame {self.frame}" if self.frame not in (None, self.stack) else ""
        chain = f", chain {self.chain}" if self.chain is not None else ""
        outcome = f" ({self.outcome})" if self.fails else ""
        return f"{self.stack}{frame}{chain}{outcome}"


def trend(before: State | None, after: State | None, tolerance: int = 0) -> Trend:
    """The change as an author sees it, to whom it is the same whether bytes hold spills or locals.

    Broken code is never better, however few its bytes: the copy may have become a call.
    """
    if before is None or after is None:
        return Trend.SAME if before is after else Trend.APPEARS if after else Trend.VANISHES
    if before.is_broken and after.is_broken:
        return Trend.STILL_FAILS
    if before.outcome != after.outcome and {before.outcome, after.outcome} != set(OUTCOMES[-2:]):
        return Trend.WORSE if after.severity > before.severity else Trend.BETTER
    growths = after.used - before.used, after.peak - before.peak
    if max(growths) > tolerance:
        return Trend.WORSE
    return Trend.BETTER if min(growths) < 0 else Trend.SAME


def reported_trend(before: State | None, after: State | None, tolerance: int = 0) -> Trend:
    """As `trend`, but a function that still doesn't build or load isn't called better."""
    change = trend(before, after, tolerance)
    return Trend.STILL_FAILS if change == Trend.BETTER and after and after.fails else change


def paired(
    old: Mapping[str, State], new: Mapping[str, State]
) -> Iterator[tuple[str, State | None, State | None]]:
    """Each function of two compiles, with its state in both."""
    old_death, new_death = death_among(old), death_among(new)
    for name in function_names([new, old]):
        yield name, old_death or old.get(name), new_death or new.get(name)


def function_names(compiles: Iterable[Mapping[str, State]]) -> list[str]:
    """The nameless record of a failed compile counts only if there is nothing else."""
    names = dict.fromkeys(name for states in compiles for name in states)
    return [name for name in names if name] or list(names)


def death_among(states: Mapping[str, State]) -> State | None:
    """A crash or a timeout takes every function of the file with it."""
    return next((State(s.outcome, None) for s in states.values() if s.outcome in DEATHS), None)
