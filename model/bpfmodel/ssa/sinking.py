"""Predicts MachineSink: an instruction moves down out of a block that branches.

It goes to the least frequent successor, or child in the dominator tree, that dominates all of its
readers, and lands at the top. It stays if that block always runs anyway and reads it, unless the
move leaves a loop or, within one, costs no pressure. Rounds repeat until nothing moves.
"""

from typing import Final

from bpfmodel.behaviours import (
    SIDE_EFFECTS_STOP_SINKING,
    SINKS_BY_ALLOCATABLE,
    SINKS_BY_CYCLES,
    SINKS_ONLY_IN_REDUCIBLE_FLOW,
    SINKS_TO_SHORTEN_RANGES,
)
from bpfmodel.machine.branches import can_split_edge, split_edge
from bpfmodel.machine.code import Block, Instruction, Operand, Register
from bpfmodel.machine.dominators import Dominators, PostDominators
from bpfmodel.machine.flow import edge_probability, probability
from bpfmodel.machine.frequency import Frequencies
from bpfmodel.machine.function import FRAME_POINTER, PHYSICAL_COUNT, MachineFunction
from bpfmodel.machine.loops import Cycles, Loops, Nest
from bpfmodel.machine.opcodes import COPY, PHI
from bpfmodel.ssa.block_pressure import peak_pressure
from bpfmodel.ssa.expressions import can_move, is_pinned
from bpfmodel.ssa.stores import StoresBetween

# An edge that is taken no more often than this is split even for a cheap instruction.
_COLD_EDGE: Final = probability(40, 100)

_Edge = tuple[Block, Block]


def sink_instructions(function: MachineFunction) -> None:
    if all(len(block.successors) < 2 for block in function.blocks):
        return
    if function.profile.has(SINKS_ONLY_IN_REDUCIBLE_FLOW) and _is_irreducible(function):
        return
    sinker = _Sinker(function)
    while sinker.sweep():
        if sinker.edges_to_split:
            for source, target in sinker.edges_to_split:
                split_edge(function, source, target)
            function.forget_analyses()
            sinker = _Sinker(function)


def _is_irreducible(function: MachineFunction) -> bool:
    cycles = {function.analysis(Cycles).loop_of(block) for block in function.blocks}
    return any(cycle is not None and not cycle.is_reducible() for cycle in cycles)


class _Sinker:
    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.tree = function.analysis(Dominators)
        self.post_tree = function.analysis(PostDominators)
        self.by_cycles = function.profile.has(SINKS_BY_CYCLES)
        self.nest: Nest = function.analysis(Cycles) if self.by_cycles else function.analysis(Loops)
        self.stores = StoresBetween(function)
        # A phi reads each operand at the end of the block that it comes from.
        self.phi_sources: dict[Operand, Block | None] = {}
        for block in function.blocks:
            for phi in block.phis():
                for value, edge in zip(phi.operands[1::2], phi.operands[2::2], strict=True):
                    self.phi_sources[value] = edge.target
        self.destinations: dict[Block, list[Block]] = {}
        self.edges_wanted: set[_Edge] = set()
        self.edges_to_split: dict[_Edge, None] = {}
        # As it was when the work on the block at hand began.
        self.pressures: dict[Block, int] = {}

    def sweep(self) -> bool:
        changed = False
        heeds_effects = self.function.profile.has(SIDE_EFFECTS_STOP_SINKING)
        self.edges_wanted.clear()
        for block in self.function.blocks:
            if len(block.successors) < 2 or not self.tree.is_reachable(block):
                continue
            self.pressures.clear()
            past_store = False
            for instruction in reversed(block.instructions()):
                if _join_copy(instruction) or self._sink(instruction, past_store):
                    changed = True
                elif instruction.acts_as_store() or (
                    heeds_effects and instruction.has_side_effects()
                ):
                    past_store = True
        return changed or bool(self.edges_to_split)

    def _sink(self, instruction: Instruction, past_store: bool) -> bool:
        if not can_move(instruction, past_store, self.function.profile):
            return False
        block, results = instruction.block, _results(instruction)
        target = self._destination(block, results[0]) if results else None
        if target is None or target is block or target.is_asm_target:
            return False
        if not all(self._covers(target, block, result) for result in results[1:]):
            return False
        if not self._is_profitable(instruction, results[0], target):
            return False
        for_phis = self._only_feeds_edge(results[0], block, target)
        if for_phis or (len(target.predecessors) > 1 and not self._can_join(instruction, target)):
            self._ask_for_split(instruction, target, for_phis)
            return False
        target.splice(instruction, target.first_non_phi())
        return True

    def _destination(self, block: Block, result: Register) -> Block | None:
        for use in result.uses:
            if use.instruction.block is block and use.instruction.opcode is not PHI:
                return None
        if block not in self.destinations:
            below = [child for child in self.tree.children(block) if child not in block.successors]
            runs = self.function.analysis(Frequencies).of_block
            candidates = block.successors + below
            self.destinations[block] = sorted(candidates, key=lambda other: runs[other.number])
        for target in self.destinations[block]:
            if self._covers(target, block, result):
                return target
        return None

    def _covers(self, target: Block, block: Block, result: Register) -> bool:
        """Whether it would reach every reader from there, or from the edge that leads there."""
        for use in result.uses:
            source = self.phi_sources.get(use)
            if source is None and use.instruction.block is block:
                return False
            if not self.tree.dominates(target, source or use.instruction.block):
                return self._only_feeds_edge(result, block, target)
        return True

    def _only_feeds_edge(self, result: Register, source: Block, target: Block) -> bool:
        for use in result.uses:
            if use.instruction.block is not target or self.phi_sources.get(use) is not source:
                return False
        return bool(result.uses)

    def _is_profitable(self, instruction: Instruction, result: Register, target: Block) -> bool:
        block, nest = instruction.block, self.nest
        if not self.post_tree.dominates(target, block) or nest.depth(block) > nest.depth(target):
            return True
        users = [use.instruction for use in result.uses]
        if not any(user.block is target and user.opcode is not PHI for user in users):
            return True
        loop = nest.loop_of(block)
        if loop is None or not self.function.profile.has(SINKS_TO_SHORTEN_RANGES):
            return False
        # An input made within the loop now lives longer, unless a phi carries it all the way round.
        for operand in instruction.operands:
            writer = operand.register.definition() if operand.register.is_virtual else None
            if operand.is_def or writer is None or nest.loop_of(writer.block) is not loop:
                continue
            if (
                writer.opcode is not PHI
                or writer.block is not loop.header
                or not loop.is_reducible()
            ):
                return self._has_room(target)
        return True

    def _has_room(self, block: Block) -> bool:
        if block not in self.pressures:
            self.pressures[block] = peak_pressure(block)
        by_allocatable = self.function.profile.has(SINKS_BY_ALLOCATABLE)
        return self.pressures[block] + 1 < (FRAME_POINTER if by_allocatable else PHYSICAL_COUNT)

    def _can_join(self, instruction: Instruction, target: Block) -> bool:
        """Whether it may go to a block that has other ways in."""
        if not self.tree.dominates(instruction.block, target) or self._enters_loop(target):
            return False
        return instruction.is_safe_to_move(True) or not self.stores.may_change(instruction, target)

    def _enters_loop(self, block: Block) -> bool:
        loop = self.nest.loop_of(block)
        return loop is not None and (loop.header is block or not loop.is_reducible())

    def _ask_for_split(self, instruction: Instruction, target: Block, for_phis: bool) -> None:
        """The next round can then sink it onto the edge."""
        block = instruction.block
        if target not in block.successors or not can_split_edge(self.function, block, target):
            return
        is_wanted_again = (block, target) in self.edges_wanted
        self.edges_wanted.add((block, target))
        if not is_wanted_again and not _is_worth_an_edge(instruction, target):
            return
        if self.nest.loop_of(block) is self.nest.loop_of(target) and self._enters_loop(target):
            return
        others = [source for source in target.predecessors if source is not block]
        if for_phis or all(self.tree.dominates(target, source) for source in others):
            self.edges_to_split[block, target] = None


def _join_copy(copy: Instruction) -> bool:
    """A copy that is the only reader of a computed value goes, and the value takes its readers."""
    if copy.opcode is not COPY:
        return False
    result, source = copy.operands[0].register, copy.operands[1].register
    if not result.is_virtual or not source.is_virtual or result.wide != source.wide:
        return False
    writer = source.definition()
    if len(source.uses) != 1 or writer is None or writer.is_copy_like():
        return False
    result.replace_with(source)
    copy.erase()
    return True


def _results(instruction: Instruction) -> list[Register]:
    """Empty if a physical register holds it in place."""
    results = []
    for operand in instruction.operands:
        if operand.register.is_virtual:
            if operand.is_def:
                results.append(operand.register)
        elif is_pinned(operand):
            return []
    return results


def _is_worth_an_edge(instruction: Instruction, target: Block) -> bool:
    """It is costly, or the edge is cold, or the writer of one of its inputs could follow it."""
    block = instruction.block
    if not instruction.opcode.is_as_cheap_as_move or edge_probability(block, target) <= _COLD_EDGE:
        return True
    inputs = [o.register for o in instruction.operands if o.register.is_virtual and not o.is_def]
    return any(len(r.uses) == 1 and r.defs[0].instruction.block is block for r in inputs if r.defs)
