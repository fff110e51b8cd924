"""Rematerialisation: computing a cheap value again where it is needed, instead of keeping it."""

from bpfmodel.behaviours import REMATERIALISE_WITH_OPERANDS
from bpfmodel.machine.code import Instruction, Register
from bpfmodel.machine.points import Point
from bpfmodel.profile import Profile
from bpfmodel.regalloc.intervals import Intervals


def is_rematerialisable(instruction: Instruction, profile: Profile) -> bool:
    """Predicts isReMaterializable: its opcode allows it, and it depends on little or nothing."""
    opcode = instruction.opcode
    if not opcode.is_rematerialisable or opcode.has_side_effects:
        return False
    for operand in instruction.operands:
        if operand.is_def:
            if operand.reads():
                return False
        elif operand.is_use():
            return operand.register.is_virtual and profile.has(REMATERIALISE_WITH_OPERANDS)
    return True


def operands_available(intervals: Intervals, instruction: Instruction, at: Point) -> bool:
    """Predicts allUsesAvailableAt: what it reads still holds the same value at another point."""
    own = instruction.point
    for operand in instruction.operands:
        if operand.reads() and operand.register.is_virtual:
            interval = intervals.of(operand.register)
            value = interval.value_at_number(own.n + 1)
            there = interval.value_at_number(max(at.n, at.base.n + 1))
            if value is not None and (at.base is own or there is not value):
                return False
    return True


def can_rematerialise(intervals: Intervals, instruction: Instruction, at: Point) -> bool:
    profile = intervals.function.profile
    return is_rematerialisable(instruction, profile) and operands_available(
        intervals, instruction, at
    )


def rematerialised(instruction: Instruction, result: Register) -> Instruction:
    """A twin that writes another register and is in no block yet."""
    twin = instruction.clone()
    twin.operands[0].register = result
    twin.operands[0].is_dead = False
    return twin
