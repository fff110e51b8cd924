"""Tells why a function spills, from what fills its registers where the most values are live."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

SCATTER = "scatter spill"
GATHER = "gather spill"
MEMMOVE = "memmove spill"
COPY = "copy spill"
CONSTANT = "constant spill"
# Values that the program computes with, which no better schedule of a copy would free.
OWN_VALUES = "live values"

_REGISTER = re.compile(r"%(\d+)")
_LOAD = re.compile(r"LD[BHWD]")
_STORE = re.compile(r"ST[BHWD]")
_IMMEDIATE = re.compile(r"(MOV_ri\w*|LD_imm64) -?\d")
# What the backend takes words apart and puts them together with.
_MOVES_BYTES = re.compile(
    r"COPY|SUBREG_TO_REG|INSERT_SUBREG|MOV_32_64|MOV_rr|SRL_ri|SLL_ri|AND_ri|OR_rr"
)


class _Flow(NamedTuple):
    """Values go by their virtual register, and a load by the value that it defines."""

    # The loads whose bytes each value holds.
    origins: dict[str, frozenset[str]]
    # How many stores each load feeds, and the most loads that share one of those stores.
    fan_out: Counter[str]
    fan_in: Counter[str]
    # Where the first of those stores is.
    first_store: dict[str, int]
    constants: set[str]
    first: dict[str, int]
    last: dict[str, int]


def spill_mechanism(schedule: Sequence[str], may_overlap: bool, is_lone_operation: bool) -> str:
    """`schedule` is as in Figures. `may_overlap` is whether the source could hold a memmove."""
    flow = _follow(schedule)
    peak, live = _peak(flow, len(schedule))
    votes = Counter(_role(flow, value, peak, may_overlap) for value in live)
    if is_lone_operation:
        del votes[OWN_VALUES]
    return max(sorted(votes), key=votes.__getitem__, default=OWN_VALUES)


def _follow(schedule: Sequence[str]) -> _Flow:
    flow = _Flow({}, Counter(), Counter(), {}, set(), {}, {})
    for position, line in enumerate(schedule):
        assigned, _, operation = line.rpartition(" = ")
        uses = _REGISTER.findall(operation)
        flow.last.update(dict.fromkeys(uses, position))
        if _STORE.match(operation):
            stored = _REGISTER.findall(operation.partition(",")[0])
            loads = flow.origins.get(stored[0], ()) if stored else ()
            for load in loads:
                flow.fan_out[load] += 1
                flow.first_store.setdefault(load, position)
                flow.fan_in[load] = max(flow.fan_in[load], len(loads))
        for value in _REGISTER.findall(assigned):
            flow.first[value] = position
            if _LOAD.match(operation):
                flow.origins[value] = frozenset([value])
            elif _IMMEDIATE.match(operation):
                flow.constants.add(value)
            elif _MOVES_BYTES.match(operation):
                flow.origins[value] = frozenset(o for u in uses for o in flow.origins.get(u, ()))
    return flow


def _peak(flow: _Flow, length: int) -> tuple[int, list[str]]:
    spans = {value: (start, flow.last.get(value, start)) for value, start in flow.first.items()}
    changes = [0] * (length + 1)
    for start, end in spans.values():
        changes[start] += 1
        changes[max(start, end)] -= 1
    pressure = list(accumulate(changes))
    peak = pressure.index(max(pressure))
    return peak, [value for value, (start, end) in spans.items() if start <= peak < end]


def _role(flow: _Flow, value: str, peak: int, may_overlap: bool) -> str:
    if value in flow.constants:
        return CONSTANT
    loads = flow.origins.get(value, ())
    fan_out = max((flow.fan_out[load] for load in loads), default=0)
    fan_in = max((flow.fan_in[load] for load in loads), default=0)
    if not fan_out:
        return OWN_VALUES
    if fan_out == fan_in:
        return MEMMOVE if may_overlap else COPY
    if fan_out < fan_in:
        return GATHER
    # A scattered word is partly stored already; a memmove stores nothing until all is loaded.
    is_begun = any(flow.first_store.get(load, peak) < peak for load in loads)
    return MEMMOVE if may_overlap and not is_begun else SCATTER
