"""What can be said of the frame without following the allocator through branches."""

from typing import NamedTuple

from bpfmodel.allocate.fewest import fewest_slots
from bpfmodel.allocate.flow import depth_first, expand_selects
from bpfmodel.allocate.frame import STACK_ALIGN, Allocation, Frame, round_up, spill_slot
from bpfmodel.allocate.locals import merge_locals
from bpfmodel.allocate.most import most_slots
from bpfmodel.allocate.opcodes import CALL, TRAITS
from bpfmodel.allocate.relocations import fold_relocations
from bpfmodel.mir import Function, Instr, Slot
from bpfmodel.profile import OutsideModel, Profile


class Bounds(NamedTuple):
    """Each is the least and the most bytes, both included."""

    frame: tuple[int, int]
    spill: tuple[int, int]


def bounds(function: Function, profile: Profile) -> Bounds:
    """Limits on the frame of any function, which hold whatever the allocator decides."""
    function = _prepared(function, profile)
    objects, _ = merge_locals(function)
    has_calls = bool(_calls(function))
    smallest = spill_slot(4 if "gpr32" in function.classes.values() else 8, profile)
    low = Frame(objects, [smallest] * fewest_slots(function), has_calls)
    high = Frame(objects, [spill_slot(8, profile)] * most_slots(function), has_calls)
    return Bounds((low.size, high.size), (low.spill, high.spill))


def allocate_without_spills(function: Function, profile: Profile) -> Allocation | None:
    """The frame, if pressure is too low for anything to spill. The code's length isn't known."""
    function = _prepared(function, profile)
    if most_slots(function):
        return None
    calls = _calls(function)
    if any(call.preserved for call in calls):
        raise OutsideModel("the saves around a bpf_fastcall depend on the registers chosen")
    objects, homes = merge_locals(function)
    frame = Frame(objects, [], bool(calls))
    deepest = 0
    for block in function.blocks:
        for instr in block.instrs:
            for place, operand in enumerate(instr.uses):
                if isinstance(operand, Slot) and not instr.opcode.startswith("LIFETIME"):
                    deepest = max(
                        deepest, frame.depths[homes[operand.number]] - _offset(instr, place)
                    )
    return Allocation(round_up(deepest, STACK_ALIGN), frame.size, 0, None, deepest)


def _prepared(function: Function, profile: Profile) -> Function:
    """The function as the first machine passes leave it."""
    function = function._replace(blocks=depth_first(function))
    operands = {use for block in function.blocks for instr in block.instrs for use in instr.uses}
    if any(isinstance(use, Slot) and use.number not in function.locals for use in operands):
        raise OutsideModel(f"{function.name} uses a frame object that it doesn't declare")
    return expand_selects(fold_relocations(function, profile))


def _calls(function: Function) -> list[Instr]:
    return [i for block in function.blocks for i in block.instrs if TRAITS.get(i.opcode) == CALL]


def _offset(instr: Instr, place: int) -> int:
    following = instr.uses[place + 1] if place + 1 < len(instr.uses) else 0
    return following if isinstance(following, int) else 0
