"""The fewest spill slots that a function with branches can get by with."""

from bpfmodel.allocate.liveness import (
    Step,
    live_at_ends,
    registers_in,
    steps_by_block,
    surviving_registers,
)
from bpfmodel.allocate.opcodes import REMATERIALISABLE
from bpfmodel.allocate.values import Values, is_copy
from bpfmodel.mir import Function


def fewest_slots(function: Function) -> int:
    """At each call, the values that must outlive it, less the registers that do.

    Only a value counts that no pass can make again or make later, and only up to a reader that no
    pass can move above the call. Nothing within a block is moved across a call.
    """
    steps = steps_by_block(function)
    values = Values(function, steps)
    held = {register for register in values.writers if _is_held(register, values)}
    useful = _useful_values(steps)
    for block in steps.values():
        for step in block:
            results = [register for register in step.writes if register >= 0]
            is_doubtful = is_copy(step) or any(r in values.rising for r in results)
            if (
                is_doubtful
                or step is block[-1]
                or (results and useful.isdisjoint(results) and not step.is_call())
            ):
                step.reads = []
            names = [values.names.get(register, register) for register in step.reads]
            step.reads = [name for name in names if name in held]
    ends = live_at_ends(function, steps)
    fewest = 0
    for number, block in steps.items():
        live = ends[number]
        for step in reversed(block):
            if step.is_call():
                fewest = max(fewest, len(live) - surviving_registers(step.instr))
            step.undo(live)
    return fewest


def _is_held(register: int, values: Values) -> bool:
    if register < 0 or register in values.rising or register in values.sinking:
        return False
    step = values.writers[register]
    if step.instr.opcode == "PHI":
        return _chooses(step, values)
    return step.traits < 0 or not step.traits & REMATERIALISABLE


def _chooses(phi: Step, values: Values) -> bool:
    """Whether the phi has two different sources, so that it can't be replaced by one."""
    sources = {values.names.get(register, register) for register in registers_in(phi.instr.uses)}
    writers = [values.writers.get(source) for source in sources]
    return len([step for step in writers if step and step.instr.opcode != "PHI"]) > 1


def _useful_values(steps: dict[int, list[Step]]) -> set[int]:
    """Those that something with an effect depends on. The rest are dead code."""
    sources: dict[int, list[int]] = {}
    pending: list[int] = []
    for block in steps.values():
        for step in block[:-1]:
            if step.instr.defs and step.writes and step.writes[0] >= 0:
                sources[step.writes[0]] = registers_in(step.instr.uses)
            else:
                pending += step.reads
    useful: set[int] = set()
    while pending:
        register = pending.pop()
        if register not in useful:
            useful.add(register)
            pending += sources.get(register, [])
    return useful
