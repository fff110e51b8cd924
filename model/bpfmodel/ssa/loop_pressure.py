"""MachineLICM's estimate of how many values are live, as it walks down a loop's dominator tree.

A write adds one, and the last read of a value that the walk has met takes one away. The count
runs on from one block to the next in the walk. A block is judged by the highest count at the top
of itself, of its dominators in the loop, and of any block walked so far that dominates one outside.
"""

from bpfmodel.machine.branches import is_analysable
from bpfmodel.machine.code import Block, Instruction, Operand, Register
from bpfmodel.machine.function import PHYSICAL_COUNT
from bpfmodel.machine.opcodes import IMPLICIT_DEF, PHI


class LoopPressure:
    def __init__(self) -> None:
        self.current = 0
        self.seen: set[Register] = set()
        # Each is less `hoisted` as it was then. They are for every block walked, for the one at
        # hand, and for those that dominate a block outside the loop.
        self.peaks: dict[Block | None, int] = {}
        self.peak = 0
        self.exit_peak = 0
        self.hoisted = 0

    def start(self, preheader: Block) -> None:
        """Counts the preheader, after the blocks that lead only to it and the one before those."""
        chain = [preheader]
        while len(chain[-1].predecessors) == 1 and is_analysable(chain[-1]):
            chain.append(chain[-1].predecessors[0])
        for block in reversed(chain):
            for instruction in block.instructions():
                self.count(instruction, counts_live_ins=True)

    def count(self, instruction: Instruction, counts_live_ins: bool = False) -> None:
        change = 0
        for operand in _counted_operands(instruction):
            is_new = operand.register not in self.seen
            self.seen.add(operand.register)
            if operand.is_def:
                change += 1
            elif _is_last_read(operand):
                change -= 0 if is_new else 1
            elif is_new and counts_live_ins:
                change += 1
        self.current = max(0, self.current + change)

    def enter_block(self, block: Block, dominator: Block | None, leads_out: bool) -> None:
        self.peak = max(self.current - self.hoisted, self.peaks.get(dominator, 0), self.exit_peak)
        self.peaks[block] = self.peak
        if leads_out:
            self.exit_peak = self.peak

    def add_throughout(self, change: int) -> None:
        self.hoisted += change

    def would_be_high(self, change: int) -> bool:
        return self.peak + self.hoisted + change >= PHYSICAL_COUNT


def added_pressure(instruction: Instruction) -> int:
    """How many more values are live in a loop once the instruction has left it."""
    counted = _counted_operands(instruction)
    return sum([1 if o.is_def else -1 if _is_last_read(o) else 0 for o in counted])


def _counted_operands(instruction: Instruction) -> list[Operand]:
    """The virtual registers among the operands that its opcode always has."""
    opcode, operands = instruction.opcode, instruction.operands
    if opcode is IMPLICIT_DEF or opcode.is_inline_asm:
        return []
    fixed = operands[:1] if opcode is PHI else operands
    return [o for o in fixed if o.register.is_virtual and not o.is_early_clobber]


def _is_last_read(operand: Operand) -> bool:
    return operand.is_kill or len(operand.register.uses) == 1
