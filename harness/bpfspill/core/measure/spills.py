"""Tells why a function spills, from what fills its registers where the most values are live."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.figures import Figures
from bpfmodel.mir import Function, Operand, Reg
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.regalloc.pressure import pressure
from bpfspill.core.faults import Kind
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.reading import Subject
from bpfspill.core.inputs.samples import Sample

_LOADS = ("LDB", "LDH", "LDW", "LDD")
_STORES = ("STB", "STH", "STW", "STD")
_IMMEDIATES = ("MOV_ri", "LD_imm64")
# What the backend takes words apart and puts them together with.
_MOVES_BYTES = (
    *("COPY", "SUBREG_TO_REG", "INSERT_SUBREG", "MOV_32_64", "MOV_rr"),
    *("SRL_ri", "SLL_ri", "AND_ri", "OR_rr"),
)


class _Flow(NamedTuple):
    """Values go by their virtual register, and a load by the value that it defines."""

    # The loads whose bytes each value holds.
    origins: dict[int, frozenset[int]]
    # How many stores each load feeds, and the most loads that share one of those stores.
    fan_out: Counter[int]
    fan_in: Counter[int]
    # Where the first of those stores is.
    first_store: dict[int, int]
    constants: set[int]


def spill_cause(function: Function, subject: Subject, profile: Profile) -> Kind:
    may_overlap = _may_hold_memmove(subject)
    is_lone_operation = isinstance(subject, Case)
    if is_lone_operation and may_overlap and loads_come_first(Figures(()).with_schedule(function)):
        return Kind.MEMMOVE_SPILL
    flow = _follow(function)
    try:
        peak, live = _peak(function, profile)
    except OutsideModel:
        return Kind.LIVE_VALUES
    votes = Counter(_role(flow, value, peak, may_overlap) for value in live)
    if is_lone_operation:
        del votes[Kind.LIVE_VALUES]
    return min(votes, key=lambda kind: (-votes[kind], kind.label), default=Kind.LIVE_VALUES)


def loads_come_first(figures: Figures) -> bool:
    kinds = [kind for kind, _, _ in figures.accesses or ()]
    return "load" in kinds and kinds == sorted(kinds)


def _may_hold_memmove(subject: Subject) -> bool:
    if isinstance(subject, Entry):
        return b"memmove" in subject.read()
    if isinstance(subject, Sample):
        return False
    steps = [subject] if isinstance(subject, Case) else subject.steps
    return any(step.op == "memmove" for step in steps)


def _virtual(operands: Iterable[Operand]) -> list[int]:
    return [each.number for each in operands if isinstance(each, Reg) and each.bank == "%"]


def _follow(function: Function) -> _Flow:
    flow = _Flow({}, Counter(), Counter(), {}, set())
    for position, instr in enumerate(each for block in function.blocks for each in block.instrs):
        if instr.opcode.startswith(_STORES):
            loads = [o for value in _virtual(instr.uses[:1]) for o in flow.origins.get(value, ())]
            for load in loads:
                flow.fan_out[load] += 1
                flow.first_store.setdefault(load, position)
                flow.fan_in[load] = max(flow.fan_in[load], len(loads))
        for value in _virtual(instr.defs):
            if instr.opcode.startswith(_LOADS):
                flow.origins[value] = frozenset([value])
            elif instr.opcode.startswith(_IMMEDIATES) and isinstance(instr.uses[0], int):
                flow.constants.add(value)
            elif instr.opcode.startswith(_MOVES_BYTES):
                sources = _virtual(instr.uses)
                flow.origins[value] = frozenset(o for s in sources for o in flow.origins.get(s, ()))
    return flow


def _peak(function: Function, profile: Profile) -> tuple[int, list[int]]:
    """The first instruction at which the most values are live, and those values."""
    ranges = pressure(function, profile).ranges
    spans = [(value, *span) for value, found in ranges.items() for span in found]
    changes = [0] * (max((end for *_, end in spans), default=0) + 1)
    for _, start, end in spans:
        changes[start] += 1
        changes[end] -= 1
    live = list(accumulate(changes))
    peak = live.index(max(live))
    return peak, [value for value, start, end in spans if start <= peak < end]


def _role(flow: _Flow, value: int, peak: int, may_overlap: bool) -> Kind:
    if value in flow.constants:
        return Kind.CONSTANT_SPILL
    loads = flow.origins.get(value, ())
    fan_out = max((flow.fan_out[load] for load in loads), default=0)
    fan_in = max((flow.fan_in[load] for load in loads), default=0)
    if not fan_out:
        return Kind.LIVE_VALUES
    if fan_out == fan_in:
        return Kind.MEMMOVE_SPILL if may_overlap else Kind.COPY_SPILL
    if fan_out < fan_in:
        return Kind.GATHER_SPILL
    # A scattered word is partly stored already; a memmove stores nothing until all is loaded.
    is_begun = any(flow.first_store.get(load, peak) < peak for load in loads)
    return Kind.MEMMOVE_SPILL if may_overlap and not is_begun else Kind.SCATTER_SPILL
