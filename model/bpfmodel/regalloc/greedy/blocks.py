"""What the allocator asks about a block: how often it runs, and how late code can be added."""

from typing import Final

from bpfmodel.behaviours import WEIGHTS_DIVIDE_IN_DOUBLE
from bpfmodel.machine.code import CERTAIN, Block, Instruction
from bpfmodel.machine.frequency import Frequencies
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.loops import Loops
from bpfmodel.machine.opcodes import INLINEASM_BR
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.ranges import Interval

_SPLITTER: Final = float((1 << 29) + 1)


def single(number: float) -> float:
    """Rounds to single precision, which LLVM's weights have, by Veltkamp's splitting."""
    scaled = number * _SPLITTER
    return scaled - (scaled - number)


def percent(frequency: int, share: int) -> int:
    """As a BlockFrequency is scaled by a BranchProbability."""
    return frequency * ((share * CERTAIN + 50) // 100) // CERTAIN


class BlockFacts:
    """Its lists go by block number."""

    def __init__(self, function: MachineFunction) -> None:
        frequencies, loops = function.analysis(Frequencies), function.analysis(Loops)
        self.frequency = frequencies.of_block
        self.entry = entry = frequencies.entry
        # The frequency relative to the entry's, as splitting works it out and as weights do.
        reciprocal = single(1.0 / single(float(entry)))
        self.runs = [single(single(float(count)) * reciprocal) for count in self.frequency]
        self.weight = self.runs
        if function.profile.has(WEIGHTS_DIVIDE_IN_DOUBLE):
            self.weight = [single(float(count) / float(entry)) for count in self.frequency]
        self.leaves_loop = [False] * function.block_count
        self.position = [0] * function.block_count
        self._ends: list[Point] = [function.blocks[0].end] * function.block_count
        self._jumps: dict[Block, Instruction] = {}
        for position, block in enumerate(function.blocks):
            loop, terminator = loops.loop_of(block), block.first_terminator()
            self.leaves_loop[block.number] = loop is not None and loop.is_exiting(block)
            self.position[block.number] = position
            self._ends[block.number] = block.end if terminator is None else terminator.point
            if any(successor.is_asm_target for successor in block.successors):
                self._find_jump(block)

    def _find_jump(self, block: Block) -> None:
        for instruction in block.instructions():
            if (
                instruction.opcode is INLINEASM_BR
                and instruction.point.n < self._ends[block.number].n
            ):
                self._jumps[block] = instruction

    def last_insert_point(self, interval: Interval, block: Block) -> Point:
        """Predicts InsertPointAnalysis: the first terminator, or else the end of the block.

        It is an `asm goto` if the interval's value is made before that and needed where it jumps.
        """
        jump = self._jumps.get(block) if self._jumps else None
        if jump is not None:
            targets = [successor for successor in block.successors if successor.is_asm_target]
            value = interval.value_before(block.end)
            is_earlier = value is not None and not jump.point.n <= value.point.n < block.end.n
            if is_earlier and any(interval.live_at(target.start) for target in targets):
                return jump.point
        return self._ends[block.number]
