"""The passes that remove moves and constants once every value has its register."""

from bpfmodel.allocate.code import DEAD_POINT, REGISTER_POINT, Op
from bpfmodel.allocate.opcodes import (
    COPY,
    NARROW_RESULT,
    REGISTER_COUNT,
    REMATERIALISABLE,
    WRITES_BOTH_WIDTHS,
)
from bpfmodel.behaviours import FORGETS_OVERWRITTEN_COPIES, LATE_CLEANUP
from bpfmodel.profile import Profile


def clean_up(ops: list[Op], profile: Profile) -> list[Op]:
    """The code that is left. From here on, `reads` and `writes` hold all of an op's registers."""
    for op in ops:
        _rewrite(op)
    forgets = profile.has(FORGETS_OVERWRITTEN_COPIES)
    changed = _CopyTracker(forgets).remove_needless(ops)
    if profile.has(LATE_CLEANUP):
        changed = _remove_repeated_constants(ops) or changed
    if changed:
        _CopyTracker(forgets).remove_needless(ops)
    return [op for op in ops if not op.erased]


def _rewrite(op: Op) -> None:
    """Predicts VirtRegRewriter."""
    result, first = op.result, op.first
    if first is not None:
        op.reads |= 1 << first.register
    if op.second is not None:
        op.reads |= 1 << op.second.register
    if result is not None:
        op.writes |= 1 << result.register
        if op.writes_half() or result.end == op.key + DEAD_POINT:
            op.traits |= WRITES_BOTH_WIDTHS
    if op.traits & COPY and op.reads == op.writes:
        # It emits nothing either way, but one that speaks for the wider register stays as a note.
        ends_wide = first is not None and op.reads_half() and first.end == op.key + REGISTER_POINT
        op.erased = not (op.writes_half() or ends_wide)
        op.opcode, op.traits = "KILL", 0


class _CopyTracker:
    """Predicts MachineCopyPropagation. BPF registers can't be renamed, so it only removes."""

    def __init__(self, forgets: bool) -> None:
        self.forgets = forgets
        # The copy that last wrote each register, and the registers that were copied from each.
        self.copies: list[Op | None] = [None] * REGISTER_COUNT
        self.copied_to = [0] * REGISTER_COUNT
        # The registers that either list knows of, those whose copy still holds, and those whose
        # copy nothing has read.
        self.tracked = 0
        self.valid = 0
        self.unread = 0
        self.changed = False

    def remove_needless(self, ops: list[Op]) -> bool:
        for op in ops:
            if op.erased:
                continue
            is_copy = op.traits & COPY != 0
            if is_copy and (
                self._holds(op.writes, op.reads, op) or self._holds(op.reads, op.writes, op)
            ):
                op.erased = self.changed = True
                continue
            self.unread &= ~op.reads
            self._overwrite(op.writes | op.clobbers & self.unread)
            if op.clobbers:
                self._invalidate_across_call(op.clobbers)
            if is_copy:
                self.copies[op.writes.bit_length() - 1] = op
                self.copied_to[op.reads.bit_length() - 1] |= op.writes
                self.tracked |= op.writes | op.reads
                self.valid |= op.writes
                self.unread |= op.writes
        self._overwrite(self.unread)
        return self.changed

    def _holds(self, target: int, source: int, op: Op) -> bool:
        """Whether an earlier copy, at least as wide as `op`, still makes the two equal."""
        if not self.valid & target:
            return False
        earlier = self.copies[target.bit_length() - 1]
        if earlier is None or earlier.reads != source:
            return False
        return not earlier.traits & NARROW_RESULT & ~op.traits

    def _overwrite(self, registers: int) -> None:
        registers &= self.tracked
        self.tracked &= ~registers
        while registers:
            number = registers.bit_length() - 1
            register = 1 << number
            registers ^= register
            copy = self.copies[number]
            if copy is not None:
                if self.unread & register:
                    copy.erased = self.changed = True
                if self.forgets:
                    self.copied_to[copy.reads.bit_length() - 1] &= ~register
            self.valid &= ~(register | self.copied_to[number])
            self.unread &= ~register
            self.copies[number], self.copied_to[number] = None, 0

    def _invalidate_across_call(self, clobbers: int) -> None:
        for copy in self.copies:
            if copy is not None and (copy.reads | copy.writes) & clobbers:
                self.valid &= ~copy.writes


def _remove_repeated_constants(ops: list[Op]) -> bool:
    """Predicts MachineLateInstrsCleanup."""
    changed = False
    loaded: dict[int, Op] = {}
    holding = 0
    for op in ops:
        if op.erased:
            continue
        if op.traits & (REMATERIALISABLE | WRITES_BOTH_WIDTHS) == REMATERIALISABLE and not op.reads:
            if holding & op.writes:
                earlier = loaded[op.writes]
                if earlier.opcode == op.opcode and earlier.constants == op.constants:
                    op.erased = changed = True
                    continue
            loaded[op.writes] = op
            holding |= op.writes
        else:
            holding &= ~(op.writes | op.clobbers)
    return changed
