"""What an allocated instruction does to the physical registers, as bit masks.

wN counts as rN, since the two share their one register unit.
"""

from bpfmodel.machine.code import MASK, REGISTER, Block, Instruction


class Effect:
    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        reads = writes = clobbers = 0
        for operand in instruction.operands:
            if operand.kind == REGISTER:
                if operand.is_def:
                    writes |= 1 << operand.register.number
                elif not operand.is_undef:
                    reads |= 1 << operand.register.number
            elif operand.kind == MASK:
                clobbers = operand.value
        self.reads, self.writes, self.clobbers = reads, writes, clobbers
        self.is_needless = False


def effects_of(block: Block) -> list[Effect]:
    return [Effect(instruction) for instruction in block.instructions()]
