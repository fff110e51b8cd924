"""Words what the verifier refuses in one function, whatever its depth."""

from collections.abc import Iterator

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.following import Followed
from bpfspill.core.verifier.helpers import PACKET_FIELDS, TRAP
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.outline import NO_FALL_THROUGH
from bpfspill.core.verifier.program import Body, Program
from bpfspill.core.verifier.trace import (
    MISALIGNED,
    MISCOMPUTES,
    TRUNCATES,
    TRUNCATES_ADDRESS,
    TRUNCATES_BOUND,
    split_site,
)
from bpfspill.llvm.formats.instructions import ACCESS_BYTES, EXIT

_USES = {
    TRUNCATES: "",
    TRUNCATES_BOUND: " and used as a bound",
    TRUNCATES_ADDRESS: " and used as an address",
}


def refusals(program: Program, followed: Followed, linux: Linux) -> list[Fault]:
    """One of each kind for each source line; without lines, the first of each kind."""
    found: dict[tuple[Kind, str, int], Fault] = {}
    owner = followed.body
    for kind, body, index, what, lifts in (
        *_of_shape(owner),
        *_certain_trap(program, owner),
        *_of_values(program, followed),
    ):
        if lifts and linux >= lifts:
            continue
        file, line = program.btf.place(body.function, index)
        inside = "" if body is owner else f" of {body.function.name}"
        message = f"{what}, at instruction {index}{inside}" if body.code else what
        fault = Fault(kind, owner.function.name, message, file, line)
        found.setdefault((kind, file, line), kernels.until(lifts, fault) if lifts else fault)
    return list(found.values())


# The kind, the function and the instruction, the words, and the first kernel that takes it.
_Refusal = tuple[Kind, Body, int, str, Linux | None]


def _of_shape(body: Body) -> Iterator[_Refusal]:
    for index in body.blocks.stray_jumps:
        yield Kind.STRAY_JUMP, body, index, "a jump lands on no instruction of the function", None
    if not body.code or body.code[-1].opcode not in NO_FALL_THROUGH:
        what = "the code runs off the end of the function, which has no exit there"
        yield Kind.STRAY_JUMP, body, max(len(body.code) - 1, 0), what, None
    # A jump that goes astray leaves its real target unreachable, which is no second fault.
    for index in [] if body.blocks.stray_jumps else body.blocks.unreachable():
        yield Kind.UNREACHABLE_CODE, body, index, "no path leads to the code", None
    for index in body.outline.stack_arguments[:1]:
        what = "an argument after the fifth is passed on the stack, through r11"
        yield Kind.STACK_ARGUMENTS, body, index, what, kernels.STACK_ARGUMENTS
    for index in body.outline.misaligned:
        yield _misaligned(body, index, body.code[index].offset)


def _certain_trap(program: Program, body: Body) -> Iterator[_Refusal]:
    """The verifier refuses a trap that it reaches. One behind a branch or a call may be dead."""
    traps = [index for index, callee in body.callees.items() if program.name(callee) == TRAP]
    if not traps or body.is_called:
        return
    blocks, reached = body.blocks, []
    pending, seen = [0], {0}
    while pending:
        start = pending.pop()
        end = blocks.end_of(start)
        if inside := [index for index in traps if start <= index < end]:
            reached += inside
        elif body.code[end - 1].opcode == EXIT:
            return
        else:
            pending += set(blocks.successors[start]) - seen
            seen.update(blocks.successors[start])
    if reached:
        what = "every path ends in a trap, as after the use of an uninitialised variable"
        yield Kind.CERTAIN_TRAP, body, min(reached), what, None


def _of_values(program: Program, followed: Followed) -> Iterator[_Refusal]:
    # At one site the most severe reason comes first, and so is the one that is kept.
    suspects = followed.trace.suspects
    for site, reason in sorted(suspects, key=lambda key: (key[0], -key[1])):
        (number, index), detail = split_site(site), suspects[site, reason].detail
        body = program.body(number)
        assert body
        if reason == MISALIGNED:
            yield _misaligned(body, index, detail)
        elif reason == MISCOMPUTES:
            what = "a pointer into the stack is moved by a subtraction or an OR, not an addition"
            yield Kind.STACK_ARITHMETIC, body, index, what, None
        else:
            what = f"the packet pointer {PACKET_FIELDS[detail]} is truncated to 32 bits"
            lifts = kernels.POINTERS_DECAY if reason == TRUNCATES else None
            yield Kind.TRUNCATED_PACKET_POINTER, body, index, what + _USES[reason], lifts


def _misaligned(body: Body, index: int, address: int) -> _Refusal:
    size = ACCESS_BYTES[body.code[index].opcode >> 3 & 3]
    place = f"at r10{address:+}" if address else "at an offset that varies"
    what = f"a stack access of {size} bytes {place} is not aligned to its size"
    return Kind.MISALIGNED_STACK_ACCESS, body, index, what, None
