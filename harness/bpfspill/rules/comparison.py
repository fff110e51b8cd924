"""What every rule hands back."""

from typing import NamedTuple


class Comparison(NamedTuple):
    """One prediction beside what the compiler did."""

    rule: str
    position: str
    expected: object
    observed: object
