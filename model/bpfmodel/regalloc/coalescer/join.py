"""Joins the intervals of two registers, if they never hold different things at once.

Two values overlap only if one is defined while the other is live, so it is enough to ask at each
definition what the other register holds there. The new value gives way if it is a copy of that,
or undefined. It takes over if the other has no defined bits where it writes. Otherwise the two
conflict. The values that remain are numbered as they are settled, each after those it depends on.
"""

from typing import Final

from bpfmodel.behaviours import KEEPS_UNDEFINED_OVER_LIVE_IN
from bpfmodel.machine.code import Instruction, Register
from bpfmodel.machine.opcodes import COPY, IMPLICIT_DEF
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.coalescer.copies import is_copy_between
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.ranges import Interval, Segment, Value, fused
from bpfmodel.regalloc.shrinking import cut_from

# The parts of the joined register
_LOW: Final = 1
_WHOLE: Final = 3

# What becomes of a value
_UNSEEN: Final = 0
_PENDING: Final = 1
_STAYS: Final = 2
_TAKES_OVER: Final = 3
# Its instruction is erased, and the other register's value stands in for it.
_GIVES_WAY: Final = 4
# The other register has a value that begins at the same place, and the two become one.
_COINCIDES: Final = 5


class _Fate:
    def __init__(self, value: Value, interval: Interval, lanes: int) -> None:
        self.value = value
        self.interval = interval
        # The part of the joined register that its own register becomes.
        self.lanes = lanes
        self.verdict = _UNSEEN
        self.written = 0
        self.defined = 0
        # The other register's value where this one begins, and what this one is in the end.
        self.rival: _Fate | None = None
        self.becomes = value
        # An IMPLICIT_DEF that may go if another value takes over from it.
        self.is_placeholder = False
        self.is_cut = False


class Join:
    """`gone` is merged into `kept`, and into its low half if it is the narrower."""

    def __init__(self, intervals: Intervals, kept: Interval, gone: Interval, is_full: bool) -> None:
        self.intervals = intervals
        # Whether the copy that asks for it names no low half.
        self.is_full = is_full
        self.kept, self.gone = kept, gone
        self.fates = [_Fate(value, kept, _WHOLE) for value in kept.values]
        self.kept_count = len(kept.values)
        for value in gone.values:
            self.fates.append(
                _Fate(value, gone, _WHOLE if gone.reg.wide == kept.reg.wide else _LOW)
            )
        self.values: list[Value] = []
        self.conflicts = False

    def is_possible(self) -> bool:
        for fate in self.fates:
            if fate.verdict == _UNSEEN:
                self._settle(fate)
                if self.conflicts:
                    return False
        return True

    def commit(self) -> list[Register]:
        """Returns the other registers that erased copies read, which may now be live for less."""
        ends: list[Point] = []
        for fate in self.fates:
            if fate.rival is not None:
                _make_room(fate, fate.rival, ends)
        kept, gone = self.kept, self.gone
        relieved = []
        for fate in self.fates:
            is_replaced = fate.verdict == _STAYS and fate.is_placeholder and fate.is_cut
            instruction = fate.value.point.instr
            if instruction is None or not (is_replaced or fate.verdict == _GIVES_WAY):
                continue
            if is_replaced:
                fate.interval.remove_value(fate.value)
            elif instruction.opcode is COPY:
                source = instruction.operands[1].register
                if source.is_virtual and source is not kept.reg and source is not gone.reg:
                    relieved.append(source)
            self.intervals.erase(instruction)
        for segment in kept.segments:
            segment.value = self._fate(segment.value, kept).becomes
        for segment in gone.segments:
            segment.value = self._fate(segment.value, gone).becomes
        for number, value in enumerate(self.values):
            value.id = number
        kept.values, kept.segments = self.values, fused(_interleaved(kept.segments, gone.segments))
        if ends:
            self.intervals.extend_to(kept, ends)
        return relieved

    def _fate(self, value: Value, interval: Interval) -> _Fate:
        return self.fates[value.id if interval is self.kept else self.kept_count + value.id]

    def _written_over(self, fate: _Fate) -> _Fate | None:
        instruction, interval = fate.value.point.instr, fate.interval
        if instruction is not None and interval.reg.wide and not fate.value.unused:
            for operand in instruction.operands:
                if operand.is_def and operand.register is interval.reg and operand.reads():
                    earlier = interval.value_in(instruction.point)
                    return None if earlier is None else self._fate(earlier, interval)
        return None

    def _settle(self, fate: _Fate) -> None:
        """A write of the low half keeps the rest of the value before it, which is settled first."""
        chain = [fate]
        earlier = self._written_over(fate)
        while earlier is not None and earlier.verdict == _UNSEEN:
            chain.append(earlier)
            earlier = self._written_over(earlier)
        while chain:
            fate = chain.pop()
            if fate.verdict == _UNSEEN:
                fate.verdict = _PENDING
                fate.defined = 0 if earlier is None else earlier.defined
                fate.verdict = _STAYS if fate.value.unused else self._judge(fate)
                if fate.rival is not None and fate.verdict >= _GIVES_WAY:
                    fate.becomes = fate.rival.becomes
                else:
                    self.values.append(fate.value)
            earlier = fate

    def _judge(self, fate: _Fate) -> int:
        point, other = fate.value.point, self.gone if fate.interval is self.kept else self.kept
        instruction = point.instr
        fate.written = _lanes_written(instruction, fate)
        fate.defined |= fate.written
        fate.is_placeholder = instruction is not None and instruction.opcode is IMPLICIT_DEF
        twin = other.value_defined(point)
        arriving = other.segment_in(point)
        if twin is not None:
            return self._judge_twins(fate, self._fate(twin, other), arriving is not None)
        if arriving is None:
            return _STAYS
        fate.rival = rival = self._fate(arriving.value, other)
        if rival.verdict == _UNSEEN:
            self._settle(rival)
        if rival.is_placeholder:
            self._examine_placeholder(rival, fate)
        if instruction is not None:
            if fate.is_placeholder:
                return _GIVES_WAY
            if is_copy_between(instruction, self.kept.reg, self.gone.reg):
                fate.defined &= ~fate.written | rival.defined
                return _GIVES_WAY
            if arriving.end.n <= point.n:
                return _STAYS
            if self.is_full and instruction.is_full_copy() and self._are_copies(fate, rival):
                return _GIVES_WAY
            if fate.written & rival.defined and not _is_overwritten_unread(fate, rival, arriving):
                self.conflicts = True
        rival.is_cut = True
        return _TAKES_OVER

    def _judge_twins(self, fate: _Fate, twin: _Fate, is_other_live: bool) -> int:
        """Two phis of one block, or two results of one instruction: the first one seen stays."""
        mine, theirs = fate.value.point.n, twin.value.point.n
        if theirs < mine and twin.verdict == _UNSEEN:
            self._settle(twin)
        elif mine < theirs and is_other_live:
            self.conflicts = True
        if twin.verdict <= _PENDING:
            return _STAYS
        fate.rival = twin
        if not fate.value.is_phi() and fate.defined & twin.defined:
            self.conflicts = True
        return _COINCIDES

    def _examine_placeholder(self, placeholder: _Fate, fate: _Fate) -> None:
        """An undefined value that reaches an instruction in another block counts as a real one."""
        block, point = placeholder.value.point.block, fate.value.point
        is_real = not fate.value.is_phi() and point.block is not block
        is_careful = self.intervals.function.profile.has(KEEPS_UNDEFINED_OVER_LIVE_IN)
        if is_careful and not fate.value.is_phi() and fate.interval.live_at(block.start):
            is_real = True
        if not is_real:
            placeholder.defined &= ~placeholder.written
            return
        placeholder.is_placeholder = False
        if is_careful:
            placeholder.defined = _lanes_of_operand(placeholder)

    def _are_copies(self, fate: _Fate, rival: _Fate) -> bool:
        """Whether chains of whole copies lead both back to one value."""
        mine = self._origin(fate.value, fate.interval.reg)
        if mine == (rival.value, rival.interval.reg):
            return True
        return mine == self._origin(rival.value, rival.interval.reg)

    def _origin(self, start: Value, register: Register) -> tuple[Value | None, Register]:
        value: Value | None = start
        while value is not None:
            copy = value.point.instr
            if copy is None or not copy.is_full_copy() or not copy.operands[1].register.is_virtual:
                break
            register = copy.operands[1].register
            value = self.intervals.of(register).value_in(copy.point)
        return value, register


def _lanes_written(instruction: Instruction | None, fate: _Fate) -> int:
    if instruction is None:
        return fate.lanes
    lanes = 0
    for operand in instruction.operands:
        if operand.is_def and operand.register is fate.interval.reg:
            lanes |= _LOW if operand.low_half else fate.lanes
    return lanes


def _lanes_of_operand(fate: _Fate) -> int:
    instruction = fate.value.point.instr
    return _LOW if instruction is not None and instruction.operands[0].low_half else _WHOLE


def _is_overwritten_unread(fate: _Fate, other: _Fate, spoiled: Segment) -> bool:
    """Writing the low half of a live value is harmless if its block replaces that half unread."""
    point = fate.value.point
    if not other.lanes & ~fate.written or spoiled.end.base is point.base:
        return False
    if spoiled.end.n >= point.block.end.n:
        return False
    for operand in other.interval.reg.uses:
        if not operand.is_undef and point.n < operand.instruction.point.reg.n <= spoiled.end.reg.n:
            return False
    return True


def _make_room(fate: _Fate, rival: _Fate, ends: list[Point]) -> None:
    """Cuts a value that is taken over from, and its copies. They are extended again afterwards."""
    point = fate.value.point
    if fate.verdict == _TAKES_OVER:
        cut_from(rival.interval, point, ends)
        instruction = point.instr
        if instruction is None:
            return
        keeps_rest = not (rival.is_placeholder and rival.verdict == _STAYS)
        for operand in instruction.operands:
            if operand.is_def and operand.register is fate.interval.reg:
                operand.is_dead = False
                operand.is_undef = operand.is_undef and not (operand.low_half and keeps_rest)
        if keeps_rest:
            ends.append(point)
    elif fate.verdict >= _GIVES_WAY:
        origin = fate
        while not origin.is_cut and origin.verdict >= _GIVES_WAY and origin.rival is not None:
            origin = origin.rival
        if origin.is_cut:
            cut_from(fate.interval, point, ends)


def _interleaved(first: list[Segment], second: list[Segment]) -> list[Segment]:
    merged: list[Segment] = []
    position = 0
    for segment in first:
        while position < len(second) and second[position].start.n < segment.start.n:
            merged.append(second[position])
            position += 1
        merged.append(segment)
    return merged + second[position:]
