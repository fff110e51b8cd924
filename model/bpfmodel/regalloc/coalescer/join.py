"""Joins the intervals of two registers, if they never hold different things at once.

Two values overlap only if one is defined while the other is live, so each value is paired with its
rival: what the other register holds where it begins. Values are settled after their rivals, and
those that remain are numbered in that order.

A value that begins together with its rival becomes one with it. One that adds nothing, being
undefined or a copy of what the rival holds, gives way. Any other takes over from a rival that lives
on. The join fails if that loses defined bits that are still to be read.
"""

from typing import Final

from bpfmodel.behaviours import KEEPS_UNDEFINED_OVER_LIVE_IN
from bpfmodel.machine.code import Register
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
        # The value of its own register that supplies the half which it doesn't write.
        self.base: _Fate | None = None
        # The other register's value where this one begins, and its segment if it began before.
        self.rival: _Fate | None = None
        self.held: Segment | None = None
        # What this one is in the end.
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

    def is_possible(self) -> bool:
        """A value stays on the stack until those that it waits for are settled."""
        stack = self.fates[::-1]
        while stack:
            fate = stack[-1]
            if fate.verdict == _UNSEEN:
                fate.verdict = _PENDING
                self._pair(fate)
                if fate.rival is not None and fate.rival.verdict == _UNSEEN:
                    stack.append(fate.rival)
                if fate.base is not None and fate.base.verdict == _UNSEEN:
                    stack.append(fate.base)
            elif stack.pop().verdict == _PENDING:
                self._settle(fate)
                if fate.rival is not None and _spoils(fate, fate.rival):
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

    def _pair(self, fate: _Fate) -> None:
        """Of two values that begin at the very same point, the one met first has no rival."""
        if fate.value.unused:
            return
        point, own = fate.value.point, fate.interval
        other = self.gone if own is self.kept else self.kept
        twin = other.value_defined(point)
        if twin is None:
            fate.held = held = other.segment_in(point)
            fate.rival = None if held is None else self._fate(held.value, other)
        else:
            rival = self._fate(twin, other)
            if twin.point.n < point.n or rival.verdict > _PENDING:
                fate.rival = rival
        instruction = point.instr
        if instruction is None:
            fate.written = fate.lanes
            return
        fate.is_placeholder = instruction.opcode is IMPLICIT_DEF
        for operand in instruction.operands:
            if operand.is_def and operand.register is own.reg:
                fate.written |= _LOW if operand.low_half else fate.lanes
                base = own.value_in(point) if own.reg.wide and operand.reads() else None
                if base is not None:
                    fate.base = self._fate(base, own)

    def _settle(self, fate: _Fate) -> None:
        rival, held, point = fate.rival, fate.held, fate.value.point
        fate.defined = fate.written | (0 if fate.base is None else fate.base.defined)
        fate.verdict = _STAYS if rival is None else _COINCIDES
        if rival is not None and held is not None:
            if rival.is_placeholder:
                self._examine_placeholder(rival, fate)
            maker, lives_on = point.instr, held.end.n > point.n
            is_link = maker is not None and is_copy_between(maker, self.kept.reg, self.gone.reg)
            if is_link:
                fate.defined &= ~fate.written | rival.defined
            if is_link or fate.is_placeholder or (lives_on and self._repeats(fate, rival)):
                fate.verdict = _GIVES_WAY
            else:
                fate.verdict = _TAKES_OVER if lives_on else _STAYS
                rival.is_cut = rival.is_cut or lives_on
        if rival is not None and fate.verdict >= _GIVES_WAY:
            fate.becomes = rival.becomes
        else:
            self.values.append(fate.value)

    def _examine_placeholder(self, placeholder: _Fate, fate: _Fate) -> None:
        """An undefined value that reaches an instruction in another block counts as a real one."""
        block, point = placeholder.value.point.block, fate.value.point
        is_careful = self.intervals.function.profile.has(KEEPS_UNDEFINED_OVER_LIVE_IN)
        placeholder.is_placeholder = fate.value.is_phi() or (
            point.block is block and not (is_careful and fate.interval.live_at(block.start))
        )
        if placeholder.is_placeholder:
            placeholder.defined &= ~placeholder.written
        elif is_careful:
            placeholder.defined = _lanes_of_operand(placeholder)

    def _repeats(self, fate: _Fate, rival: _Fate) -> bool:
        """Whether it is a copy, and chains of whole copies lead both back to one value."""
        copy = fate.value.point.instr
        if not self.is_full or copy is None or not copy.is_full_copy():
            return False
        mine = self._origin(fate.value, fate.interval.reg)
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


def _spoils(fate: _Fate, rival: _Fate) -> bool:
    """Whether one register can't serve a settled value and its rival."""
    point, held = fate.value.point, fate.held
    if fate.value.is_phi():
        return False
    if held is None:
        # They are results of one instruction, and an early one also destroys what that reads.
        is_early = rival.value.point.n < point.n
        return bool(fate.defined & rival.defined) or (
            is_early and fate.interval.segment_in(point) is not None
        )
    lost = fate.written & rival.defined if fate.verdict == _TAKES_OVER else 0
    return lost != 0 and not _is_overwritten_unread(fate, rival, held)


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
