"""Predicts RAGreedy::tryHintsRecoloring: an interval that missed its hint draws its partners to it.

Its register spreads along copies, depth first. It passes to each interval for which it is free and
which has no more copies, by frequency, with its old register than with this one.
"""

from bpfmodel.behaviours import MENDS_HALF_COPIES
from bpfmodel.machine.code import Operand
from bpfmodel.machine.opcodes import COPY
from bpfmodel.regalloc.greedy.registers import Physical
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.ranges import UNASSIGNED, Interval


class Copy:
    """A copy, as seen from one of its operands."""

    def __init__(self, state: State, operand: Operand, other: Operand) -> None:
        self.operand = operand
        self.frequency = state.blocks.frequency[operand.instruction.block.number]
        # The interval at the other end, if that is virtual, and the physical register there.
        self.partner = state.intervals.of(other.register) if other.register.is_virtual else None
        self.register = other.register.number if self.partner is None else self.partner.assigned
        # Whether that register is as wide as what is copied.
        self.is_same_width = not other.low_half


def copies_of(state: State, interval: Interval) -> list[Copy]:
    copies = []
    halves_count = state.profile.has(MENDS_HALF_COPIES)
    for operand in interval.reg.operands():
        instruction = operand.instruction
        if instruction.opcode is COPY and not operand.is_implicit:
            other = instruction.operands[1 if operand.is_def else 0]
            if other.register is not interval.reg and (halves_count or instruction.is_full_copy()):
                copies.append(Copy(state, operand, other))
    return copies


def recolour_from(state: State, root: Interval) -> None:
    if root.assigned == UNASSIGNED:
        return
    register = state.file.registers[root.assigned]
    pending, met = [root], {root}
    while pending:
        interval = pending.pop()
        copies = [
            copy
            for copy in copies_of(state, interval)
            if copy.partner is None or copy.partner.reg.wide == root.reg.wide
        ]
        if interval.assigned == register.number or _move(state, interval, register, copies):
            for copy in copies:
                partner = copy.partner
                if partner is not None and partner.assigned != UNASSIGNED and partner not in met:
                    met.add(partner)
                    pending.append(partner)


def _move(state: State, interval: Interval, register: Physical, copies: list[Copy]) -> bool:
    gained = sum([copy.frequency for copy in copies if copy.register == register.number])
    lost = sum([copy.frequency for copy in copies if copy.register == interval.assigned])
    if lost > gained:
        return False
    if not register.is_free_for(interval, state.intervals.clobbered_during(interval)):
        return False
    state.file.release(interval)
    register.take(interval)
    return True
