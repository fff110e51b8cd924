"""Reads the comma lists that options and API arguments share."""

from collections.abc import Iterable, Sequence

from bpfspill.system.errors import InputError

Choices = str | Iterable[str] | None


def choose(given: Choices, allowed: Sequence[str], what: str) -> list[str]:
    """The distinct items in their order; none for None."""
    if given is None:
        return []
    joined = given if isinstance(given, str) else ",".join(given)
    items = [item.strip().lower() for item in joined.split(",")]
    for item in items:
        if item not in allowed:
            raise InputError(f"{item!r} is not {what}; choose from {', '.join(allowed)}")
    return list(dict.fromkeys(items))
