"""Predicts insertMissingCallerSavedSpills, which runs after the frame has been sized.

A bpf_fastcall helper leaves some of r0 to r5 alone, so the allocator keeps values there. The code
saves them around the call all the same, for kernels that don't inline the helper.
"""

from bpfmodel.frame.effects import Effect
from bpfmodel.machine.code import Block
from bpfmodel.machine.function import CALLER_SAVED, MachineFunction
from bpfmodel.regalloc.intervals import Intervals


def has_fast_calls(function: MachineFunction) -> bool:
    return any(mask != CALLER_SAVED for mask in function.analysis(Intervals).mask_clobbers)


def saves_around_calls(block: Block, effects: list[Effect]) -> list[int]:
    """How many registers are saved around each call of the block that needs it."""
    live = 0
    for successor in block.successors:
        for register in successor.live_ins:
            live |= 1 << register.number
    saves = []
    for effect in reversed(effects):
        live &= ~(effect.writes | effect.clobbers)
        if effect.instruction.opcode.is_call and live & CALLER_SAVED:
            saves.append((live & CALLER_SAVED).bit_count())
        live |= effect.reads
    return saves
