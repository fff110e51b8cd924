"""Replaces a copy of a cheap value with the instruction that made the value.

The twin writes as much of its register as the original did. So `$w1 = COPY a.sub_32` of a 64-bit
constant sets all of r1, and a 32-bit virtual register that receives one is widened.
"""

from bpfmodel.machine.code import Instruction, write
from bpfmodel.regalloc.coalescer.copies import move_to_low_half
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.remat import can_rematerialise, rematerialised


def replace_with_twin(intervals: Intervals, copy: Instruction, original: Instruction) -> bool:
    result = copy.operands[0]
    if not original.opcode.is_as_cheap_as_move or result.reads():
        return False
    if not can_rematerialise(intervals, original, copy.point):
        return False
    target, made = result.register, original.operands[0]
    is_wide = made.register.wide and not made.low_half
    if not target.is_virtual:
        twin = rematerialised(original, intervals.function.physical(target.number, is_wide))
        if is_wide != target.wide:
            twin.operands[0].is_dead = True
            twin.add_operand(write(target))
            twin.operands[-1].is_implicit = True
    else:
        twin = rematerialised(original, target)
        if is_wide and not target.wide:
            move_to_low_half(target, intervals.of(target))
            target.wide = True
    written = twin.operands[0]
    written.low_half = written.is_undef = written.register.wide and not is_wide
    twin.location = copy.location
    copy.block.insert(twin, copy.next)
    intervals.indexes.replace(copy, twin)
    copy.erase()
    return True
