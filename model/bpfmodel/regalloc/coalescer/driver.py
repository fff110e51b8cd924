"""Takes the copies in turn, and tries each means of removing one.

Blocks in deep loops go first, then those with many edges. A copy that fails is tried again after
the others, for as long as any succeeds. A physical register is never joined, unless it is reserved.
"""

from typing import Final

from bpfmodel.behaviours import LARGE_INTERVAL_256_JOINS, TERMINAL_COPIES_LAST
from bpfmodel.machine.code import Block, Instruction, Register
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.loops import Loops
from bpfmodel.regalloc.coalescer import fallbacks
from bpfmodel.regalloc.coalescer.copies import (
    is_malformed,
    move_to_low_half,
    rename,
    source_of,
    writes_low_half,
)
from bpfmodel.regalloc.coalescer.join import Join
from bpfmodel.regalloc.coalescer.remat import replace_with_twin
from bpfmodel.regalloc.edit import Editor
from bpfmodel.regalloc.intervals import REGISTER_COUNT, Intervals
from bpfmodel.regalloc.ranges import Interval
from bpfmodel.regalloc.shrinking import all_results_dead

# An interval with this many values gets only so many attempts at a join.
_MANY_VALUES: Final = 100
# A constant with this many copies left isn't trimmed after each one that goes.
_MANY_COPIES: Final = 100


def coalesce(function: MachineFunction) -> None:
    coalescer = _Coalescer(function.analysis(Intervals))
    waiting: list[Instruction] = []
    for block in _by_priority(function):
        copies = [each for each in block.instructions() if each.is_copy_like()]
        if function.profile.has(TERMINAL_COPIES_LAST):
            late = [copy for copy in copies if _could_block_another(copy, coalescer.intervals)]
            if late:
                postponed = set(late)
                copies = [copy for copy in copies if copy not in postponed] + late
        waiting += coalescer.attempt(copies)
    coalescer.trim_constants()
    coalescer.has_progressed = True
    while coalescer.has_progressed:
        waiting = coalescer.attempt(waiting)
    coalescer.trim_constants()


def _by_priority(function: MachineFunction) -> list[Block]:
    if len(function.blocks) == 1:
        return function.blocks
    loops = function.analysis(Loops)

    def priority(block: Block) -> tuple[int, int, int]:
        return -loops.depth(block), -len(block.predecessors) - len(block.successors), block.number

    return sorted(function.blocks, key=priority)


def _could_block_another(copy: Instruction, intervals: Intervals) -> bool:
    """Predicts applyTerminalRule: nothing more can come of joining this copy's target.

    Yet that join would rule out one of the source with another register, which has more copies.
    """
    source, target = source_of(copy).register, copy.operands[0].register
    if not source.is_virtual or not target.is_virtual or _has_other_copies(target, copy):
        return False
    for operand in source.defs + source.uses:
        other = operand.instruction
        if other is copy or other.block is not copy.block or not other.is_copy_like():
            continue
        partner = source_of(other).register if operand.is_def else other.operands[0].register
        leads_on = partner.is_virtual and _has_other_copies(partner, other)
        if leads_on and intervals.of(partner).overlaps(intervals.of(target)):
            return True
    return False


def _has_other_copies(register: Register, copy: Instruction) -> bool:
    for operands in (register.defs, register.uses):
        for operand in operands:
            if operand.instruction is not copy and operand.instruction.is_copy_like():
                return True
    return False


class _Coalescer:
    def __init__(self, intervals: Intervals) -> None:
        self.intervals = intervals
        self.editor = Editor(intervals)
        self.join_limit = 256 if intervals.function.profile.has(LARGE_INTERVAL_256_JOINS) else 100
        self.joins: dict[Register, int] = {}
        self.untrimmed: dict[Register, None] = {}
        self.has_progressed = False

    def attempt(self, copies: list[Instruction]) -> list[Instruction]:
        """Returns those that may have better luck later."""
        self.has_progressed = False
        return [c for c in copies if not c.is_erased() and c.is_copy_like() and self._remains(c)]

    def trim_constants(self) -> None:
        for register in self.untrimmed:
            if self.intervals.has(register):
                self._trim(register)
        self.untrimmed = {}

    def _remains(self, copy: Instruction) -> bool:
        source, target = source_of(copy).register, copy.operands[0].register
        if is_malformed(copy):
            return False
        if not source.is_virtual:
            self._adopt_reserved(copy, source, target)
            return False
        a = self.intervals.of(source)
        if not target.is_virtual:
            original = _writer(a, copy)
            if original is not None and not self._rematerialise(copy, original, source):
                return original.is_copy_like()
            return False
        b = self.intervals.of(target)
        if all_results_dead(copy):
            self.editor.remove_dead([copy])
        elif not a.live_at(copy.point):
            fallbacks.drop_undefined_copy(self.intervals, copy, b)
            return False
        elif a is b:
            fallbacks.drop_identity_copy(self.intervals, copy, a)
        elif not self._join(copy, a, b) and not self._do_without(copy, a, b):
            return True
        self.has_progressed = True
        return False

    def _adopt_reserved(self, copy: Instruction, source: Register, target: Register) -> None:
        """A register that only ever holds a copy of the frame pointer becomes the frame pointer."""
        if source.number < REGISTER_COUNT or not target.is_virtual or source.defs:
            return
        if len(self.intervals.of(target).values) == 1:
            self.intervals.erase(copy)
            for operand in list(target.uses):
                is_wide = target.wide and not operand.low_half
                operand.set_register(self.intervals.function.physical(source.number, is_wide))
                operand.low_half = False
            self.intervals.drop(target)
            self.has_progressed = True

    def _join(self, copy: Instruction, a: Interval, b: Interval) -> bool:
        """The wider register is kept, or else the one with more segments, or else the target."""
        is_full = not source_of(copy).low_half and not writes_low_half(copy)
        if a.reg.wide != b.reg.wide:
            keeps_source = a.reg.wide
        else:
            keeps_source = is_full and len(a.segments) > len(b.segments)
        kept, gone = (a, b) if keeps_source else (b, a)
        if self._is_too_costly(kept) or self._is_too_costly(gone):
            return False
        join = Join(self.intervals, kept, gone, is_full)
        if not join.is_possible():
            return False
        for register in reversed(join.commit()):
            fallbacks.shrink(self.intervals, self.intervals.of(register))
        if kept.reg.wide != gone.reg.wide:
            move_to_low_half(gone.reg, kept)
        rename(gone.reg, kept.reg)
        if gone.reg in self.untrimmed:
            fallbacks.shrink(self.intervals, kept)
        self.intervals.drop(gone.reg)
        return True

    def _is_too_costly(self, interval: Interval) -> bool:
        if len(interval.values) < _MANY_VALUES:
            return False
        self.joins[interval.reg] = self.joins.get(interval.reg, 0) + 1
        return self.joins[interval.reg] > self.join_limit

    def _do_without(self, copy: Instruction, a: Interval, b: Interval) -> bool:
        original = _writer(a, copy)
        if original is not None and self._rematerialise(copy, original, a.reg):
            return True
        if not copy.is_full_copy():
            return False
        if fallbacks.keep_earlier_value(self.intervals, copy, a, b):
            return True
        return fallbacks.move_to_predecessor(self.intervals, copy, a, b)

    def _rematerialise(self, copy: Instruction, original: Instruction, source: Register) -> bool:
        if not replace_with_twin(self.intervals, copy, original):
            return False
        self.has_progressed = True
        if source not in self.untrimmed:
            if sum([use.instruction.is_copy_like() for use in source.uses]) < _MANY_COPIES:
                self._trim(source)
            else:
                self.untrimmed[source] = None
        return True

    def _trim(self, register: Register) -> None:
        dead: list[Instruction] = []
        fallbacks.shrink(self.intervals, self.intervals.of(register), dead)
        self.editor.remove_dead(dead)


def _writer(interval: Interval, reader: Instruction) -> Instruction | None:
    value = interval.value_in(reader.point)
    return None if value is None else value.point.instr
