"""Predicts DeadMachineInstructionElim: what has no effect, and no reader but itself, is erased."""

from bpfmodel.behaviours import DEAD_CODE_TO_THE_END
from bpfmodel.machine.code import Instruction
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI


def remove_dead_code(function: MachineFunction) -> None:
    follows_up = function.profile.has(DEAD_CODE_TO_THE_END)
    pending = [instruction for block in function.blocks for instruction in block.instructions()]
    while pending:
        instruction = pending.pop()
        if _is_dead(instruction) and not instruction.is_erased():
            instruction.erase()
            for operand in instruction.operands:
                if follows_up and operand.register.is_virtual:
                    pending += [written.instruction for written in operand.register.defs]


def _is_dead(instruction: Instruction) -> bool:
    for operand in instruction.operands:
        if operand.is_def:
            # Selection writes a physical register only for the instruction that reads it.
            if not operand.register.is_virtual:
                return False
            for use in operand.register.uses:
                if use.instruction is not instruction:
                    return False
    if instruction.opcode.is_inline_asm:
        return False
    return instruction.opcode is PHI or instruction.is_safe_to_move(False)
