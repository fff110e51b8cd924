"""Predicts the early MachineLICM: work whose inputs a loop doesn't change moves to its preheader.

A move is free if it frees as many registers as it takes, or if the value is a constant that can be
made again. Costly work moves when that is free or pressure is low. Anything else moves only if no
phi would have to copy it, and then either for free, or as a load of a constant or a copy that would
have been run anyway.
"""

from typing import Final

from bpfmodel.behaviours import (
    HOISTS_COPIES,
    HOISTS_FROM_INNER_LOOPS,
    HOISTS_PLAIN_LOADS,
    SIDE_EFFECTS_HOLD_LOADS,
    WEIGHS_HOISTED_COPIES,
)
from bpfmodel.machine.branches import can_split_edge, split_edge
from bpfmodel.machine.code import REGISTER, Block, Instruction, Register
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.loops import Loop, Loops
from bpfmodel.machine.opcodes import COPY, IMPLICIT_DEF, PHI
from bpfmodel.ssa.expressions import Expression, can_move, expression, is_pinned
from bpfmodel.ssa.loop_pressure import LoopPressure, added_pressure

# Nothing is hoisted from below a block with this many successors.
_LARGE_SWITCH: Final = 25


def hoist_invariants(function: MachineFunction) -> None:
    if not any(block.successors for block in function.blocks):
        return
    headers = [loop.header for loop in function.analysis(Loops).top_level]
    while headers:
        loop = function.analysis(Loops).loop_of(headers.pop())
        assert loop is not None
        source = loop.predecessor()
        if source is None:
            if not function.profile.has(HOISTS_FROM_INNER_LOOPS):
                headers += [inner.header for inner in loop.children]
        elif loop.preheader() is not None:
            _Hoister(function, loop).run(source)
        elif can_split_edge(function, source, loop.header):
            split_edge(function, source, loop.header)
            function.forget_analyses()
            headers.append(loop.header)


class _Facts:
    """What is asked of a loop for one instruction after another."""

    def __init__(self, loop: Loop, counts_side_effects: bool) -> None:
        self.loop = loop
        self.preheader = loop.preheader()
        self.exits = set(loop.exits())
        self.exiting = [block for block in loop.blocks if loop.is_exiting(block)]
        self.may_write = any(
            instruction.acts_as_store() or (counts_side_effects and instruction.has_side_effects())
            for block in loop.blocks
            for instruction in block.instructions()
        )


class _Hoister:
    """Works on one outermost loop and those within it."""

    def __init__(self, function: MachineFunction, loop: Loop) -> None:
        self.profile = function.profile
        self.tree = function.analysis(Dominators)
        self.loops = function.analysis(Loops)
        self.loop = loop
        self.facts: dict[Loop, _Facts] = {}
        self.pressure = LoopPressure()
        # What has been hoisted, and what was already in the first preheader to receive anything.
        self.available: dict[Expression, list[Instruction]] = {}
        # Whether the block at hand runs on every trip. The first loop asked about answers for all.
        self.always_runs: bool | None = None

    def run(self, preheader: Block) -> None:
        self.pressure.start(preheader)
        pending = [self.loop.header]
        while pending:
            block = pending.pop()
            children = self.tree.children(block) if len(block.successors) < _LARGE_SWITCH else []
            inside = [child for child in children if self.loop.contains(child)]
            self.pressure.enter_block(block, self.tree.parent(block), len(inside) < len(children))
            self._visit(block)
            pending += inside[::-1]

    def _visit(self, block: Block) -> None:
        tries_inner = self.profile.has(HOISTS_FROM_INNER_LOOPS)
        nest = [self.loop]
        inner = self.loops.loop_of(block)
        while tries_inner and inner is not None and inner is not self.loop:
            nest.insert(1, inner)
            inner = inner.parent
        for loop in nest:
            if loop not in self.facts:
                self.facts[loop] = _Facts(loop, self.profile.has(SIDE_EFFECTS_HOLD_LOADS))
        self.always_runs = None
        for instruction in block.instructions():
            for loop in nest:
                facts = self.facts[loop]
                if facts.preheader is None or not self._can_leave(instruction, facts):
                    continue
                if self._pays(instruction, facts):
                    self._hoist(instruction, facts.preheader)
                    break
            if instruction.block is block or (tries_inner and not instruction.is_erased()):
                self.pressure.count(instruction)

    def _can_leave(self, instruction: Instruction, facts: _Facts) -> bool:
        past_store = facts.may_write or not self.profile.has(HOISTS_PLAIN_LOADS)
        may_fault = instruction.may_load() and " from constant-pool" not in instruction.access
        return (
            can_move(instruction, past_store, self.profile)
            and (not may_fault or self._always_runs(instruction.block, facts))
            and _is_invariant(instruction, facts.loop, None)
        )

    def _pays(self, instruction: Instruction, facts: _Facts) -> bool:
        cost = added_pressure(instruction)
        is_free = cost <= 0 or _is_constant(instruction)
        is_tight = self.pressure.would_be_high(cost)
        is_costly = not instruction.opcode.is_as_cheap_as_move and not instruction.is_copy_like()
        if instruction.opcode is IMPLICIT_DEF or (is_costly and (is_free or not is_tight)):
            return True
        if _feeds_phi(instruction, facts):
            return False
        return is_free or self._is_worth_a_register(instruction, facts, is_tight)

    def _is_worth_a_register(self, instruction: Instruction, facts: _Facts, is_tight: bool) -> bool:
        is_needed = self._always_runs(instruction.block, facts) or bool(self._twin(instruction))
        if instruction.opcode is COPY and self.profile.has(HOISTS_COPIES):
            must_follow = is_tight and self.profile.has(WEIGHS_HOISTED_COPIES)
            return is_needed and _helps_reader(instruction, facts.loop, must_follow)
        return is_needed and instruction.is_invariant

    def _always_runs(self, block: Block, facts: _Facts) -> bool:
        if self.always_runs is None:
            self.always_runs = all(self.tree.dominates(block, other) for other in facts.exiting)
        return self.always_runs

    def _twin(self, instruction: Instruction) -> Instruction | None:
        if instruction.opcode is IMPLICIT_DEF or (
            instruction.may_load() and not instruction.is_invariant
        ):
            return None
        for twin in self.available.get(expression(instruction), []):
            if self.tree.dominates(twin.block, instruction.block):
                return twin
        return None

    def _hoist(self, instruction: Instruction, preheader: Block) -> None:
        if not self.available:
            for resident in preheader.instructions():
                self.available.setdefault(expression(resident), []).append(resident)
        twin = self._twin(instruction)
        if twin is None:
            preheader.splice(instruction, preheader.first_terminator())
            instruction.location = ""
            self.pressure.add_throughout(added_pressure(instruction))
            self.available.setdefault(expression(instruction), []).append(instruction)
        for operand, kept in zip(instruction.operands, (twin or instruction).operands, strict=True):
            if operand.is_def and operand.register.is_virtual:
                if twin is not None:
                    operand.register.replace_with(kept.register)
                kept.register.clear_kills()
        if twin is not None:
            instruction.erase()


def _is_invariant(instruction: Instruction, loop: Loop, ignored: Register | None) -> bool:
    for operand in instruction.operands:
        if is_pinned(operand):
            return False
        register = operand.register
        is_input = register.is_virtual and not operand.is_def and register is not ignored
        if is_input and any(loop.contains(written.instruction.block) for written in register.defs):
            return False
    return True


def _is_constant(instruction: Instruction) -> bool:
    """Whether the allocator can make it again anywhere."""
    return instruction.opcode.is_rematerialisable and instruction.operands[1].kind != REGISTER


def _feeds_phi(instruction: Instruction, facts: _Facts) -> bool:
    """Whether a phi of the loop or of an exit reads it, directly or through copies in the loop."""
    writers = [instruction]
    for writer in writers:
        for result in writer.operands:
            for use in result.register.uses if result.is_def and result.register.is_virtual else []:
                user = use.instruction
                is_inside = facts.loop.contains(user.block)
                if user.opcode is PHI and (is_inside or user.block in facts.exits):
                    return True
                if user.opcode is COPY and is_inside:
                    writers.append(user)
    return False


def _helps_reader(copy: Instruction, loop: Loop, must_follow: bool) -> bool:
    result = copy.operands[0].register
    return any(
        loop.contains(use.instruction.block)
        and (not must_follow or _is_invariant(use.instruction, loop, result))
        for use in result.uses
    )
