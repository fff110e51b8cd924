"""Asks the model where trouble is likely: at the edges of a behaviour, and under high pressure."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from bpfmodel.case import Case
from bpfmodel.profile import STACK_LIMIT, Profile
from bpfspill.core.compare.predictions import from_case

# Enough to fill the registers several times over, and quick to predict.
_PRESSURE_PROBE_BYTES = 64
# Work is counted in predicted instructions, not in time, so that a seed repeats its draws.
_BOUNDARY_INSTRUCTIONS = 5000


def at_boundary(case: Case, profile: Profile) -> list[Case]:
    """Two sizes, up to the case's own, either side of a change in the model's outcome.

    They are neighbours, unless the code is so long that the search would cost too much.
    """
    low, high = 1, case.size
    wanted, spent = _outcome(case, profile)
    if _outcome(case._replace(size=low), profile)[0] == wanted:
        return [case]
    while high - low > 1 and spent < _BOUNDARY_INSTRUCTIONS:
        middle = math.isqrt(low * high) if high > 4 * low else (low + high) // 2
        outcome, length = _outcome(case._replace(size=middle), profile)
        low, high = (low, middle) if outcome == wanted else (middle, high)
        spent += length
    return [case._replace(size=low), case._replace(size=high)]


def under_pressure(cases: Sequence[Case], profile: Profile, count: int) -> list[Case]:
    """Those whose operands make the model spill most, taking each kind of source in turn."""
    by_source: dict[tuple[str, str], list[Case]] = {}
    spills = {case: _spill(case._replace(size=_PRESSURE_PROBE_BYTES), profile) for case in cases}
    for case in sorted(filter(spills.get, cases), key=spills.__getitem__, reverse=True):
        by_source.setdefault((case.op, case.src.kind), []).append(case)
    chosen = [case for turn in zip_longest(*by_source.values()) for case in turn if case]
    return list(dict.fromkeys([*chosen, *cases]))[:count]


def _outcome(case: Case, profile: Profile) -> tuple[str | None, int]:
    """The model's outcome, and the length of its code."""
    figures = from_case(case, profile, STACK_LIMIT).figures
    return (figures.outcome, figures.instructions or 0) if figures else (None, 0)


def _spill(case: Case, profile: Profile) -> int:
    figures = from_case(case, profile, STACK_LIMIT).figures
    return (figures and figures.spill) or 0
