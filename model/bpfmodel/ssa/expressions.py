"""What an instruction computes, apart from where it stands."""

from bpfmodel.behaviours import MOVES_INLINE_ASSEMBLY
from bpfmodel.machine.code import REGISTER, SYMBOL, Instruction, Operand
from bpfmodel.machine.function import FRAME_POINTER
from bpfmodel.profile import Profile

Expression = tuple[object, ...]


def expression(instruction: Instruction) -> Expression:
    """Its opcode and operands, apart from the virtual registers that it writes."""
    parts: list[object] = [instruction.opcode]
    for operand in instruction.operands:
        if operand.kind == REGISTER:
            if not operand.is_def or not operand.register.is_virtual:
                parts.append(operand.register)
                if operand.low_half:
                    parts.append(None)
        elif operand.kind == SYMBOL:
            parts.append(operand.symbol)
        else:
            parts.append(8 * operand.value + operand.kind)
    return tuple(parts)


def is_pinned(operand: Operand) -> bool:
    """Whether it is a physical register that keeps its instruction from moving."""
    if operand.kind != REGISTER or operand.register.is_virtual or operand.is_dead:
        return False
    return operand.is_def or operand.register.number != FRAME_POINTER


def can_move(instruction: Instruction, past_store: bool, profile: Profile) -> bool:
    if instruction.opcode.is_inline_asm and not profile.has(MOVES_INLINE_ASSEMBLY):
        return False
    return instruction.is_safe_to_move(past_store)
