"""Which virtual registers are live at the edges of each block, before there are intervals.

This answers what LLVM asks of LiveVariables. A phi reads its operand at the end of the block that
it comes from, so the operand isn't live into the phi's own block.
"""

from bpfmodel.machine.code import Block, Register
from bpfmodel.machine.flow import post_order
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI


class Liveness:
    """Sets are integers, with a bit for each register that some block gets from another."""

    def __init__(self, function: MachineFunction) -> None:
        self.registers: list[Register] = []
        self.bits: dict[Register, int] = {}
        self.entering: dict[Block, int] = dict.fromkeys(function.blocks, 0)
        # What the phis of each block's successors read from it.
        self.for_phis: dict[Block, list[Register]] = {}
        if len(function.blocks) == 1 and not function.blocks[0].successors:
            return
        for block in function.blocks:
            self._note_phis(block)
        written = {block: self._read_before_written(block) for block in function.blocks}
        kept = {block: ~self._set_of(registers) for block, registers in written.items()}
        order = post_order(function)
        unsettled = True
        while unsettled:
            unsettled = False
            for block in order:
                entering = self.entering[block] | self.leaving(block) & kept[block]
                if entering != self.entering[block]:
                    self.entering[block], unsettled = entering, True

    def leaving(self, block: Block) -> int:
        """Without what only the successors' phis read."""
        live = 0
        for successor in block.successors:
            live |= self.entering[successor]
        return live

    def holds(self, live: int, register: Register) -> bool:
        return register in self.bits and live & (1 << self.bits[register]) != 0

    def add_split(self, middle: Block) -> None:
        """For a block that has just been put on an edge."""
        self.entering[middle] = self.leaving(middle)
        self._note_phis(middle.successors[0])
        self._read_before_written(middle)

    def passed_on(self, block: Block) -> list[Register]:
        """All that is live at its end, for phis too."""
        registers = list(self.for_phis.get(block, []))
        live = self.leaving(block)
        while live:
            bit = live.bit_length() - 1
            registers.append(self.registers[bit])
            live ^= 1 << bit
        return registers

    def _note_phis(self, block: Block) -> None:
        for phi in block.phis():
            for position in range(2, len(phi.operands), 2):
                value, source = phi.operands[position - 1], phi.operands[position].target
                if source is not None and value.reads():
                    self.for_phis.setdefault(source, []).append(value.register)

    def _read_before_written(self, block: Block) -> set[Register]:
        """Makes those registers live into the block, and returns all that it writes."""
        written: set[Register] = set()
        needed: list[Register] = []
        for instruction in block.instructions():
            if instruction.opcode is not PHI:
                for operand in instruction.operands:
                    if operand.reads() and operand.register not in written:
                        needed.append(operand.register)
            for operand in instruction.operands:
                if operand.is_def:
                    written.add(operand.register)
        needed += [register for register in self.for_phis.get(block, []) if register not in written]
        for register in needed:
            if register.is_virtual:
                if register not in self.bits:
                    self.bits[register] = len(self.registers)
                    self.registers.append(register)
                self.entering[block] |= 1 << self.bits[register]
        return written

    def _set_of(self, registers: set[Register]) -> int:
        live = 0
        for register in registers:
            if register in self.bits:
                live |= 1 << self.bits[register]
        return live
