"""Predicts RegPressureTracker on one block, without live intervals.

It walks upward, and knows only the values that the block names. One that is written but not read
below is taken to leave the block, so it adds one to the peak so far.
"""

from bpfmodel.machine.code import REGISTER, Block, Operand
from bpfmodel.machine.function import FRAME_POINTER


def peak_pressure(block: Block) -> int:
    live: set[int] = set()
    leaving: set[int] = set()
    peak = 0
    for instruction in reversed(block.instructions()):
        named = [operand for operand in instruction.operands if _is_counted(operand)]
        written = {_unit(operand) for operand in named if operand.is_def and not operand.is_dead}
        dead = {_unit(operand) for operand in named if operand.is_dead} - written
        peak = max(peak, len(live | dead))
        fresh = written - live - leaving
        peak += len(fresh)
        leaving |= fresh
        live -= written
        live.update([_unit(operand) for operand in named if operand.reads()])
        peak = max(peak, len(live))
    return peak


def _is_counted(operand: Operand) -> bool:
    register = operand.register
    return operand.kind == REGISTER and (register.is_virtual or register.number < FRAME_POINTER)


def _unit(operand: Operand) -> int:
    """Both widths of a physical register are one."""
    return operand.register.number if operand.register.is_virtual else -1 - operand.register.number
