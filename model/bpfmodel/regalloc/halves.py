"""The one change that LiveVariables makes to the code, apart from its kill and dead flags.

Where wN is read after an instruction that wrote rN, as after a call, that instruction now says
that it writes wN too.
"""

from bpfmodel.machine.code import Instruction, Register, write
from bpfmodel.machine.function import MachineFunction


def declare_halves(function: MachineFunction) -> None:
    for half in function.narrow_registers:
        for operand in half.uses:
            writer = None if operand.is_undef else _last_writer(operand.instruction, half)
            if writer is not None and not any(
                o.is_def and o.register is half for o in writer.operands
            ):
                declared = write(half)
                declared.is_implicit = True
                writer.add_operand(declared)


def _last_writer(reader: Instruction, half: Register) -> Instruction | None:
    instruction = reader.previous
    while instruction is not None:
        for operand in instruction.operands:
            register = operand.register
            if operand.is_def and not register.is_virtual and register.number == half.number:
                return instruction
        instruction = instruction.previous
    return None
