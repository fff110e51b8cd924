"""Predicts ProcessImplicitDefs: a value that nothing defines needs no register.

Its readers are flagged `undef`, and a copy or a phi of nothing else is undefined in turn.
"""

from typing import Final

from bpfmodel.behaviours import UNDEFINED_PHYSICAL_NEEDS_PROOF
from bpfmodel.machine.code import Instruction, Operand, Register, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import IMPLICIT_DEF, INSERT_SUBREG, PHI

_SEARCH_LIMIT: Final = 35


def define_for_early_clobbers(function: MachineFunction) -> None:
    """Predicts InitUndef: an undefined operand mustn't share a register with an early clobber."""
    readers = {
        operand.instruction
        for register in function.virtuals
        if _is_undefined(register)
        for operand in register.uses
        if any(other.is_early_clobber for other in operand.instruction.operands)
    }
    for block in function.blocks if readers else []:
        for reader in [each for each in block.instructions() if each in readers]:
            for operand in reader.operands:
                if operand.is_use() and operand.tied is None and _is_undefined(operand.register):
                    register = function.new_virtual(operand.register.wide)
                    block.insert(
                        Instruction(function.opcodes["INIT_UNDEF"], [write(register)]), reader
                    )
                    operand.set_register(register)
                    operand.is_undef = False


def _is_undefined(register: Register) -> bool:
    definition = register.definition() if register.is_virtual else None
    return definition is not None and definition.opcode is IMPLICIT_DEF


def flag_undefined(function: MachineFunction) -> None:
    finds_all = function.profile.has(UNDEFINED_PHYSICAL_NEEDS_PROOF)
    for block in function.blocks:
        pending = [each for each in block.instructions() if each.opcode is IMPLICIT_DEF]
        while pending:
            instruction = pending.pop()
            register = instruction.operands[0].register
            if not register.is_virtual:
                while len(instruction.operands) > 1:
                    instruction.remove_operand(len(instruction.operands) - 1)
                if (_flag_all_readers if finds_all else _flag_next_mention)(instruction):
                    instruction.erase()
                continue
            for operand in register.uses:
                operand.is_undef = True
                if _only_passes_on_undefined(operand.instruction):
                    operand.instruction.opcode = IMPLICIT_DEF
                    pending.append(operand.instruction)
            instruction.erase()


def _only_passes_on_undefined(instruction: Instruction) -> bool:
    if not (instruction.is_copy_like() or instruction.opcode in (INSERT_SUBREG, PHI)):
        return False
    return not any(operand.is_use() and operand.reads() for operand in instruction.operands)


def _flag_next_mention(definition: Instruction) -> bool:
    """For a physical register: whether its block names it again, so that the definition can go."""
    instruction = definition.next
    while instruction is not None:
        mentions = _mentions(instruction, definition.operands[0].register)
        for operand in mentions:
            operand.is_undef = operand.is_undef or not operand.is_def
        if mentions:
            return True
        instruction = instruction.next
    return False


def _flag_all_readers(definition: Instruction) -> bool:
    """Likewise, but it goes only if every reader up to the next write was found and flagged."""
    register, instruction = definition.operands[0].register, definition.next
    for _ in range(_SEARCH_LIMIT):
        if instruction is None:
            break
        mentions = _mentions(instruction, register)
        for operand in mentions:
            if operand.register is not register and operand.is_def == register.wide:
                return False
            operand.is_undef = operand.is_undef or not operand.is_def
        if any(operand.is_def for operand in mentions):
            return True
        instruction = instruction.next
    return instruction is None and not definition.block.successors


def _mentions(instruction: Instruction, physical: Register) -> list[Operand]:
    operands = instruction.operands
    return [
        o for o in operands if not o.register.is_virtual and o.register.number == physical.number
    ]
