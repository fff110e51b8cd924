"""What the verifier makes of an operation on scalars, and of a branch on them.

These must be neither sharper nor blunter than its own: a left shift, for one, loses a range that
holds negative numbers.
"""

from functools import lru_cache
from typing import Final

from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    ANY_BIT,
    DIVIDE,
    EQUAL,
    LEFT,
    MULTIPLY,
    NEGATE,
    OR,
    ORDERINGS,
    REMAINDER,
    RIGHT,
    SHIFTS,
    SIGNED_RIGHT,
    SUBTRACT,
    XOR,
)
from bpfspill.core.verifier.scalars import (
    ALL_BITS,
    ANY,
    CACHED,
    LOW_HALF,
    Arc,
    Scalar,
    arc,
    between,
    common,
    constant,
    overlap,
    settled,
    sum_of_bits,
    with_bits,
)

# These move bits down, so the low half of their result doesn't follow from the operand's.
_DOWNWARDS: Final = (RIGHT, SIGNED_RIGHT, DIVIDE, REMAINDER)


@lru_cache(CACHED)
def computed(operation: int, wide: bool, a: Scalar, b: Scalar) -> Scalar:
    """A shift or a division must be by a constant."""
    if operation == NEGATE:
        return computed(SUBTRACT, wide, constant(0), a)
    if operation in SHIFTS:
        b = constant(b.bits & (63 if wide else 31))
    if not wide:
        a, b = extended(a, 32, operation == SIGNED_RIGHT), extended(b, 32, False)
    bits, unknown = _bits(operation, a, b)
    whole, half = _range(operation, a.whole, b.whole), _range(operation, a.half, b.half)
    if not wide:
        whole, bits, unknown = arc(0, LOW_HALF), bits & LOW_HALF, unknown & LOW_HALF
    elif operation in _DOWNWARDS:
        half = ANY.half
    elif operation == LEFT and b.bits == 32:
        low, high = a.half.signed
        whole = overlap(whole, arc(low << 32, high << 32)) or whole
    return settled(whole, half, bits, unknown) or ANY


@lru_cache(CACHED)
def extended(a: Scalar, width: int, is_signed: bool) -> Scalar:
    """Its low bits."""
    if width == 64:
        return a
    mask = (1 << width) - 1
    low_bits = arc(a.half.start, a.half.start + a.half.steps, mask)
    if is_signed and a.possible >> width - 1 & 1:
        result = between(*low_bits.signed)
        bits = with_bits(a.bits & mask, a.unknown | ALL_BITS & ~mask)
        return common(result, bits) or result
    half = a.half if width == 32 else ANY.half
    return settled(arc(*low_bits.unsigned), half, a.bits & mask, a.unknown & mask) or ANY


@lru_cache(CACHED)
def scaled(a: Scalar, factor: int) -> Scalar:
    """Its product with a constant. Unlike a multiplication's, the range may wrap."""
    if factor == 1:
        return a
    if factor < 0:
        return computed(NEGATE, True, scaled(a, -factor), ANY)
    whole, half = (
        arc(x.start * factor, (x.start + x.steps) * factor, x.mask) for x in (a.whole, a.half)
    )
    return settled(whole, half, *_bits_of_product(a, constant(factor))) or ANY


def _range(operation: int, a: Arc, b: Arc) -> Arc:
    mask, (low, high), (least, most) = a.mask, a.unsigned, b.unsigned
    if operation in (ADD, SUBTRACT):
        start = a.start + b.start if operation == ADD else a.start - b.start - b.steps
        return arc(start, start + a.steps + b.steps, mask)
    if operation == MULTIPLY:
        found = arc(low * least, high * most, mask) if high * most <= mask else arc(0, mask, mask)
        corners = [x * y for x in a.signed for y in b.signed]
        if max(max(corners), ~min(corners)) <= mask // 2:
            return overlap(found, arc(min(corners), max(corners), mask)) or found
        return found
    if operation == AND:
        return arc(0, min(high, most), mask)
    if operation == OR:
        return arc(max(low, least), mask, mask)
    if operation == LEFT and high << most <= mask // 2 + 1:
        return arc(low << most, high << most, mask)
    if operation in (RIGHT, SIGNED_RIGHT):
        low, high = a.unsigned if operation == RIGHT else a.signed
        return arc(low >> most, high >> most, mask)
    if operation == DIVIDE and least:
        return arc(low // most, high // most, mask)
    if operation == REMAINDER and least:
        return a if high < most else arc(0, most - 1, mask)
    return arc(0, mask, mask)


def _bits(operation: int, a: Scalar, b: Scalar) -> tuple[int, int]:
    either = a.unknown | b.unknown
    if operation == ADD:
        return sum_of_bits(a.bits, a.unknown, b.bits, b.unknown)
    if operation == SUBTRACT:
        # A bit is unknown if it is in either term, or if the extremes disagree on it.
        either |= (a.bits + a.unknown - b.bits) ^ (a.bits - b.bits - b.unknown)
        return (a.bits - b.bits) & ~either & ALL_BITS, either & ALL_BITS
    if operation == MULTIPLY:
        return _bits_of_product(a, b)
    if operation == AND:
        return a.bits & b.bits, either & a.possible & b.possible
    if operation == OR:
        return a.bits | b.bits, either & ~(a.bits | b.bits)
    if operation == XOR:
        return (a.bits ^ b.bits) & ~either, either
    if operation == LEFT:
        return a.bits << b.bits & ALL_BITS, a.unknown << b.bits & ALL_BITS
    if operation in (RIGHT, SIGNED_RIGHT):
        sign = 1 << 63 if operation == SIGNED_RIGHT else 0
        bits, unknown = (
            ((each ^ sign) - sign >> b.bits) & ALL_BITS for each in (a.bits, a.unknown)
        )
        return bits, unknown
    is_unchanged = operation == REMAINDER and a.whole.unsigned[1] < b.bits
    return (a.bits, a.unknown) if is_unchanged else (0, ALL_BITS)


def _bits_of_product(a: Scalar, b: Scalar) -> tuple[int, int]:
    """Long multiplication, with a row for each bit that may be set in one factor."""
    if a.is_constant:
        a, b = b, a
    bits, unknown, rows = a.bits * b.bits & ALL_BITS, 0, b.bits | b.unknown
    while rows and (a.unknown or b.unknown):
        row = rows & -rows
        doubt = a.unknown | (a.bits if b.unknown & row else 0)
        bits, unknown = sum_of_bits(bits, unknown, 0, doubt * row & ALL_BITS)
        rows -= row
    return bits, unknown


@lru_cache(CACHED)
def assuming(
    test: int, wide: bool, holds: bool, a: Scalar, b: Scalar
) -> tuple[Scalar, Scalar] | None:
    """Both operands on one side of a branch, or None if that side can't be taken."""
    x, y = a.of(wide), b.of(wide)
    left: Scalar | None
    right: Scalar | None
    if test == ANY_BIT:
        left, right = _with_any_bit(a, b, x.mask, holds), b
    elif test in ORDERINGS:
        is_signed, left_is_less, gap = ORDERINGS[test]
        gap = gap if holds else 1 - gap
        if left_is_less == holds:
            left, right = _ordered(a, b, gap, wide, is_signed)
        else:
            right, left = _ordered(b, a, gap, wide, is_signed)
    elif holds != (test == EQUAL):
        left = a if y.steps else _within(a, y.start + 1, y.start + y.mask, wide)
        right = b if x.steps else _within(b, x.start + 1, x.start + x.mask, wide)
    else:
        left, right = common(a, b if wide else _low_half(b)), common(b, a if wide else _low_half(a))
    return None if left is None or right is None else (left, right)


def pieces(a: Scalar, wide: bool, is_signed: bool) -> list[Scalar]:
    """Cuts it where it runs from the greatest number round to the least."""
    numbers = a.of(wide)
    least = numbers.mask // 2 + 1 if is_signed else 0
    first = (least - numbers.start) & numbers.mask
    if not 0 < first <= numbers.steps < numbers.mask:
        return [a]
    middle, end = numbers.start + first, numbers.start + numbers.steps
    found = [_within(a, numbers.start, middle - 1, wide), _within(a, middle, end, wide)]
    return [each for each in found if each]


def _ordered(
    lesser: Scalar, greater: Scalar, gap: int, wide: bool, is_signed: bool
) -> tuple[Scalar | None, Scalar | None]:
    x, y, every = lesser.of(wide), greater.of(wide), ANY.of(wide)
    low, high = (x.signed[0], y.signed[1]) if is_signed else (x.unsigned[0], y.unsigned[1])
    least, most = every.signed if is_signed else every.unsigned
    if low + gap > high:
        return None, None
    return _within(lesser, least, high - gap, wide), _within(greater, low + gap, most, wide)


def _with_any_bit(a: Scalar, b: Scalar, mask: int, holds: bool) -> Scalar | None:
    if not holds:
        return common(a, with_bits(0, ALL_BITS & ~(b.bits & mask)))
    tested = b.possible & mask
    if not a.possible & tested:
        return None
    return a if tested & tested - 1 else common(a, with_bits(tested, ALL_BITS & ~tested))


def _within(a: Scalar, low: int, high: int, wide: bool) -> Scalar | None:
    found = overlap(a.of(wide), arc(low, high, a.of(wide).mask))
    if found is None:
        return None
    if wide:
        return settled(found, a.half, a.bits, a.unknown)
    # With no upper half, a test of the lower one bounds the whole number.
    is_all = a.whole.unsigned[1] <= LOW_HALF and 0 <= low <= high <= LOW_HALF
    whole = overlap(a.whole, arc(low, high)) if is_all else a.whole
    return whole and settled(whole, found, a.bits, a.unknown)


def _low_half(a: Scalar) -> Scalar:
    """Any number with the same low half."""
    return Scalar(ANY.whole, a.half, a.bits & LOW_HALF, a.unknown | ALL_BITS & ~LOW_HALF)
