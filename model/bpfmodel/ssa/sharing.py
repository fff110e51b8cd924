"""Predicts MachineCSE: an instruction gives way to an equal one that dominates it.

First, costly work that two blocks repeat, when one can follow the other, is also done in their
common dominator if that runs no more often, which makes both redundant.
On the way, operands come to read through copies.
"""

from typing import Final

from bpfmodel.machine.branches import can_hoist_into
from bpfmodel.machine.code import REGISTER, Block, Instruction, Register
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.frequency import Frequencies
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import IMPLICIT_DEF, PHI
from bpfmodel.ssa.expressions import Expression, expression

# isPotentiallyReachable says yes once it has seen this many IR blocks.
_REACH_LIMIT: Final = 32


def share_repeated_work(function: MachineFunction) -> None:
    tree = function.analysis(Dominators)
    # Its walk takes a block's children from last to first.
    order = tree.post_order[::-1]
    if len(order) > 2:
        _anticipate(function, order)
    # The latest comes last. Those whose blocks the walk has left are dropped when they are met.
    known: dict[Expression, list[Instruction]] = {}
    for block in order:
        for instruction in block.instructions():
            if not _is_candidate(instruction):
                continue
            equals = _equals(known, instruction, tree)
            if not equals and _read_through_copies(instruction):
                equals = _equals(known, instruction, tree)
            earlier = equals[-1].operands[0].register if equals else None
            if earlier is not None and _is_worth_sharing(instruction, earlier):
                instruction.operands[0].register.replace_with(earlier)
                instruction.erase()
            else:
                equals.append(instruction)


def _is_candidate(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    if opcode is IMPLICIT_DEF or opcode.is_inline_asm or instruction.is_copy_like():
        return False
    if not instruction.is_safe_to_move(True) or not instruction.operands:
        return False
    return instruction.operands[0].is_def and instruction.operands[0].register.is_virtual


def _equals(
    known: dict[Expression, list[Instruction]], instruction: Instruction, tree: Dominators
) -> list[Instruction]:
    equals = known.setdefault(expression(instruction), [])
    while equals and not tree.dominates(equals[-1].block, instruction.block):
        equals.pop()
    return equals


def _read_through_copies(instruction: Instruction) -> bool:
    """One step for each operand. A copy that loses its only reader goes."""
    changed = False
    for operand in instruction.operands:
        value = operand.register
        copy = value.definition() if value.is_virtual and not operand.is_def else None
        if copy is None or not copy.is_full_copy():
            continue
        source = copy.operands[1].register
        if source.is_virtual and source.wide == value.wide:
            operand.set_register(source)
            if not value.uses:
                source.inherit_variables(value)
                copy.erase()
            changed = True
    return changed


def _is_worth_sharing(instruction: Instruction, earlier: Register) -> bool:
    """The earlier value lives longer, unless it already reaches every reader of this one."""
    readers = [use.instruction for use in instruction.operands[0].register.uses]
    lives_longer = not all(_reads(reader, earlier) for reader in readers)
    return not lives_longer or not (
        _is_cheaper_than_its_distance(instruction, earlier)
        or _is_only_copied_constant(instruction)
        or _would_outlive_phi(earlier, instruction.block)
    )


def _is_cheaper_than_its_distance(instruction: Instruction, earlier: Register) -> bool:
    """Cheap work is only shared within a block, or across one edge."""
    home = earlier.defs[0].instruction.block
    is_near = instruction.block is home or instruction.block in home.successors
    return instruction.opcode.is_as_cheap_as_move and not is_near


def _would_outlive_phi(value: Register, block: Block) -> bool:
    """Whether a phi reads it, and nothing in this block does yet."""
    if any(use.instruction.block is block for use in reversed(value.uses)):
        return False
    return any(use.instruction.opcode is PHI for use in value.uses)


def _reads(instruction: Instruction, register: Register) -> bool:
    return any(o.register is register and not o.is_def for o in instruction.operands)


def _is_only_copied_constant(instruction: Instruction) -> bool:
    if any(operand.kind == REGISTER for operand in instruction.operands[1:]):
        return False
    return all(use.instruction.is_copy_like() for use in instruction.operands[0].register.uses)


def _anticipate(function: MachineFunction, order: list[Block]) -> None:
    tree = function.analysis(Dominators)
    homes: dict[Expression, Block] = {}
    for block in order:
        for instruction in block.instructions():
            opcode = instruction.opcode
            if opcode.is_as_cheap_as_move or opcode.may_load or not _is_candidate(instruction):
                continue
            work = expression(instruction)
            home = homes.setdefault(work, block)
            above = tree.common(home, block)
            if above is home or not _may_anticipate(function, above, home, block):
                continue
            result = instruction.operands[0].register
            fresh = function.new_virtual(result.wide)
            if not result.uses or not _is_only_copied_constant(instruction):
                twin = instruction.clone()
                twin.operands[0].register, twin.location = fresh, ""
                above.insert(twin, above.first_terminator())
                homes[work] = above


def _may_anticipate(function: MachineFunction, above: Block, first: Block, second: Block) -> bool:
    if not can_hoist_into(above):
        return False
    if not function.has_attribute("minsize"):
        runs = function.analysis(Frequencies).of_block
        if runs[above.number] > runs[first.number] + runs[second.number]:
            return False
    return _may_reach(function, first, second) or _may_reach(function, second, first)


def _may_reach(function: MachineFunction, start: Block, goal: Block) -> bool:
    """Asked of the IR blocks that they came from."""
    if function.ir is None or not start.origin or not goal.origin:
        return False
    found = [start.origin]
    for name in found:
        if name == goal.origin or len(found) >= _REACH_LIMIT:
            return True
        found += [
            to for to in dict.fromkeys(function.ir.successors.get(name, ())) if to not in found
        ]
    return False
