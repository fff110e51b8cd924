"""Predicts PeepholeOptimizer, which for BPF only touches copies.

A copy of a copy comes to read the earlier value. Otherwise, a second copy of a value in one block
gives way to the first.
"""

from bpfmodel.behaviours import (
    REMEMBERS_COPIES_BY_HALF,
    SHORTENS_COPY_CHAINS,
    SHORTENS_HALF_COPY_CHAINS,
)
from bpfmodel.machine.code import Instruction, Operand, Register
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY, INSERT_SUBREG, PHI


def simplify_copies(function: MachineFunction) -> None:
    shortens = function.profile.has(SHORTENS_COPY_CHAINS)
    through_halves = function.profile.has(SHORTENS_HALF_COPY_CHAINS)
    by_half = function.profile.has(REMEMBERS_COPIES_BY_HALF)
    for block in function.blocks:
        # By twice the source's number, plus one for its low half.
        first_copies: dict[int, Instruction] = {}
        for instruction in block.instructions():
            if instruction.opcode is INSERT_SUBREG and shortens:
                _read_earlier_value(instruction.operands[2], through_halves)
            if instruction.opcode is not COPY:
                continue
            result, source = instruction.operands[0].register, instruction.operands[1]
            if not result.is_virtual or not source.register.is_virtual:
                continue
            if shortens and _read_earlier_value(source, through_halves):
                continue
            key = 2 * source.register.number + (by_half and source.low_half)
            first = first_copies.setdefault(key, instruction)
            if first is not instruction and _is_like(first, result, source):
                result.replace_with(first.operands[0].register)
                instruction.erase()


def _is_like(copy: Instruction, result: Register, source: Operand) -> bool:
    earlier_result, earlier_source = copy.operands[:2]
    return (
        earlier_result.register.wide == result.wide and earlier_source.low_half == source.low_half
    )


def _read_earlier_value(source: Operand, through_halves: bool) -> bool:
    writer = source.register.definition()
    if writer is None:
        return False
    if writer.opcode is COPY or (writer.opcode is PHI and len(writer.operands) == 3):
        if source.low_half and not through_halves:
            return False
        earlier = writer.operands[1]
        low_half = source.low_half or earlier.low_half
    elif writer.opcode is INSERT_SUBREG and source.low_half:
        earlier = writer.operands[2]
        low_half = earlier.low_half
    else:
        return False
    was_wide = source.register.wide and not source.low_half
    if not earlier.register.is_virtual or was_wide != (earlier.register.wide and not low_half):
        return False
    source.set_register(earlier.register)
    source.low_half = low_half
    return True
