"""Takes from an interval what nothing needs any more."""

from bpfmodel.behaviours import ANY_DEAD_VALUE_SPLITS, TWO_DEAD_VALUES_SPLIT
from bpfmodel.machine.code import Block, Instruction, Register
from bpfmodel.machine.points import Point
from bpfmodel.profile import Profile
from bpfmodel.regalloc.extension import block_ending_at
from bpfmodel.regalloc.ranges import Interval, Segment, Value, fused, in_order


def keep_what_is_read(interval: Interval) -> None:
    """Predicts shrinkToUses: each value stays live only on the paths to its readers.

    A phi value that is read makes readers of the ends of its block's predecessors.
    """
    # The last point that is needed, for each value in its own block and for each block's entrant.
    at_home = [value.point.dead() for value in interval.values]
    entering: dict[int, Segment] = {}
    needs = _reads(interval)
    phis_read: set[int] = set()
    while needs:
        point, value = needs.pop()
        block = block_ending_at(point)
        if block.start.n <= value.point.n < point.n:
            if at_home[value.id].n < point.n:
                at_home[value.id] = point
            if not value.is_phi() or value.id in phis_read:
                continue
            phis_read.add(value.id)
        elif (entrant := entering.get(block.number)) is not None:
            if entrant.end.n < point.n:
                entrant.end = point
            continue
        else:
            entering[block.number] = Segment(block.start, point, value)
        for source in block.predecessors:
            arriving = interval.value_before(source.end)
            if arriving is not None:
                needs.append((source.end, arriving))
    segments = [Segment(v.point, at_home[v.id], v) for v in interval.values if not v.unused]
    if entering or len(segments) > 1:
        segments = fused(in_order(segments + list(entering.values())))
    interval.segments = segments


def _reads(interval: Interval) -> list[tuple[Point, Value]]:
    found = []
    for operand in interval.reg.defs + interval.reg.uses:
        if operand.reads():
            point = operand.instruction.point
            arriving = interval.segment_in(point)
            if arriving is not None:
                # An early clobber ends the old value before the instruction's usual reads.
                is_cut_short = arriving.end.n == point.n + 1
                found.append((arriving.end if is_cut_short else point.reg, arriving.value))
    return found


def mark_dead_values(interval: Interval, dead: list[Instruction] | None, profile: Profile) -> bool:
    """Predicts computeDeadValues: flags unread results and drops unread phi values.

    Returns whether LLVM would now look for parts that have come apart.
    """
    phis = results = 0
    for value in interval.values:
        segment = None if value.unused else interval.segment_at(value.point)
        if segment is None or segment.end.n != value.point.n | 3:
            continue
        instruction = value.point.instr
        if instruction is None:
            value.unused = True
            interval.segments.remove(segment)
            phis += 1
            continue
        results += 1
        mark_result_dead(instruction, interval.reg)
        if dead is not None and all_results_dead(instruction):
            dead.append(instruction)
    if phis or not results:
        return phis > 0
    return profile.has(ANY_DEAD_VALUE_SPLITS if results == 1 else TWO_DEAD_VALUES_SPLIT)


def mark_result_dead(instruction: Instruction, register: Register) -> None:
    for operand in instruction.operands:
        if operand.is_def and operand.register is register:
            operand.is_dead = True


def all_results_dead(instruction: Instruction) -> bool:
    return all(not (operand.is_def and not operand.is_dead) for operand in instruction.operands)


def cut_from(interval: Interval, point: Point, ends: list[Point]) -> None:
    """Predicts pruneValue: the value that is live at the point no longer gets past it.

    Where it used to end is added to `ends`, block by block, depth first.
    """
    segment = interval.segment_out(point)
    if segment is None:
        return
    value = segment.value
    visited: set[int] = set()
    pending: list[Block] = []
    block = point.block
    while True:
        goes_on = segment.end.n >= block.end.n
        ends.append(block.end if goes_on else segment.end)
        interval.remove_segment(point, ends[-1])
        if goes_on:
            pending += block.successors[::-1]
        segment = None
        while segment is None or segment.value is not value:
            if not pending:
                return
            block = pending.pop()
            point = block.start
            segment = None if block.number in visited else interval.segment_in(point)
            visited.add(block.number)
