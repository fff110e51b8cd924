"""The passes from instruction selection to the final frame, for a function of one block."""

from typing import NamedTuple

from bpfmodel.allocate.behaviours import WIDE_ALIGNED_SLOTS
from bpfmodel.allocate.cleanup import clean_up
from bpfmodel.allocate.coalesce import coalesce
from bpfmodel.allocate.code import NO_SLOT, Code, Op
from bpfmodel.allocate.emit import fast_call_saves, length
from bpfmodel.allocate.frame import STACK_ALIGN, lay_out, round_up
from bpfmodel.allocate.greedy import assign_registers
from bpfmodel.allocate.load import load
from bpfmodel.allocate.locals import merge_locals
from bpfmodel.allocate.opcodes import CALL
from bpfmodel.allocate.slots import SpillSlot, colour_slots
from bpfmodel.allocate.ssa import optimise
from bpfmodel.allocate.two_address import untie
from bpfmodel.mir import Function, Local
from bpfmodel.profile import Profile


class Allocation(NamedTuple):
    # The deepest offset that the code reaches below r10, rounded up to 8.
    stack: int
    # The compiler's own figure, and the part of it that spill slots take.
    frame: int
    spill: int
    # In 8-byte units. None for a function with branches.
    instructions: int | None


def final_code(function: Function, profile: Profile) -> tuple[list[Op], list[SpillSlot]]:
    """The allocated code, and its spill slots, which are numbered on from the locals."""
    code = Code(profile)
    ops = load(function, code)
    ops = optimise(function, code, ops)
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
    is_padded = profile.has(WIDE_ALIGNED_SLOTS)
    shared = [Local(size, STACK_ALIGN if is_padded else size) for size in colour_slots(slots)]
    has_calls = any(op.traits & CALL for op in ops)
    depths, frame = lay_out([*objects.values(), *shared], has_calls)

    object_depths = dict(zip(objects, depths, strict=False))
    depth_of = {number: object_depths[home] for number, home in homes.items()}
    for number, slot in enumerate(slots, first_slot):
        depth_of[number] = depths[len(objects) + slot.colour]
    deepest = max([0] + [depth_of[op.slot] - op.offset for op in accesses])
    saves = fast_call_saves(ops) if has_calls else []
    if saves:
        deepest = round_up(max(depths, default=0), STACK_ALIGN) + 8 * max(saves)
    return Allocation(
        stack=round_up(deepest, STACK_ALIGN),
        frame=frame,
        spill=sum([slot.align for slot in shared]),
        instructions=length(ops, profile) + 2 * sum(saves),
    )


def _first_spill_slot(function: Function) -> int:
    return max(function.locals, default=-1) + 1
