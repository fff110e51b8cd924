"""Words what the verifier refuses in one function, whatever its depth."""

from collections.abc import Iterator
from typing import NamedTuple

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.following import Followed
from bpfspill.core.verifier.helpers import HELPER_COUNT
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.outline import NO_FALL_THROUGH, is_read_next
from bpfspill.core.verifier.program import Body, Program, members
from bpfspill.core.verifier.trace import (
    MISALIGNED,
    MISCOMPUTES,
    OVERRUNS,
    READS_PART,
    SIZE_UNBOUNDED,
    SPILLS_TO_CALLER,
    SPOILS,
    TRAPS,
    TRUNCATES,
    TRUNCATES_ADDRESS,
    TRUNCATES_BOUND,
    UNBOUNDED,
    site_of,
    split_site,
)
from bpfspill.core.verifier.truncation import FIELD_NAMES, OF_STACK
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    ALU,
    ALU64,
    CALL,
    CALL_REGISTER,
    EXIT,
    JUMP_REGISTER,
    SIGN_EXTENDING_ACCESS,
)

_USES = {
    TRUNCATES: "",
    TRUNCATES_BOUND: " and used as a bound",
    TRUNCATES_ADDRESS: " and used as an address",
}
_WORDS = {
    SIZE_UNBOUNDED: (
        Kind.ACCESS_ABOVE_FRAME,
        "a stack buffer has a size that the verifier can't bound",
    ),
    SPILLS_TO_CALLER: (
        Kind.ESCAPING_STACK_POINTER,
        "a pointer into the stack is stored in a caller's frame",
    ),
    TRAPS: (
        Kind.CERTAIN_TRAP,
        "the verifier reaches a trap, as after the use of an uninitialised variable",
    ),
}


class _Refusal(NamedTuple):
    kind: Kind
    body: Body
    at: int
    what: str
    # The first kernel that takes it.
    lifts: Linux | None = None


def refusals(
    program: Program, followed: Followed, targets: dict[int, int], linux: Linux
) -> list[Fault]:
    """One of each kind for each source line; without lines, the first of each kind."""
    found: dict[tuple[Kind, str, int], Fault] = {}
    owner = followed.body
    every = (
        *_of_shape(owner),
        *_of_calls(program, owner),
        *_of_indirect_calls(program, owner, targets),
        *_of_values(program, followed),
    )
    # What no kernel lifts comes first, and so is the one that is kept.
    for kind, body, index, what, lifts in sorted(every, key=lambda each: each.lifts is not None):
        if lifts and linux >= lifts:
            continue
        file, line = program.btf.place(body.function, index)
        inside = "" if body is owner else f" of {body.function.name}"
        message = f"{what}, at instruction {index}{inside}" if body.code else what
        fault = Fault(kind, owner.function.name, message, file, line)
        found.setdefault((kind, file, line), kernels.until(lifts, fault) if lifts else fault)
    return list(found.values())


def _of_shape(body: Body) -> Iterator[_Refusal]:
    for index in body.blocks.stray_jumps:
        yield _Refusal(
            Kind.STRAY_JUMP, body, index, "a jump lands on no instruction of the function"
        )
    if not body.code or body.code[-1].opcode not in NO_FALL_THROUGH:
        what = "the code runs off the end of the function, which has no exit there"
        yield _Refusal(Kind.STRAY_JUMP, body, max(len(body.code) - 1, 0), what)
    # A jump that goes astray leaves its real target unreachable, which is no second fault.
    for index in [] if body.blocks.stray_jumps else body.blocks.unreachable():
        yield _Refusal(Kind.UNREACHABLE_CODE, body, index, "no path leads to the code")
    for index in (at for at in body.outline.jumps if body.code[at].opcode == JUMP_REGISTER):
        what = "a jump goes through a table (build with -fno-jump-tables, and use no computed goto)"
        yield _Refusal(Kind.INDIRECT_JUMP, body, index, what, kernels.INDIRECT_JUMPS)
    for index in body.outline.stack_arguments[:1]:
        what = "an argument after the fifth is passed on the stack, through r11"
        yield _Refusal(Kind.STACK_ARGUMENTS, body, index, what, kernels.STACK_ARGUMENTS)
    for index in body.outline.misaligned:
        yield _misaligned(body, index, body.code[index].offset)
    for index in body.outline.above_frame:
        opcode, _, _, offset, _ = body.code[index]
        yield _overrun(body, index, offset + ACCESS_BYTES[opcode >> 3 & 3])
    for index in body.outline.frame_pointer_writes:
        yield _Refusal(Kind.STACK_ARITHMETIC, body, index, "r10 is changed, and it is read-only")


def _of_calls(program: Program, body: Body) -> Iterator[_Refusal]:
    for index in body.stray_calls:
        what = f"a call goes to {program.name(body.callees[index])}, where no function starts"
        yield _Refusal(Kind.STRAY_JUMP, body, index, what)
    seen: set[int] = set()
    for index in body.callees:
        if is_read_next(body.code, index + 1, 2, seen):
            what = "a result of more than 8 bytes comes back in r0 and r2"
            yield _Refusal(Kind.RESULT_PAIR, body, index, what, kernels.RESULT_PAIRS)


def _of_indirect_calls(program: Program, body: Body, targets: dict[int, int]) -> Iterator[_Refusal]:
    for index in body.outline.calls if body.outline.calls_through_register else ():
        opcode, _, _, _, imm = body.code[index]
        if opcode != CALL_REGISTER:
            continue
        found = members(targets.get(site_of(body.number, index), 0))
        is_helper = any(0 < number < HELPER_COUNT for number in found)
        advice = "make the helper's pointer const, and call it" if is_helper else "call each callee"
        what = f"a call goes through a register ({advice} directly)"
        # LLVM before 19 puts the register in the immediate, which no kernel takes.
        is_lifted = found and not imm and all(map(program.may_be_called_indirectly, found))
        lifts = kernels.INDIRECT_CALLS if is_lifted else None
        yield _Refusal(Kind.INDIRECT_CALL, body, index, what, lifts)


def _of_values(program: Program, followed: Followed) -> Iterator[_Refusal]:
    # At one site the most severe reason comes first.
    suspects = followed.trace.suspects
    for site, reason in sorted(suspects, key=lambda key: (key[0], -key[1])):
        number, index = split_site(site)
        body = program.body(number)
        assert body
        refusal = _of_suspect(body, index, reason, suspects[site, reason].detail)
        yield refusal._replace(lifts=followed.lifted_in.get((site, reason), refusal.lifts))


def _of_suspect(body: Body, index: int, reason: int, detail: int) -> _Refusal:
    if reason == MISALIGNED:
        return _misaligned(body, index, detail)
    if reason == OVERRUNS:
        return _overrun(body, index, detail)
    if reason in _WORDS:
        kind, what = _WORDS[reason]
        return _Refusal(kind, body, index, what)
    if reason in (SPOILS, MISCOMPUTES):
        return _spoilt(body, index, _lifted(body, index) if reason == SPOILS else None)
    return _truncated(body, index, reason, detail)


def _truncated(body: Body, index: int, reason: int, tag: int) -> _Refusal:
    kind, pointer = Kind.STACK_ARITHMETIC, "a pointer into the stack"
    if tag != OF_STACK:
        kind, pointer = Kind.TRUNCATED_PACKET_POINTER, f"the packet pointer {FIELD_NAMES[tag]}"
    if reason == READS_PART and body.code[index].opcode & 0xE0 == SIGN_EXTENDING_ACCESS:
        return _Refusal(kind, body, index, f"{pointer} is loaded as a signed number")
    if reason == READS_PART:
        return _Refusal(kind, body, index, f"only a part of {pointer} is loaded")
    lifts = _lifted(body, index) if reason == TRUNCATES else None
    return _Refusal(kind, body, index, f"{pointer} is truncated to 32 bits{_USES[reason]}", lifts)


def _lifted(body: Body, index: int) -> Linux:
    """The first kernel that lets this instruction make something else of a pointer."""
    is_operation = body.code[index].opcode & 7 in (ALU, ALU64)
    return kernels.POINTERS_DECAY if is_operation else kernels.UNUSED_POINTERS_PASS


def _spoilt(body: Body, index: int, lifts: Linux | None) -> _Refusal:
    if body.code[index].opcode == EXIT:
        what = "a pointer into the stack is returned, or left in r0"
        return _Refusal(Kind.ESCAPING_STACK_POINTER, body, index, what, lifts)
    what = "a pointer into the stack is changed other than by a 64-bit addition"
    return _Refusal(Kind.STACK_ARITHMETIC, body, index, what, lifts)


def _overrun(body: Body, index: int, excess: int) -> _Refusal:
    is_call = body.code[index].opcode in (CALL, CALL_REGISTER)
    subject = "a buffer that goes to a call" if is_call else "a stack access"
    what = f"{subject} can run {excess} byte{'s' * (excess != 1)} past the top of the frame"
    if excess == UNBOUNDED:
        what = f"{subject} has an index that the verifier can't bound"
    return _Refusal(Kind.ACCESS_ABOVE_FRAME, body, index, what)


def _misaligned(body: Body, index: int, address: int) -> _Refusal:
    size = ACCESS_BYTES[body.code[index].opcode >> 3 & 3]
    place = f"at r10{address:+}" if address else "at an offset that varies"
    what = f"a stack access of {size} bytes {place} is not aligned to its size"
    return _Refusal(Kind.MISALIGNED_STACK_ACCESS, body, index, what)
