"""Predicts RegisterCoalescer: joins the two sides of each copy that can share a register."""

from typing import Final

from bpfmodel.allocate.code import REGISTER_POINT, Code, Op, Virtual
from bpfmodel.allocate.opcodes import COPY_LIKE, NARROW_RESULT, PINNED, WRITES_BOTH_WIDTHS
from bpfmodel.allocate.remat import can_remake, remake_in
from bpfmodel.behaviours import LARGE_INTERVAL_256_JOINS, TERMINAL_COPIES_LAST

_MANY_VALUES: Final = 100


def coalesce(code: Code, ops: list[Op]) -> None:
    code.number(ops)
    for op in ops:
        if op.result is not None:
            op.result.values.append(op)
    for virtual in code.virtuals.values():
        if virtual.values:
            virtual.fit_range()
    copies = [op for op in ops if op.traits & COPY_LIKE and op.first is not None]
    if code.profile.has(TERMINAL_COPIES_LAST):
        copies.sort(key=_could_block_another)
    coalescer = _Coalescer(code)
    while copies:
        coalescer.progressed = False
        copies = [copy for copy in copies if not coalescer.settle(copy)]
        if not coalescer.progressed:
            break


def _could_block_another(copy: Op) -> bool:
    """Predicts applyTerminalRule."""
    source, target = copy.first, copy.result
    if source is None or target is None or not _is_terminal(target, copy):
        return False
    for other in source.writers + source.readers:
        if other is copy or not other.traits & COPY_LIKE:
            continue
        partner = other.first if other.result is source else other.result
        if partner is None or _is_terminal(partner, other):
            continue
        if partner.start < target.end and target.start < partner.end:
            return True
    return False


def _is_terminal(virtual: Virtual, copy: Op) -> bool:
    for op in virtual.readers:
        if op is not copy and op.traits & COPY_LIKE:
            return False
    first = virtual.values[0]
    return first is copy or not first.traits & COPY_LIKE


class _Coalescer:
    def __init__(self, code: Code) -> None:
        self.profile = code.profile
        self.join_limit = 256 if code.profile.has(LARGE_INTERVAL_256_JOINS) else 100
        self.progressed = False

    def settle(self, copy: Op) -> bool:
        """Predicts joinCopy. A copy that isn't settled may have better luck after the others."""
        source, target = copy.first, copy.result
        if source is None:
            return True
        if target is not None:
            if source.wide != target.wide:
                keeps_source = source.wide
            else:
                keeps_source = len(source.values) > len(target.values) and not copy.reads_half()
            kept, gone = (source, target) if keeps_source else (target, source)
            if not (self._is_costly(kept) or self._is_costly(gone) or _clash(source, target)):
                _join(source, target, kept, gone)
                self.progressed = True
                return True
        value = source.value_at(copy.key)
        assert value is not None
        if can_remake(value, copy.key, self.profile):
            _remake(copy, source, value)
            self.progressed = True
            return True
        return target is None and not value.traits & COPY_LIKE

    def _is_costly(self, virtual: Virtual) -> bool:
        """Predicts isHighCostLiveInterval."""
        if len(virtual.values) < _MANY_VALUES:
            return False
        virtual.joins += 1
        return virtual.joins > self.join_limit


def _clash(source: Virtual, target: Virtual) -> bool:
    """Whether either is overwritten after the copy while the other is still needed."""
    if len(target.values) > 1 and source.end > target.values[1].key + REGISTER_POINT:
        return True
    for value in reversed(source.values):
        if value.key < target.start:
            break
        if len(target.values) > 1 or target.end > value.key + REGISTER_POINT:
            return True
    return False


def _join(source: Virtual, target: Virtual, kept: Virtual, gone: Virtual) -> None:
    copy = target.values[0]
    copy.erased = True
    copy.drop_reads()
    target.writers.remove(copy)
    values = source.values
    values.extend(target.values[1:])
    longer = source if source.end > target.end else target
    kept.start, kept.end, kept.last = source.start, longer.end, longer.last
    kept.values, gone.values = values, []
    for op in reversed(gone.writers):
        op.write(kept)
    for op in gone.readers:
        op.replace_reads(gone, kept)
    gone.writers.clear()
    gone.readers.clear()


def _remake(copy: Op, source: Virtual, value: Op) -> None:
    """Predicts reMaterializeTrivialDef: `b = COPY a` becomes the instruction that made `a`."""
    widths_differ = (copy.traits ^ value.traits) & NARROW_RESULT
    copy.drop_reads()
    remake_in(copy, value)
    if copy.result is None:
        copy.traits |= WRITES_BOTH_WIDTHS if widths_differ else 0
    elif not value.traits & NARROW_RESULT:
        copy.result.wide = True
    if source.last is copy:
        source.fit_range()
    if not source.readers and not value.traits & PINNED:
        operand = value.first
        value.erased = True
        value.drop_reads()
        source.values.clear()
        source.writers.clear()
        if operand is not None:
            operand.fit_range()
