"""Predicts PeepholeOptimizer, which for BPF only touches copies.

A copy of a copy comes to read the nearest earlier value of the right width. Otherwise, a second
copy of a value in one block gives way to the first.
"""

from bpfmodel.behaviours import REMEMBERS_COPIES_BY_HALF, SHORTENS_COPY_CHAINS, TRACKS_COPIED_HALVES
from bpfmodel.machine.code import Instruction, Operand, Register
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY, INSERT_SUBREG, PHI, SUBREG_TO_REG


def simplify_copies(function: MachineFunction) -> None:
    shortens = function.profile.has(SHORTENS_COPY_CHAINS)
    tracks_halves = function.profile.has(TRACKS_COPIED_HALVES)
    by_half = function.profile.has(REMEMBERS_COPIES_BY_HALF)
    for block in function.blocks:
        # By twice the source's number, plus one for its low half.
        first_copies: dict[int, Instruction] = {}
        for instruction in block.instructions():
            if instruction.opcode is INSERT_SUBREG and shortens:
                _read_earlier_value(instruction.operands[2], False, tracks_halves)
            if instruction.opcode is not COPY:
                continue
            result, source = instruction.operands[0].register, instruction.operands[1]
            if not result.is_virtual or not source.register.is_virtual:
                continue
            if shortens and _read_earlier_value(source, result.wide, tracks_halves):
                continue
            key = 2 * source.register.number + (by_half and source.low_half)
            first = first_copies.setdefault(key, instruction)
            if first is not instruction and _is_like(first, result, source):
                result.replace_with(first.operands[0].register)
                instruction.erase()


def _is_like(copy: Instruction, result: Register, source: Operand) -> bool:
    its_result, its_source = copy.operands[:2]
    return its_result.register.wide == result.wide and its_source.low_half == source.low_half


def _read_earlier_value(source: Operand, wide: bool, tracks_halves: bool) -> bool:
    register, low_half = source.register, source.low_half
    while (writer := register.definition()) is not None:
        if writer.opcode is COPY or (writer.opcode is PHI and len(writer.operands) == 3):
            earlier = writer.operands[1]
            # The low half of a low half comes out as the whole register.
            low_half = earlier.low_half != (low_half and tracks_halves and writer.opcode is COPY)
        elif writer.opcode is INSERT_SUBREG and low_half:
            earlier = writer.operands[2]
            low_half = earlier.low_half
        elif writer.opcode is SUBREG_TO_REG and low_half:
            # It is taken for the low half of its 32-bit input, which fits nothing.
            earlier = writer.operands[-2]
        else:
            return False
        register = earlier.register
        if not register.is_virtual or register is source.register:
            return False
        if (register.wide and not wide) if low_half else register.wide == wide:
            source.set_register(register)
            source.low_half = low_half
            return True
    return False
