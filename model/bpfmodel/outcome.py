"""What can come of a compile, for the model and the real compiler alike."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Final


class Outcome(StrEnum):
    """The most severe comes first."""

    CRASH = "crash"
    TIMEOUT = "timeout"
    REJECTED = "rejected"
    MISCOMPILE = "miscompile"
    LIBCALL = "libcall"
    UNLOADABLE = "unloadable"
    OVER_LIMIT = "over-limit"
    SPILLS = "spills"
    OK = "ok"


OUTCOMES: Final = tuple(Outcome)
# A compiler that ends so leaves no code for any function of the file.
DEATHS: Final = (Outcome.CRASH, Outcome.TIMEOUT)


def problems_of(outcomes: Iterable[str]) -> tuple[Outcome, ...]:
    """The distinct outcomes other than "ok", the most severe first."""
    found = set(outcomes)
    return tuple([outcome for outcome in OUTCOMES[:-1] if outcome in found])


def most_severe(outcomes: Iterable[str]) -> Outcome:
    problems = problems_of(outcomes)
    return problems[0] if problems else Outcome.OK


def is_more_severe(outcome: str, than: str) -> bool:
    return OUTCOMES.index(outcome) < OUTCOMES.index(than)


def is_over_limit(reach: int, stack: int, limit: int, compiler_limit: int = 0) -> bool:
    """Whether the compiler or the kernel refuses the stack.

    The compiler refuses a frame access at its limit, and the kernel any access beyond its own.
    `reach` is the distance below r10 of the lowest frame access, not rounded. `compiler_limit` is
    the value of -bpf-stack-size, if that is given.
    """
    return reach >= (compiler_limit or limit) or stack > limit
