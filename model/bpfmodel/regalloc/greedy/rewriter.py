"""Predicts VirtRegRewriter: physical registers take the place of the virtual ones.

Each block lists the registers that are live into it. An operand that named a low half becomes the
32-bit register, and its instruction gains implicit operands to say that the whole register is
written, or read for the last time. A copy within one register goes, or stays as a KILL if it says
anything of that kind.

No later pass relies on kill flags, so they aren't predicted.
"""

from bpfmodel.machine.code import Instruction, Operand, Register, read, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY, KILL
from bpfmodel.machine.points import BASE_SLOT
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.ranges import Interval


def rewrite(function: MachineFunction) -> None:
    intervals = function.analysis(Intervals)
    copies: list[Instruction] = []
    for block in function.blocks:
        instruction = block.first
        while instruction is not None:
            if any(operand.low_half for operand in instruction.operands):
                _describe_whole_registers(instruction, intervals)
            if instruction.opcode is COPY:
                copies.append(instruction)
            instruction = instruction.next
    for register in function.virtuals:
        if register.defs or register.uses:
            _replace(intervals.of(register), function)
    for block in function.blocks:
        if len(block.live_ins) > 1:
            block.live_ins = sorted(set(block.live_ins), key=_enumerated)
    for copy in copies:
        if copy.is_identity_copy():
            if copy.operands[1].is_undef or len(copy.operands) > 2:
                copy.opcode = KILL
            else:
                intervals.erase(copy)


def _replace(interval: Interval, function: MachineFunction) -> None:
    virtual, half = interval.reg, function.physical(interval.assigned, False)
    whole = function.physical(interval.assigned, virtual.wide)
    _hand_over(virtual.defs, whole, half)
    _hand_over(virtual.uses, whole, half)
    if not interval.is_local:
        _list_live_ins(interval, whole)


def _hand_over(operands: list[Operand], whole: Register, half: Register) -> None:
    for operand in operands:
        operand.register = half if operand.low_half else whole
        operand.low_half, operand.is_renamable = False, True
        operand.enlist()
    operands.clear()


def _enumerated(register: Register) -> tuple[bool, int]:
    return not register.wide, register.number


def _list_live_ins(interval: Interval, physical: Register) -> None:
    for segment in interval.segments:
        start = segment.start
        top = start if start.n & 3 == BASE_SLOT else start.block.end
        while top.n < segment.end.n:
            top.block.live_ins.append(physical)
            top = top.block.end


def _describe_whole_registers(instruction: Instruction, intervals: Intervals) -> None:
    last_reads: list[Operand] = []
    results: list[Operand] = []
    for half in reversed(instruction.operands):
        if half.low_half:
            interval = intervals.of(half.register)
            whole = intervals.function.physical(interval.assigned, True)
            if _ends_whole(half, interval, intervals.unit(interval.assigned)):
                last_reads.append(read(whole))
            if half.is_def:
                results.append(write(whole))
                results[-1].is_dead, half.is_undef = half.is_dead, False
    for operand in last_reads + results:
        if not any(_says_as_much(other, operand, intervals) for other in instruction.operands):
            operand.is_implicit, operand.is_kill = True, not operand.is_def
            instruction.add_operand(operand)


def _ends_whole(half: Operand, interval: Interval, fixed: Interval) -> bool:
    """Whether the instruction is the last to read what the whole register held.

    The code itself may be keeping the same value there, as after a copy from an argument.
    """
    point = half.instruction.point
    if half.is_def:
        return half.reads() or (fixed.live_at(point) and fixed.live_at(point.dead()))
    kept = fixed.covering(point.reg.n)
    return half.reads() and interval.kills_at(point) and (kept is None or kept.start is point.reg)


def _says_as_much(operand: Operand, implicit: Operand, intervals: Intervals) -> bool:
    register = operand.register
    if (
        operand.is_def != implicit.is_def
        or operand.is_undef
        or operand.low_half
        or not register.wide
    ):
        return False
    number = intervals.of(register).assigned if register.is_virtual else register.number
    return number == implicit.register.number
