"""Predicts TwoAddressInstructionPass: `c = OP a, b` becomes `c = COPY a; c = OP c, b`.

The copy can be coalesced away only if `a` dies in it. So the pass first tries to swap the
instruction with a's last reader, when that is near. No BPF instruction is marked commutable.
"""

from typing import Final

from bpfmodel.allocate.code import Op, Virtual
from bpfmodel.allocate.opcodes import (
    BARRIER,
    CALL,
    COPY,
    COPY_LIKE,
    INVARIANT,
    LOADS,
    NARROW_COPY,
    NARROW_RESULT,
    PINNED,
    TIED,
    TIED_FIRST,
)
from bpfmodel.profile import OutsideModel

# How many instructions a move looks at before it gives up.
_WINDOW: Final = 11


def untie(ops: list[Op]) -> list[Op]:
    """While this runs, `last` is a register's last reader and `index` counts the visits so far."""
    for op in ops:
        if op.first is not None:
            op.first.last = op
        if op.second is not None:
            op.second.last = op
    untied: list[Op] = []
    position = visits = 0
    while position < len(ops):
        op = ops[position]
        visits += 1
        source = _tied_source(op)
        if source is not None:
            if source.last is not op and _swap_with_last_reader(ops, position, source, visits):
                continue
            untied.append(_copy_into_result(op, source))
            visits += 1
        elif op.opcode == "INSERT_SUBREG":
            _insert_by_copy(op)
        op.index = visits
        untied.append(op)
        position += 1
    return untied


def _tied_source(op: Op) -> Virtual | None:
    if not op.traits & TIED:
        return None
    return op.first if op.traits & TIED_FIRST else op.second


def _copy_into_result(op: Op, source: Virtual) -> Op:
    result = op.result
    if result is None:
        raise OutsideModel(f"{op.opcode} has no result")
    copy = Op("COPY", NARROW_COPY if op.traits & NARROW_RESULT else COPY)
    copy.write(result)
    copy.read_first(source)
    source.readers.remove(op)
    if op.first is op.second:
        source.readers.remove(op)
    op.replace_reads(source, result)
    return copy


def _insert_by_copy(op: Op) -> None:
    if op.first is not None:
        raise OutsideModel("the allocator's model doesn't cover inserting into a live register")
    op.opcode, op.traits = "COPY", NARROW_COPY
    op.first, op.second = op.second, None


def _swap_with_last_reader(ops: list[Op], position: int, source: Virtual, visits: int) -> bool:
    reader = source.last
    if reader.traits & (COPY_LIKE | CALL | BARRIER) or _tied_source(reader) is source:
        return False
    return _sink(ops, position, source) or _hoist_reader(ops, position, source, visits)


def _is_movable(op: Op) -> bool:
    return not op.traits & PINNED and (not op.traits & LOADS or op.traits & INVARIANT != 0)


def _other_operand(op: Op, source: Virtual) -> Virtual | None:
    other = op.second if op.first is source else op.first
    return None if other is source else other


def _sink(ops: list[Op], position: int, source: Virtual) -> bool:
    """Predicts rescheduleMIBelowKill. Copies of the result that follow at once move with it."""
    op, reader = ops[position], source.last
    if not _is_movable(op):
        return False
    results, physical = [op.result], 0
    after = position + 1
    while ops[after].traits & COPY and ops[after].first is not None and ops[after].first in results:
        results.append(ops[after].result)
        physical |= ops[after].writes
        after += 1
    operand = _other_operand(op, source)
    for place in range(after, min(after + _WINDOW, len(ops))):
        passed = ops[place]
        if passed.traits & (CALL | BARRIER) or (passed.reads | passed.writes) & physical:
            return False
        for read in (passed.first, passed.second):
            if read is None:
                continue
            if read in results or (read is source and passed is not reader):
                return False
            if read is operand and read.last is passed:
                return False
        if passed is reader:
            ops[position : place + 1] = ops[after : place + 1] + ops[position:after]
            source.last = op
            return True
    return False


def _hoist_reader(ops: list[Op], position: int, source: Virtual, visits: int) -> bool:
    """Predicts rescheduleKillAboveMI."""
    op, reader = ops[position], source.last
    if not _is_movable(reader):
        return False
    operand = _other_operand(reader, source)
    if _is_too_fresh(source, visits) or (operand is not None and _is_too_fresh(operand, visits)):
        return False
    for place in range(position, min(position + _WINDOW + 1, len(ops))):
        passed = ops[place]
        if passed is reader:
            ops[position : place + 1] = [reader, *ops[position:place]]
            source.last = op
            return True
        if passed.traits & (CALL | BARRIER):
            return False
        if passed is not op and (passed.first is source or passed.second is source):
            return False
        if operand is not None:
            is_read = passed.first is operand or passed.second is operand
            if passed.result is operand or (is_read and operand.last is reader):
                return False
    return False


def _is_too_fresh(virtual: Virtual, visits: int) -> bool:
    """Predicts isDefTooClose."""
    writer = virtual.writers[0]
    if writer.traits & COPY_LIKE:
        return False
    return not writer.index or writer.latency() > visits - writer.index
