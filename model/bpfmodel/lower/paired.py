"""What the pairs fix makes of the optimised program: volatile moves in place of the intrinsic."""

from bpfmodel import pairs
from bpfmodel.lower.optimise import constant_value, splat
from bpfmodel.lower.program import Address, Intrinsic, Move, Program, Step


def with_pairs(program: Program, big_endian: bool) -> Program:
    steps: list[Step] = []
    backward: list[Step] = []
    mechanism = program.mechanism
    for step in program.steps:
        plan = _plan(step) if isinstance(step, Intrinsic) else None
        if plan is None or not isinstance(step, Intrinsic):
            steps.append(step)
            continue
        widest = max(access.width for access in plan.accesses)
        moves: list[Step] = [_move(step, access, widest, big_endian) for access in plan.accesses]
        steps += moves[::-1] if plan.direction == pairs.BACKWARD else moves
        backward = moves[::-1] if plan.direction == pairs.TESTED else []
        mechanism = "load and store pairs"
    return Program(program.buffers, program.takes_value, steps, backward, mechanism)


def _plan(call: Intrinsic) -> pairs.Plan | None:
    src, distance = pairs.IMMEDIATE, None
    buffer = call.dst.buffer
    if call.src is not None and call.src.buffer.kind != "const":
        src = _alignment(call.src, call.src.buffer.align)
        distance = call.src.offset - call.dst.offset if call.src.buffer is buffer else None
    align = buffer.align
    if buffer.kind == "stack" and call.dst.offset == 0:
        align = pairs.local_alignment(align, call.size, src)
    plan = pairs.plan(call.size, _alignment(call.dst, align), src, call.op == "memmove", distance)
    if plan is not None:
        buffer.align = align
    return plan


def _alignment(address: Address, buffer_align: int) -> pairs.Alignment:
    declared = pairs.Alignment(1 if address.buffer.kind == "ptr" else buffer_align, 0)
    return declared.plus(address.offset).best(pairs.Alignment(address.align, 0))


def _move(call: Intrinsic, access: pairs.Access, widest: int, big_endian: bool) -> Move:
    offset, size = access.offset, access.width
    dst, src = _part(call.dst, access), call.src
    if src is None:
        value = None if call.fill is None else splat(call.fill, size)
        return Move(size, dst, None, value, widest, True)
    if src.buffer.kind == "const":
        return Move(size, dst, None, constant_value(offset, size, big_endian), widest, True)
    return Move(size, dst, _part(src, access), None, widest, True)


def _part(address: Address, access: pairs.Access) -> Address:
    return Address(address.buffer, address.offset + access.offset, access.width)
