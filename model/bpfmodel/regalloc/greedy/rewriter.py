"""Predicts VirtRegRewriter: physical registers take the place of the virtual ones.

Each block lists the registers that are live into it. An operand that named a low half becomes the
32-bit register, and its instruction gains implicit operands to say that the whole register is
written, or read for the last time. A copy within one register goes, or stays as a KILL if it says
anything of that kind.

No later pass relies on kill flags, so they aren't predicted.
"""

from bpfmodel.machine.code import Instruction, Operand, Register, read, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import KILL
from bpfmodel.machine.points import BASE_SLOT
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.ranges import Interval


def rewrite(function: MachineFunction) -> None:
    intervals = function.analysis(Intervals)
    for register in function.virtuals:
        if register.defs or register.uses:
            interval = intervals.of(register)
            _list_live_ins(interval, function.physical(interval.assigned, register.wide))
            register.defs, register.uses = [], []
    for block in function.blocks:
        if len(block.live_ins) > 1:
            block.live_ins = sorted(set(block.live_ins), key=_enumerated)
        for instruction in block.instructions():
            _rewrite_operands(instruction, intervals)
            if instruction.is_identity_copy():
                if instruction.operands[1].is_undef or len(instruction.operands) > 2:
                    instruction.opcode = KILL
                else:
                    intervals.erase(instruction)


def _enumerated(register: Register) -> tuple[bool, int]:
    return not register.wide, register.number


def _list_live_ins(interval: Interval, physical: Register) -> None:
    for segment in interval.segments:
        start = segment.start
        top = start if start.n & 3 == BASE_SLOT else start.block.end
        while top.n < segment.end.n:
            top.block.live_ins.append(physical)
            top = top.block.end


def _rewrite_operands(instruction: Instruction, intervals: Intervals) -> None:
    function = intervals.function
    last_reads: list[Operand] = []
    results: list[Operand] = []
    for operand in instruction.operands:
        if not operand.register.is_virtual:
            continue
        interval = intervals.of(operand.register)
        if operand.low_half:
            whole = function.physical(interval.assigned, True)
            if _ends_whole(operand, interval, intervals.unit(interval.assigned)):
                last_reads.append(read(whole))
            if operand.is_def:
                results.append(write(whole))
                results[-1].is_dead, operand.is_undef = operand.is_dead, False
        is_wide, operand.low_half = interval.reg.wide and not operand.low_half, False
        operand.register = function.physical(interval.assigned, is_wide)
        operand.is_renamable = True
        operand.enlist()
    if last_reads or results:
        for operand in last_reads[::-1] + results[::-1]:
            _add_implicit(instruction, operand)


def _ends_whole(half: Operand, interval: Interval, fixed: Interval) -> bool:
    """Whether the instruction is the last to read what the whole register held.

    The code itself may be keeping the same value there, as after a copy from an argument.
    """
    point = half.instruction.point
    if half.is_def:
        return half.reads() or (fixed.live_at(point) and fixed.live_at(point.dead()))
    kept = fixed.covering(point.reg.n)
    return half.reads() and interval.kills_at(point) and (kept is None or kept.start is point.reg)


def _add_implicit(instruction: Instruction, operand: Operand) -> None:
    """Unless the instruction already says as much."""
    for other in instruction.operands:
        is_alike = other.register is operand.register and other.is_def == operand.is_def
        if is_alike and not other.is_undef:
            return
    operand.is_implicit, operand.is_kill = True, not operand.is_def
    instruction.add_operand(operand)
