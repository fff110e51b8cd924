"""Follows packet pointers, to find those that lose their upper half.

The context declares data, data_end and data_meta as 32-bit fields, but the kernel rewrites each
load of one into a load of a 64-bit pointer. Whatever then zero-extends the value, as a surviving
MOV_32_64 or a shift pair does, leaves a number. That can't be dereferenced, and comparing it
proves no byte to be in the packet. Some contexts declare them with 64 bits, and a cast does the
same to those. A load of less than the whole field is refused in itself.

Where the section doesn't tell the kind of program, the context is vague and only the use as an
address counts: no other 32-bit field can be dereferenced either.

A pointer into the stack that loses its upper half is followed in the same way.
"""

from typing import Final

from bpfspill.core.verifier.arithmetic import (
    negated,
)
from bpfspill.core.verifier.helpers import (
    MESSAGE_FIELDS,
    PACKET_FIELDS,
    SOCKET_BUFFER_FIELDS,
    SOCKET_BUFFER_PROGRAMS,
    SOCKET_OPERATION_FIELDS,
    TRACING_PROGRAMS,
    XDP_FIELDS,
)
from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    LEFT,
    MOVE,
    RIGHT,
    SIGNED_RIGHT,
    SUBTRACT,
)
from bpfspill.core.verifier.scalars import LOW_HALF
from bpfspill.core.verifier.state import CHECKED_BYTES, TRUNCATED_BOUND, State
from bpfspill.core.verifier.trace import (
    READS_PART,
    TRUNCATES,
    TRUNCATES_ADDRESS,
    TRUNCATES_BOUND,
    Trace,
)
from bpfspill.core.verifier.values import (
    CONTEXT,
    EXEMPT,
    FRAME,
    HALF_SPAN,
    MIXED,
    NUMBER,
    PACKET,
    SHIFTED,
    TRUNCATED,
    VAGUE,
    Value,
    moved,
    pointer,
)

# The tag of a pointer that came from r10, and from no field.
OF_STACK: Final = -1
# Layouts of a context.
NO_PACKET: Final = 0
_XDP: Final = 1
_SOCKET_BUFFER: Final = 2
_EITHER: Final = 3
_MESSAGE: Final = 4
_SOCKET_OPERATION: Final = 5
# By layout, the bytes of each packet pointer's field, and their names by offset.
_FIELDS: Final[list[tuple[int, dict[int, str]]]] = [
    (4, {}),
    (4, XDP_FIELDS),
    (4, SOCKET_BUFFER_FIELDS),
    (4, PACKET_FIELDS),
    (8, MESSAGE_FIELDS),
    (8, SOCKET_OPERATION_FIELDS),
]
# Any other tag of a packet pointer is a position here.
FIELD_NAMES: Final = sorted({name for _, fields in _FIELDS for name in fields.values()})


def context_of(program_type: str) -> Value:
    """What r1 holds on entry."""
    if program_type.startswith("xdp"):
        return pointer(CONTEXT, 0, _XDP)
    if program_type in SOCKET_BUFFER_PROGRAMS:
        return pointer(CONTEXT, 0, _SOCKET_BUFFER)
    if program_type in ("sk_msg", "sk_reuseport"):
        return pointer(CONTEXT, 0, _MESSAGE)
    if program_type == "sockops":
        return pointer(CONTEXT, 0, _SOCKET_OPERATION)
    if program_type in TRACING_PROGRAMS:
        return pointer(CONTEXT, 0, NO_PACKET)
    return pointer(CONTEXT, 0, _EITHER, VAGUE)


def has_packet(program_type: str) -> bool:
    """Whether its context is sure to hold packet pointers."""
    return context_of(program_type).tag not in (NO_PACKET, _EITHER)


def holds_packet_pointer(layout: int, offset: int) -> bool:
    return offset in _FIELDS[layout][1]


def loaded_pointer(context: Value, offset: int, size: int, site: int, trace: Trace) -> Value | None:
    """What a load from the context gives, if that is a packet pointer."""
    width, fields = _FIELDS[context.tag]
    name = fields.get(offset & -width)
    if name is None:
        return None
    tag = FIELD_NAMES.index(name)
    if size < width and not context.doubts & VAGUE:
        trace.suspect(site, READS_PART, tag, not context.doubts & MIXED)
    return pointer(PACKET, 0, tag, context.doubts) if size == width and offset in fields else None


def low_half(value: Value, refused: bool, site: int, trace: Trace) -> Value | None:
    """`refused` says that kernels object to this very way of taking it."""
    value = _as_packet(value)
    if value.kind != PACKET:
        return value if value.kind == TRUNCATED else None
    if refused and not value.doubts & VAGUE:
        trace.suspect(site, TRUNCATES, value.tag, not value.doubts & MIXED)
    result = value.copy()
    result.kind, result.origin = TRUNCATED, site
    return result


def _as_packet(value: Value) -> Value:
    """Only for the frame under study. A callee's own are left to its own walk."""
    if value.kind != FRAME or value.low >= HALF_SPAN or value.doubts & EXEMPT:
        return value
    return pointer(PACKET, 0, OF_STACK, value.doubts & MIXED)


def computed(
    operation: int, wide: bool, value: Value, operand: Value, site: int, trace: Trace
) -> Value | None:
    """The result of an operation on a packet pointer, or on what is left of one."""
    amount = operand.low if operand.kind == NUMBER and operand.low == operand.high else None
    if value.kind == SHIFTED:
        if not (wide and amount == 32 and operation in (RIGHT, SIGNED_RIGHT)):
            return None
        value = value.copy()
        value.kind = TRUNCATED
        return value
    if operation == MOVE or (operation == AND and amount == LOW_HALF):
        return low_half(value, operation == AND, site, trace)
    if operation == LEFT and wide and amount == 32:
        half = low_half(value, True, site, trace)
        if half is None:
            return None
        result = half.copy()
        result.kind = SHIFTED
        return result
    if amount is None and (value.doubts & VAGUE or operation != ADD):
        return None
    if operation == SUBTRACT and wide:
        return moved(value, negated(operand))
    if operation != ADD or operand.kind != NUMBER:
        return None
    return moved(value, operand) if wide else low_half(value, True, site, trace)


def compared(a: Value, b: Value, wide: bool, state: State, site: int, trace: Trace) -> None:
    """Notes what a comparison of two packet pointers proves, or fails to."""
    if (a.doubts | b.doubts) & VAGUE or OF_STACK in (a.tag, b.tag):
        return
    if wide and a.kind == PACKET and b.kind == PACKET:
        checked = state.registers[CHECKED_BYTES]
        most = max(a.high, b.high, 0 if checked is None else checked.high)
        state.registers[CHECKED_BYTES] = pointer(PACKET, most)
        state.registers[TRUNCATED_BOUND] = None
    else:
        culprit = a if a.kind == TRUNCATED else b
        state.registers[TRUNCATED_BOUND] = low_half(culprit, False, site, trace)


def accessed(base: Value, end: int, state: State, trace: Trace) -> None:
    """`end` is the offset from `base` of the byte after the access."""
    if base.kind == TRUNCATED:
        trace.suspect(base.origin, TRUNCATES_ADDRESS, base.tag, True)
        return
    bound, checked = state.registers[TRUNCATED_BOUND], state.registers[CHECKED_BYTES]
    if bound is not None and (checked is None or base.low + end > checked.high):
        trace.suspect(bound.origin, TRUNCATES_BOUND, bound.tag, not bound.doubts & MIXED)
