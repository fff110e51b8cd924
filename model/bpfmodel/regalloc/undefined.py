"""Predicts ProcessImplicitDefs: a value that nothing defines needs no register.

Its readers are flagged `undef`, and a copy or a phi of nothing else is undefined in turn.
"""

from bpfmodel.machine.code import REGISTER, Instruction, Register, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import IMPLICIT_DEF, INSERT_SUBREG, PHI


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
    for block in function.blocks:
        pending = [each for each in block.instructions() if each.opcode is IMPLICIT_DEF]
        while pending:
            instruction = pending.pop()
            register = instruction.operands[0].register
            if not register.is_virtual:
                _flag_next_mention(instruction)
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


def _flag_next_mention(definition: Instruction) -> None:
    """The definition of a physical register stays if its block doesn't name the register again."""
    number = definition.operands[0].register.number
    instruction = definition.next
    while instruction is not None:
        mentions = [
            operand
            for operand in instruction.operands
            if operand.kind == REGISTER
            and not operand.register.is_virtual
            and operand.register.number == number
        ]
        if mentions:
            for operand in mentions:
                operand.is_undef = operand.is_undef or not operand.is_def
            definition.erase()
            return
        instruction = instruction.next
    while len(definition.operands) > 1:
        definition.remove_operand(len(definition.operands) - 1)
