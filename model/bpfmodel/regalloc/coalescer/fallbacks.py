"""Ways to be rid of `b = COPY a` without joining the two registers."""

from bpfmodel.behaviours import UNDEFINED_COPY_DEFINES
from bpfmodel.machine.code import Block, Instruction, read, write
from bpfmodel.machine.opcodes import COPY, IMPLICIT_DEF
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.ranges import Interval
from bpfmodel.regalloc.shrinking import cut_from


def shrink(intervals: Intervals, interval: Interval, dead: list[Instruction] | None = None) -> None:
    if intervals.shrink_to_uses(interval, dead):
        intervals.split_components(interval)


def drop_identity_copy(intervals: Intervals, copy: Instruction, a: Interval) -> None:
    written, arriving = a.value_defined(copy.point), a.value_in(copy.point)
    if written is not None and arriving is not None:
        a.merge_values(written, arriving)
    intervals.erase(copy)


def drop_undefined_copy(intervals: Intervals, copy: Instruction, b: Interval) -> None:
    """Its readers become undefined too. But a phi value must still get something from it."""
    segment, earlier = b.segment_at(copy.point.reg), b.value_at(copy.point)
    assert segment is not None
    following = b.value_at(segment.end)
    if following is not None:
        stays = following.is_phi()
    else:
        stays = earlier is None and intervals.function.profile.has(UNDEFINED_COPY_DEFINES)
    if stays:
        while len(copy.operands) > 1:
            copy.remove_operand(len(copy.operands) - 1)
        copy.opcode = IMPLICIT_DEF
        return
    if earlier is None:
        b.remove_value(segment.value)
    else:
        b.merge_values(segment.value, earlier)
    intervals.erase(copy)
    for operand in b.reg.uses:
        if not b.live_at(operand.instruction.point):
            operand.is_undef = True
    intervals.shrink_to_uses(b)


def keep_earlier_value(intervals: Intervals, copy: Instruction, a: Interval, b: Interval) -> bool:
    """Predicts adjustCopiesBackFrom: after `a = COPY b`, b can simply stay live up to the copy."""
    position = b.find(copy.point.reg)
    read_segment = a.covering(copy.point.n + 1)
    if position == 0 or read_segment is None:
        return False
    earlier, written = b.segments[position - 1], b.segments[position]
    opposite = read_segment.value.point
    if not _copies(opposite.instr, b, a) or b.covering(opposite.n - 1) is not earlier:
        return False
    last_use = earlier.end.previous_slot().instr
    if last_use is None or last_use.block is not copy.block:
        return False
    was_last_read = read_segment.end is copy.point.reg
    value = written.value
    value.point = written.start = earlier.end
    b.merge_values(value, earlier.value)
    intervals.erase(copy)
    if was_last_read:
        shrink(intervals, a)
    return True


def move_to_predecessor(intervals: Intervals, copy: Instruction, a: Interval, b: Interval) -> bool:
    """Predicts removePartialRedundancy, for a copy of a phi value in a block with two ways in.

    A predecessor that ends with `a = COPY b` has no need of the copy. So it moves to the other
    predecessor, if that one needs it and leads nowhere else.
    """
    block, before = copy.block, copy.point.early()
    value = a.value_at(before)
    if len(block.predecessors) != 2 or block.is_asm_target or value is None:
        return False
    if not value.is_phi() or b.overlaps_span(block.start, before):
        return False
    needy = [source for source in block.predecessors if not _ends_equal(source, a, b)]
    if len(needy) == 2:
        return False
    if needy:
        source = needy[0]
        branch = source.first_terminator()
        if len(source.successors) > 1:
            return False
        if branch is not None and b.overlaps_span(branch.point.early(), source.end):
            return False
        moved = source.insert(Instruction(COPY, [write(b.reg), read(a.reg)], copy.location), branch)
        b.add_dead_def(intervals.indexes.insert(moved).reg)
    intervals.erase(copy)
    written = b.value_defined(copy.point)
    assert written is not None
    ends: list[Point] = []
    cut_from(b, copy.point.reg, ends)
    written.unused = True
    intervals.extend_to(b, ends)
    shrink(intervals, b)
    shrink(intervals, a)
    return True


def _copies(instruction: Instruction | None, source: Interval, target: Interval) -> bool:
    if instruction is None or not instruction.is_full_copy():
        return False
    result, operand = instruction.operands[0], instruction.operands[1]
    return result.register is target.reg and operand.register is source.reg


def _ends_equal(block: Block, a: Interval, b: Interval) -> bool:
    value = a.value_before(block.end)
    if value is None or not _copies(value.point.instr, b, a) or value.point.block is not block:
        return False
    return not any(not v.unused and value.point.n < v.point.n < block.end.n for v in b.values)
