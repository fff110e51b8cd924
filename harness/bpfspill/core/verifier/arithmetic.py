"""The operations of operations.py on the numbers of one function's walk.

That walk bounds a frame's depth for every kernel, so it must not be sharper than the oldest: a
quotient or a remainder, for one, is unknown.
"""

from bpfspill.core.verifier import operations
from bpfspill.core.verifier.opcodes import (
    ADD,
    DIVIDE,
    LEFT,
    MULTIPLY,
    NEGATE,
    REMAINDER,
    SHIFTS,
    SUBTRACT,
    SWAP,
)
from bpfspill.core.verifier.scalars import LEAST, MOST, between, common, tightened, with_bits
from bpfspill.core.verifier.values import VAGUE, Value, anything, constant, number


def compute(operation: int, wide: bool, a: Value, b: Value) -> Value:
    is_varying_shift = operation in SHIFTS and b.low != b.high
    if operation in (DIVIDE, REMAINDER) or operation >= SWAP or is_varying_shift:
        return extended(anything(VAGUE), 64 if wide else 32, False)
    result = operations.computed(operation, wide, a.scalar, b.scalar)
    if wide and (_has_lost_one_bound(a) or _has_lost_one_bound(b)):
        low, high = _without_wrapping(operation, a, b)
        bits = with_bits(result.bits, result.unknown)
        if (low, high) != (LEAST, MOST):
            result = common(between(low, high), bits) or result
    return number(result, a.doubts | b.doubts)


def negated(a: Value) -> Value:
    return compute(SUBTRACT, True, constant(0), a)


def extended(a: Value, width: int, is_signed: bool) -> Value:
    """Its low bits. Where that changes nothing, it is the same number."""
    result = operations.extended(a.scalar, width, is_signed)
    return a if result == a.scalar else number(result, a.doubts)


def assuming(test: int, wide: bool, holds: bool, a: Value, b: Value) -> tuple[Value, Value] | None:
    """Both operands on one side of a branch, or None if that side can't be taken."""
    found = operations.assuming(test, wide, holds, a.scalar, b.scalar)
    if found is None:
        return None
    # A counter that steps by 8 and isn't 0 is at least 8.
    x, y = tightened(found[0]), tightened(found[1])
    if x is None or y is None:
        return None
    return a if x == a.scalar else number(x, a.doubts), b if y == b.scalar else number(y, b.doubts)


def _has_lost_one_bound(value: Value) -> bool:
    return (value.low == LEAST) != (value.high == MOST)


def _without_wrapping(operation: int, a: Value, b: Value) -> tuple[int, int]:
    """A bound that a loop has widened away stays lost, and doesn't spoil the other one."""
    if operation == NEGATE:
        return _without_wrapping(SUBTRACT, constant(0), a)
    if operation == LEFT:
        return _without_wrapping(MULTIPLY, a, constant(1 << b.low % 64))
    if operation == MULTIPLY and min(a.low, b.low) >= 0:
        return min(a.low * b.low, MOST), MOST
    if operation not in (ADD, SUBTRACT):
        return LEAST, MOST
    least, most = (b.low, b.high) if operation == ADD else (-b.high, -b.low)
    low = LEAST if min(a.low, least) <= -MOST else a.low + least
    high = MOST if max(a.high, most) >= MOST else a.high + most
    return (low, high) if LEAST <= low <= high <= MOST else (LEAST, MOST)
