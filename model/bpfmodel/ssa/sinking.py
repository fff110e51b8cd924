"""Predicts MachineSink: an instruction moves down out of a block that branches.

It goes to the least frequent successor, or child in the dominator tree, that dominates every place
where its result is needed, and lands at the top. It stays if that block always runs anyway and
reads it, unless the move leaves a loop or, within one, costs no pressure.

A result that only one edge's phis read belongs on that edge, as does one that can't enter a block
with other ways in. The edge is split once two instructions want it, or one that is worth it. Rounds
repeat until nothing moves.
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


class _Demand:
    """Where a result is needed, given that only phis read it in its own block."""

    def __init__(
        self, result: Register, home: Block, phi_sources: dict[Operand, Block | None]
    ) -> None:
        # The blocks where something other than a phi reads it, and the edges on which phis do.
        self.readers: set[Block] = set()
        edges: set[_Edge] = set()
        for use in result.uses:
            source = phi_sources.get(use)
            if source is None:
                self.readers.add(use.instruction.block)
            else:
                edges.add((source, use.instruction.block))
        self.places = self.readers | {source for source, _ in edges}
        # The far end of the edge from its own block, if that is all that needs it.
        self.edge_to: Block | None = None
        if len(edges) == 1 and not self.readers and home in self.places:
            _, self.edge_to = edges.pop()

    def is_met_from(self, target: Block, tree: Dominators) -> bool:
        return target is self.edge_to or all(tree.dominates(target, at) for at in self.places)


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
        if not results or any(_is_read_in(block, result) for result in results):
            return False
        demands = [_Demand(result, block, self.phi_sources) for result in results]
        target = self._destination(block, demands)
        if target is None:
            return False
        if self._saves_nothing(block, target, demands[0]) and not self._eases(instruction, target):
            return False
        for_phis = target is demands[0].edge_to
        if not for_phis and (len(target.predecessors) < 2 or self._can_join(instruction, target)):
            target.splice(instruction, target.first_non_phi())
            return True
        # The next round can sink it onto the edge.
        edge = block, target
        is_seconded = edge in self.edges_wanted
        self.edges_wanted.add(edge)
        if self._may_split(block, target, for_phis) and (
            is_seconded or _is_worth_an_edge(instruction, target)
        ):
            self.edges_to_split[edge] = None
        return False

    def _destination(self, block: Block, demands: list[_Demand]) -> Block | None:
        """The first result chooses, and the others can only refuse."""
        if block not in self.destinations:
            below = [child for child in self.tree.children(block) if child not in block.successors]
            runs = self.function.analysis(Frequencies).of_block
            candidates = block.successors + below
            self.destinations[block] = sorted(candidates, key=lambda other: runs[other.number])
        for target in self.destinations[block]:
            if demands[0].is_met_from(target, self.tree):
                suits = all(demand.is_met_from(target, self.tree) for demand in demands[1:])
                return (
                    target if suits and target is not block and not target.is_asm_target else None
                )
        return None

    def _saves_nothing(self, block: Block, target: Block, demand: _Demand) -> bool:
        """Whether the instruction would run as often there, and could go no further."""
        return (
            target in demand.readers
            and self.nest.depth(target) >= self.nest.depth(block)
            and self.post_tree.dominates(target, block)
        )

    def _eases(self, instruction: Instruction, target: Block) -> bool:
        """In a loop a shorter result is a gain, if there is room for the inputs that get longer.

        Those from outside the loop are live throughout it already, as are its header's phis.
        """
        nest = self.nest
        loop = nest.loop_of(instruction.block)
        if loop is None or not self.function.profile.has(SINKS_TO_SHORTEN_RANGES):
            return False
        writers = [register.definition() for register in _inputs(instruction)]
        inner = {each for each in writers if each is not None and nest.loop_of(each.block) is loop}
        if loop.is_reducible():
            inner.difference_update(loop.header.phis())
        return not inner or self._has_room(target)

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

    def _may_split(self, block: Block, target: Block, for_phis: bool) -> bool:
        """A new block must come before every reader, and never goes on a loop's way back."""
        ways_in = [way for way in target.predecessors if not self.tree.dominates(target, way)]
        goes_round = self.nest.loop_of(block) is self.nest.loop_of(target)
        return (
            target in block.successors
            and (for_phis or all(way is block for way in ways_in))
            and not (goes_round and self._enters_loop(target))
            and can_split_edge(self.function, block, target)
        )


def _is_read_in(block: Block, result: Register) -> bool:
    for use in result.uses:
        if use.instruction.block is block and use.instruction.opcode is not PHI:
            return True
    return False


def _inputs(instruction: Instruction) -> list[Register]:
    return [o.register for o in instruction.operands if o.register.is_virtual and not o.is_def]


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
    inputs = _inputs(instruction)
    return any(len(r.uses) == 1 and r.defs[0].instruction.block is block for r in inputs if r.defs)
