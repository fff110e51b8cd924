"""Predicts MachineSink's hasStoreBetween: whether a load may be moved down to where paths join."""

from typing import Final

from bpfmodel.behaviours import SINKS_LOADS_PAST_BRANCHES
from bpfmodel.machine.code import Block, Instruction
from bpfmodel.machine.dominators import PostDominators
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.loops import Cycles
from bpfmodel.ssa.aliasing import may_alias

# It gives up on more blocks than this, or on a longer block.
_BLOCK_LIMIT: Final = 20
_LENGTH_LIMIT: Final = 2000


class StoresBetween:
    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        # None where any memory may change.
        self.known: dict[tuple[Block, Block], list[Instruction] | None] = {}

    def may_change(self, load: Instruction, target: Block) -> bool:
        """The load's block dominates the target."""
        if not self.function.profile.has(SINKS_LOADS_PAST_BRANCHES):
            return True
        span = (load.block, target)
        if span not in self.known:
            self.known[span] = self._stores(load.block, target)
        stores = self.known[span]
        return stores is None or any(may_alias(self.function, store, load) for store in stores)

    def _stores(self, start: Block, end: Block) -> list[Instruction] | None:
        if not self.function.analysis(PostDominators).dominates(end, start):
            return None
        blocks = self._blocks(start, end)
        if len(blocks) > _BLOCK_LIMIT:
            return None
        stores = []
        for block in blocks:
            instructions = block.instructions()
            if len(instructions) > _LENGTH_LIMIT or any(_is_barrier(i) for i in instructions):
                return None
            stores += [instruction for instruction in instructions if instruction.may_store()]
        return stores

    def _blocks(self, start: Block, end: Block) -> list[Block]:
        """Those that follow the start and must lead to the end: in a cycle, earlier ones too."""
        post_tree = self.function.analysis(PostDominators)
        cycle = self.function.analysis(Cycles).loop_of(end)
        around = cycle.outermost().members if cycle is not None else set()
        found = [start, end]
        for block in found:
            if len(found) > _BLOCK_LIMIT + 2:
                break
            onward = block.successors if block is not end else []
            for other in onward + [b for b in block.predecessors if b in around]:
                if other not in found and post_tree.dominates(end, other):
                    found.append(other)
        return found[2:]


def _is_barrier(instruction: Instruction) -> bool:
    return instruction.opcode.is_call or instruction.is_ordered or instruction.has_side_effects()
