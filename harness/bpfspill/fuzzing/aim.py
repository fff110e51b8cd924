"""Asks the model where trouble is likely: at the edges of a behaviour, and under high pressure."""

from collections.abc import Sequence
from itertools import zip_longest

from bpfmodel.case import Case
from bpfmodel.profile import STACK_LIMIT, Profile
from bpfspill.checking.cases import prediction_of

# Enough to fill the registers several times over, and quick to predict.
_PRESSURE_PROBE_BYTES = 96


def at_boundary(case: Case, profile: Profile) -> list[Case]:
    """Two neighbouring sizes, up to the case's own, that the model treats differently."""
    low, high = 1, case.size
    wanted = _behaviour(case, profile)
    if _behaviour(case._replace(size=low), profile) == wanted:
        return [case]
    while high - low > 1:
        middle = (low + high) // 2
        if _behaviour(case._replace(size=middle), profile) == wanted:
            high = middle
        else:
            low = middle
    return [case._replace(size=low), case._replace(size=high)]


def under_pressure(cases: Sequence[Case], profile: Profile, count: int) -> list[Case]:
    """Those whose operands make the model spill most, taking each kind of source in turn."""
    by_source: dict[tuple[str, str], list[Case]] = {}
    spills = {case: _spill(case._replace(size=_PRESSURE_PROBE_BYTES), profile) for case in cases}
    for case in sorted(filter(spills.get, cases), key=spills.__getitem__, reverse=True):
        by_source.setdefault((case.op, case.src.kind), []).append(case)
    chosen = [case for turn in zip_longest(*by_source.values()) for case in turn if case]
    return list(dict.fromkeys([*chosen, *cases]))[:count]


def _behaviour(case: Case, profile: Profile) -> str | None:
    model = prediction_of(case, profile, STACK_LIMIT)
    return None if isinstance(model, str) else model.figures.outcome


def _spill(case: Case, profile: Profile) -> int:
    model = prediction_of(case, profile, STACK_LIMIT)
    return 0 if isinstance(model, str) else model.figures.spill or 0
