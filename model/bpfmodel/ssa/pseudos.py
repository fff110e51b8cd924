"""Predicts FinalizeISel, which has the target expand its pseudo-instructions.

d = Select a, b, >, x, y      ->        JSGT_rr a, b, join
                                 empty:
                                 join:  d = PHI y, empty, x, this
"""

from typing import Final

from bpfmodel.behaviours import LONE_EXTENSION
from bpfmodel.machine.branches import rename_source
from bpfmodel.machine.code import (
    CERTAIN,
    REGISTER,
    Block,
    Instruction,
    Operand,
    Register,
    immediate,
    label,
    read,
    symbol,
    write,
)
from bpfmodel.machine.flow import add_edge, probability
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI
from bpfmodel.profile import OutsideModel

# By ISD::CondCode.
_BRANCHES: Final = {
    10: "JUGT",
    11: "JUGE",
    12: "JULT",
    13: "JULE",
    17: "JEQ",
    18: "JSGT",
    19: "JSGE",
    20: "JSLT",
    21: "JSLE",
    22: "JNE",
}


def expand_pseudos(function: MachineFunction) -> None:
    layout: list[Block] = []
    for block in function.blocks:
        layout.append(block)
        for instruction in block.instructions():
            if layout[-1] is not block:
                layout[-1].splice(instruction)
            name = instruction.opcode.name
            if name == "LDIMM64":
                _expand_address(function, instruction)
            elif name == "MEMCPY":
                scratch = write(function.new_virtual(True))
                scratch.is_dead = scratch.is_early_clobber = True
                instruction.add_operand(scratch)
            elif name.startswith("Select"):
                layout += _expand_select(function, instruction)
    function.blocks = layout


def _expand_address(function: MachineFunction, pseudo: Instruction) -> None:
    """A label's address is loaded from a jump table of its own."""
    result, address = pseudo.operands[0].register, pseudo.operands[1].symbol
    spare = function.new_virtual(True)
    if address.startswith("blockaddress("):
        table = symbol(f"%jump-table.{len(function.jump_tables)}")
        function.jump_tables.append([])
        _emit(function, pseudo, "LD_imm64", [write(spare), table])
        _emit(function, pseudo, "LDD", [write(result), read(spare), immediate(0)]).is_ordered = True
    else:
        _emit(function, pseudo, "LD_imm64", [write(result), symbol(address)])
    pseudo.erase()


def _emit(
    function: MachineFunction, at: Instruction, name: str, operands: list[Operand]
) -> Instruction:
    return at.block.insert(Instruction(function.opcodes[name], operands, at.location), at)


def _expand_select(function: MachineFunction, select: Instruction) -> list[Block]:
    if len(select.operands) != 6 or select.operands[3].value not in _BRANCHES:
        raise OutsideModel(f"{function.name} has a Select that selection wouldn't make")
    result, left, right, condition, if_true, if_false = select.operands
    this, empty, join = select.block, function.new_block(), function.new_block()
    empty.origin = join.origin = this.origin
    _hand_over_successors(this, join)
    add_edge(this, empty, CERTAIN // 2)
    add_edge(this, join, CERTAIN // 2)
    add_edge(empty, join, CERTAIN)

    name = _BRANCHES[condition.value]
    compared = [read(o.register) if o.kind == REGISTER else o.copy() for o in (left, right)]
    suffix = "_rr" if right.kind == REGISTER else "_ri"
    if not left.register.wide and function.profile.cpu in ("v3", "v4"):
        suffix += "_32"
    elif not left.register.wide:
        for operand in compared:
            if operand.kind == REGISTER:
                operand.register = _widened(function, select, operand.register, name[1] == "S")
    _emit(function, select, name + suffix, [*compared, label(join)])

    sources = [read(if_false.register), label(empty), read(if_true.register), label(this)]
    join.insert(Instruction(PHI, [write(result.register), *sources], select.location))
    select.erase()
    return [empty, join]


def _hand_over_successors(old: Block, new: Block) -> None:
    total = sum(old.probabilities)
    for successor, share in zip(old.successors, old.probabilities, strict=True):
        successor.predecessors.remove(old)
        scaled = probability(share, total) if total else probability(1, len(old.successors))
        add_edge(new, successor, scaled)
        rename_source(successor, old, new)
    old.successors, old.probabilities = [], []


def _widened(function: MachineFunction, at: Instruction, value: Register, signed: bool) -> Register:
    """With 32-bit registers but no 32-bit jumps, a compared value is extended first."""
    steps = ["MOV_32_64"]
    if signed or not function.profile.has(LONE_EXTENSION):
        steps += ["SLL_ri", "SRA_ri" if signed else "SRL_ri"]
    for name in steps:
        operands = [write(function.new_virtual(True)), read(value)]
        _emit(function, at, name, operands if name == steps[0] else [*operands, immediate(32)])
        value = operands[0].register
    return value
