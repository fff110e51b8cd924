"""The passes from instruction selection to the final frame, for a function of one block."""

from bpfmodel.allocate.cleanup import clean_up
from bpfmodel.allocate.coalesce import coalesce
from bpfmodel.allocate.code import NO_SLOT, Code, Op
from bpfmodel.allocate.emit import fast_call_saves, length
from bpfmodel.allocate.frame import STACK_ALIGN, Allocation, Frame, round_up, spill_slot
from bpfmodel.allocate.greedy import assign_registers
from bpfmodel.allocate.load import load
from bpfmodel.allocate.locals import merge_locals
from bpfmodel.allocate.opcodes import CALL
from bpfmodel.allocate.relocations import fold_relocations
from bpfmodel.allocate.slots import SpillSlot, colour_slots
from bpfmodel.allocate.ssa import optimise
from bpfmodel.allocate.two_address import untie
from bpfmodel.mir import Function
from bpfmodel.profile import Profile


def final_code(function: Function, profile: Profile) -> tuple[list[Op], list[SpillSlot]]:
    """The allocated code, and its spill slots, which are numbered on from the locals."""
    code = Code(profile)
    ops = load(fold_relocations(function, profile), code)
    ops = optimise(ops, profile)
    ops = untie(ops)
    coalesce(code, ops)
    slots = assign_registers(code, ops, _first_spill_slot(function))
    return clean_up(code.ops(), profile), slots


def allocate_straight(function: Function, profile: Profile) -> Allocation:
    objects, homes = merge_locals(function)
    ops, slots = final_code(function, profile)
    first_slot = _first_spill_slot(function)
    accesses = [op for op in ops if op.slot != NO_SLOT]
    for op in accesses:
        if op.slot >= first_slot:
            slots[op.slot - first_slot].accesses += 1
    has_calls = any(op.traits & CALL for op in ops)
    frame = Frame(objects, [spill_slot(size, profile) for size in colour_slots(slots)], has_calls)

    depths = {number: frame.depths[home] for number, home in homes.items()}
    for number, slot in enumerate(slots, first_slot):
        depths[number] = frame.slot_depths[slot.colour]
    reach = deepest = max([0] + [depths[op.slot] - op.offset for op in accesses])
    saves = fast_call_saves(ops) if has_calls else []
    if saves:
        deepest = round_up(frame.bottom, STACK_ALIGN) + 8 * max(saves)
    instructions = length(ops, profile) + 2 * sum(saves)
    return Allocation(round_up(deepest, STACK_ALIGN), frame.size, frame.spill, instructions, reach)


def _first_spill_slot(function: Function) -> int:
    return max(function.locals, default=-1) + 1
