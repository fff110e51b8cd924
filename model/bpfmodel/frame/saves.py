"""Predicts insertMissingCallerSavedSpills, which runs after the frame has been sized.

A bpf_fastcall helper leaves some of r0 to r5 alone, so the allocator keeps values there. The code
saves them around the call all the same, for kernels that don't inline the helper.
"""

from bpfmodel.frame.effects import Code, listed_live_ins
from bpfmodel.machine.code import Block
from bpfmodel.machine.flow import post_order
from bpfmodel.machine.function import CALLER_SAVED, MachineFunction
from bpfmodel.regalloc.intervals import Intervals


def has_fast_calls(function: MachineFunction) -> bool:
    return any(mask != CALLER_SAVED for mask in function.analysis(Intervals).mask_clobbers)


def saves_around_calls(function: MachineFunction, code: Code) -> list[int]:
    """How many registers are saved around each call that needs it.

    What is live into a block is what the allocator listed, and what the passes since have added.
    """
    entering = {block: listed_live_ins(block) for block in function.blocks}
    order = post_order(function)
    while True:
        saves: list[int] = []
        before = dict(entering)
        for block in order:
            entering[block] |= _walk_back(block, code, entering, saves)
        if entering == before:
            return saves


def _walk_back(block: Block, code: Code, entering: dict[Block, int], saves: list[int]) -> int:
    live = 0
    for successor in block.successors:
        live |= entering[successor]
    for effect in reversed(code[block]):
        live &= ~(effect.writes | effect.clobbers)
        if effect.instruction.opcode.is_call and live & CALLER_SAVED:
            saves.append((live & CALLER_SAVED).bit_count())
        live |= effect.reads
    return live
