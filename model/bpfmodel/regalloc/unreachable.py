"""Predicts UnreachableMachineBlockElim. It removes phis of one value and renumbers blocks."""

from bpfmodel.machine.code import Block, Instruction, read, write
from bpfmodel.machine.flow import depth_first, remove_edge
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY


def remove_unreachable(function: MachineFunction) -> None:
    reachable = set(depth_first(function))
    for block in function.blocks:
        if block not in reachable:
            for successor in list(block.successors):
                remove_edge(block, successor)
            for instruction in block.instructions():
                instruction.erase()
    function.blocks = [block for block in function.blocks if block in reachable]
    for number, block in enumerate(function.blocks):
        block.number = number
        for phi in block.phis():
            _trim(phi, block)
    function.block_count = len(function.blocks)
    function.forget_analyses()


def _trim(phi: Instruction, block: Block) -> None:
    sources = set(block.predecessors)
    for position in range(len(phi.operands) - 2, 0, -2):
        if phi.operands[position + 1].target not in sources:
            phi.remove_operand(position + 1)
            phi.remove_operand(position)
    if len(phi.operands) != 3:
        return
    result, only = phi.operands[0].register, phi.operands[1]
    if result is only.register:
        return
    if only.low_half or only.is_undef or only.register.wide != result.wide:
        source = read(only.register, only.low_half)
        source.is_undef = only.is_undef
        block.insert(
            Instruction(COPY, [write(result), source], phi.location), block.first_non_phi()
        )
    else:
        result.replace_with(only.register)
    phi.erase()
