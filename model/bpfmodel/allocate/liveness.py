"""Which registers are live where, in any function.

A virtual register goes by its number and physical register N by ~N, which is negative.
"""

from bpfmodel.allocate.flow import predecessors
from bpfmodel.allocate.opcodes import CALL, CALLER_SAVED, REGISTER_COUNT, TRAITS
from bpfmodel.mir import Function, Instr, Operand, Reg


class Step:
    """An instruction with the registers that it writes and reads."""

    __slots__ = ("instr", "reads", "traits", "writes")

    def __init__(self, instr: Instr) -> None:
        self.instr = instr
        # Negative for what has no place in a single block, such as a branch or a phi.
        self.traits = TRAITS.get(instr.opcode, -1)
        self.writes = registers_in(instr.defs)
        self.reads = [] if instr.opcode == "PHI" else registers_in(instr.uses)
        if instr.implicit_defs or instr.implicit_uses:
            self.writes += registers_in(instr.implicit_defs)
            self.reads += registers_in(instr.implicit_uses)

    def is_call(self) -> bool:
        return self.traits == CALL

    def undo(self, live: set[int]) -> None:
        """Turns the registers live after it into those live before it."""
        for register in self.writes:
            live.discard(register)
        for register in self.reads:
            live.add(register)


def registers_in(operands: tuple[Operand, ...]) -> list[int]:
    found = []
    for operand in operands:
        if isinstance(operand, Reg):
            if operand.bank == "%":
                found.append(operand.number)
            elif operand.number < REGISTER_COUNT:
                found.append(~operand.number)
    return found


def surviving_registers(call: Instr) -> int:
    """How many registers keep their values across the call."""
    return REGISTER_COUNT - CALLER_SAVED.bit_count() + len(call.preserved)


def steps_by_block(function: Function) -> dict[int, list[Step]]:
    """One step for each instruction. A last one reads what the block hands to later phis."""
    handed: dict[Operand, list[Operand]] = {}
    for block in function.blocks:
        for instr in block.instrs:
            if instr.opcode != "PHI":
                break
            for value, source in zip(instr.uses[::2], instr.uses[1::2], strict=False):
                handed.setdefault(source, []).append(value)
    steps = {}
    for block in function.blocks:
        leaving = Instr("leave", (), tuple(handed.get(f"%bb.{block.number}", [])))
        steps[block.number] = [Step(instr) for instr in [*block.instrs, leaving]]
    _forget_undefined([step for block in steps.values() for step in block])
    return steps


def _forget_undefined(steps: list[Step]) -> None:
    """An undefined value needs no register."""
    undefined = {r for s in steps if s.instr.opcode == "IMPLICIT_DEF" for r in s.writes if r >= 0}
    if undefined:
        for step in steps:
            step.writes = [register for register in step.writes if register not in undefined]
            step.reads = [register for register in step.reads if register not in undefined]


def live_at_ends(function: Function, steps: dict[int, list[Step]]) -> dict[int, set[int]]:
    """The virtual registers that each block passes on."""
    before = predecessors(function)
    written = {n: {reg for step in block for reg in step.writes} for n, block in steps.items()}
    live_out: dict[int, set[int]] = {number: set() for number in steps}
    pending = []
    for number, block in steps.items():
        live: set[int] = set()
        for step in reversed(block):
            step.undo(live)
        pending.append((number, {register for register in live if register >= 0}))
    while pending:
        number, needed = pending.pop()
        for source in before[number]:
            news = needed - live_out[source]
            if news:
                live_out[source] |= news
                pending.append((source, news - written[source]))
    return live_out
