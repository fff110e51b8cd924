"""What an instruction computes, apart from where it stands."""

from bpfmodel.machine.code import REGISTER, SYMBOL, Instruction, Operand
from bpfmodel.machine.function import FRAME_POINTER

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
