"""Refuses machine IR that selection can't have made, on which the passes would go astray."""

from bpfmodel.machine.code import Block, Instruction, Register
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI
from bpfmodel.profile import OutsideModel


def require_ssa(function: MachineFunction) -> None:
    """Each virtual register must have one writer, which comes before each reader on every path."""
    for frame_object in function.objects.values():
        if frame_object.is_spill:
            raise OutsideModel("it has spill slots, so it is from after register allocation")
    if function.blocks[0].predecessors:
        raise OutsideModel("a branch leads back to its entry block")
    dominators = Dominators(function)
    written: set[Register] = set()
    for block in function.blocks:
        for instruction in block.instructions():
            for position, operand in enumerate(instruction.operands):
                register = operand.register
                if register.is_virtual and len(register.defs) != 1:
                    raise OutsideModel(f"it isn't in SSA form: {register} has no single writer")
                if register.is_virtual and operand.reads():
                    home, reader = (
                        register.defs[0].instruction.block,
                        _reader(instruction, position),
                    )
                    is_early = home is block and instruction.opcode is not PHI
                    if (is_early and register not in written) or (
                        dominators.is_reachable(reader) and not dominators.dominates(home, reader)
                    ):
                        raise OutsideModel(f"it reads {register} where that isn't written")
            written.update([operand.register for operand in instruction.operands if operand.is_def])


def _reader(instruction: Instruction, position: int) -> Block:
    """A phi reads at the end of the block that its next operand names."""
    if instruction.opcode is not PHI:
        return instruction.block
    operands = instruction.operands
    source = operands[position + 1].target if position + 1 < len(operands) else None
    if source is None:
        raise OutsideModel("it has a phi operand with no block")
    return source
