"""What can come of a compile, for the model and the real compiler alike."""

from collections.abc import Iterable
from typing import Final

# Gravest first.
OUTCOMES: Final = (
    "crash",
    "timeout",
    "rejected",
    "miscompile",
    "libcall",
    "over-limit",
    "spills",
    "ok",
)


def problems_of(
    faults: Iterable[str], stack: int | None, frame: int | None, spill: int | None, limit: int
) -> tuple[str, ...]:
    """Every outcome but "ok" that holds, gravest first."""
    found = set(faults)
    if max(stack or 0, frame or 0) >= limit:
        found.add("over-limit")
    if spill:
        found.add("spills")
    return tuple(outcome for outcome in OUTCOMES if outcome in found)


def gravest(problems: Iterable[str]) -> str:
    return min(problems, key=OUTCOMES.index, default="ok")


def is_graver(outcome: str, than: str) -> bool:
    return OUTCOMES.index(outcome) < OUTCOMES.index(than)
