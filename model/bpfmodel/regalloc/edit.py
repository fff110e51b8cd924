"""Predicts LiveRangeEdit::eliminateDeadDefs: deletes dead instructions, and all that only fed them.

Deleting takes precedence over trimming. Once nothing is left to delete, the interval that most
recently lost a reader is trimmed to the readers it still has, which may kill more instructions or
leave it in several parts. An interval is trimmed only if that is likely to help: the reader was a
copy, its only one or its last, or it also wrote the register.
"""

from bpfmodel.machine.code import REGISTER, Instruction, Operand
from bpfmodel.machine.opcodes import COPY, KILL
from bpfmodel.regalloc.intervals import REGISTER_COUNT, Intervals
from bpfmodel.regalloc.ranges import Interval


class Editor:
    """The allocator overrides the first four methods to keep its own records in step."""

    def __init__(self, intervals: Intervals) -> None:
        self.intervals = intervals

    def will_shrink(self, interval: Interval) -> None:
        pass

    def came_apart(self, interval: Interval, parts: list[Interval]) -> None:
        pass

    def discard(self, interval: Interval) -> None:
        """Nothing names the register any more."""
        self.intervals.drop(interval.reg)

    def shelve(self, instruction: Instruction) -> bool:
        """Whether a dead instruction stays for now, with another register for its result."""
        return False

    def remove_dead(self, dead: list[Instruction], whole: list[Interval] | None = None) -> None:
        """Empties `dead`. The intervals in `whole` are never divided."""
        slack: dict[Interval, None] = {}
        while dead or slack:
            if dead:
                instruction = dead.pop()
                if _can_delete(instruction):
                    self._delete(instruction, slack)
                continue
            interval = slack.popitem()[0]
            self.will_shrink(interval)
            if self.intervals.shrink_to_uses(interval, dead) and not (whole and interval in whole):
                interval.renumber_values()
                self.came_apart(interval, self.intervals.split_components(interval))

    def _delete(self, instruction: Instruction, slack: dict[Interval, None]) -> None:
        intervals, point = self.intervals, instruction.point.reg
        results: list[Interval] = []
        can_stay = True
        for operand in instruction.operands:
            if operand.register.is_virtual:
                interval = intervals.of(operand.register)
                if operand.is_def:
                    results.append(interval)
                if operand.reads():
                    if _loses_much(interval, operand):
                        slack[interval] = None
                    else:
                        can_stay = False
            elif operand.is_def:
                intervals.remove_unit_def(operand.register.number, point)
        if not (can_stay and self.shelve(instruction)):
            self._take_out(instruction)
        for interval in results:
            value = interval.value_at(point)
            if value is not None:
                self.will_shrink(interval)
                interval.remove_value(value)
            if not interval.segments and not interval.is_named():
                slack.pop(interval, None)
                self.discard(interval)

    def _take_out(self, instruction: Instruction) -> None:
        """Physical registers' intervals are never trimmed, so a reader of one stays as a KILL."""
        operands = instruction.operands
        if not any(_reads_allocatable(operand) for operand in operands):
            self.intervals.erase(instruction)
            return
        instruction.opcode, instruction.access = KILL, ""
        for position in range(len(operands) - 1, -1, -1):
            if not _is_physical(operands[position]):
                instruction.remove_operand(position)


def _can_delete(instruction: Instruction) -> bool:
    if instruction.is_erased() or instruction.opcode.is_inline_asm:
        return False
    return instruction.is_safe_to_move(False)


def _is_physical(operand: Operand) -> bool:
    return operand.kind == REGISTER and not operand.register.is_virtual


def _reads_allocatable(operand: Operand) -> bool:
    return _is_physical(operand) and operand.reads() and operand.register.number < REGISTER_COUNT


def _loses_much(interval: Interval, reader: Operand) -> bool:
    instruction = reader.instruction
    if instruction.opcode is COPY or len(interval.reg.uses) == 1:
        return True
    return interval.kills_at(instruction.point) or reader.is_def
