"""What the verifier knows of one number: a range, a range of its low half, and single bits.

A range is an arc on the circle of numbers, so it needs no sign: -3 to 5 is one, and so is "not 0".
"""

from functools import lru_cache
from typing import Final, NamedTuple

LEAST: Final = -(1 << 63)
MOST: Final = (1 << 63) - 1
ALL_BITS: Final = (1 << 64) - 1
MOST_32: Final = (1 << 31) - 1
LOW_HALF: Final = (1 << 32) - 1
CACHED: Final = 1 << 12


class Arc(NamedTuple):
    """From `start`, so many steps upwards. `mask` has a bit for each of the number's."""

    start: int
    steps: int
    mask: int

    @property
    def unsigned(self) -> tuple[int, int]:
        end = self.start + self.steps
        return (self.start, end) if end <= self.mask else (0, self.mask)

    @property
    def signed(self) -> tuple[int, int]:
        sign = self.mask // 2 + 1
        low = (self.start ^ sign) - sign
        return (low, low + self.steps) if low + self.steps < sign else (-sign, sign - 1)


def arc(low: int, high: int, mask: int = ALL_BITS) -> Arc:
    """Any integers will do: they wrap."""
    return Arc(low & mask, high - low, mask) if high - low < mask else Arc(0, mask, mask)


def overlap(a: Arc, b: Arc) -> Arc | None:
    """Where they overlap at both ends, the shorter one stands for the two pieces."""
    if a.steps > b.steps:
        a, b = b, a
    if b.steps == b.mask:
        return a
    start = (b.start - a.start) & a.mask
    end = start + b.steps - a.mask - 1
    if end < 0:
        return (
            arc(b.start, b.start + min(b.steps, a.steps - start), a.mask)
            if start <= a.steps
            else None
        )
    return a if start <= a.steps else Arc(a.start, min(a.steps, end), a.mask)


def _around(a: Arc, b: Arc) -> Arc:
    """The shortest that holds both."""
    ahead, behind = (b.start - a.start) & a.mask, (a.start - b.start) & a.mask
    from_a, from_b = max(a.steps, ahead + b.steps), max(b.steps, behind + a.steps)
    start, steps = (a.start, from_a) if from_a <= from_b else (b.start, from_b)
    return arc(start, start + steps, a.mask)


def _widened(old: Arc, new: Arc, step: int) -> Arc:
    """Most counters that go down stop at zero or one step above it, so those are tried first."""
    if _around(old, new) == old:
        return old
    (low, high), (new_low, new_high) = old.signed, new.signed
    if new_low < low:
        low = min(new_low, step) if new_low >= 0 else ~(old.mask // 2)
    return arc(low, old.mask // 2 if new_high > high else high, old.mask)


def _with_low_bits(whole: Arc | None, low: Arc) -> Arc | None:
    """Moves both ends in to a number whose low bits lie in `low`."""
    if whole is None or whole.steps == whole.mask:
        return whole
    first, last = whole.start, whole.start + whole.steps
    if (first - low.start) & low.mask > low.steps:
        first += (low.start - first) & low.mask
    last -= max(0, ((last - low.start) & low.mask) - low.steps)
    return arc(first, last, whole.mask) if first <= last else None


class Scalar(NamedTuple):
    whole: Arc
    half: Arc
    # The bits that are known to be set, and those that may be either.
    bits: int
    unknown: int

    @property
    def is_constant(self) -> bool:
        return not self.unknown

    @property
    def possible(self) -> int:
        """The bits that may be set."""
        return self.bits | self.unknown

    def of(self, wide: bool) -> Arc:
        return self.whole if wide else self.half


ANY: Final = Scalar(arc(0, ALL_BITS), arc(0, LOW_HALF, LOW_HALF), 0, ALL_BITS)


@lru_cache(CACHED)
def constant(number: int) -> Scalar:
    return Scalar(arc(number, number), arc(number, number, LOW_HALF), number & ALL_BITS, 0)


def between(low: int, high: int) -> Scalar:
    return settled(arc(low, high), ANY.half, 0, ALL_BITS) or ANY


def with_bits(bits: int, unknown: int) -> Scalar:
    return settled(ANY.whole, ANY.half, bits, unknown) or ANY


def common(a: Scalar, b: Scalar) -> Scalar | None:
    """What both allow, or None if that is nothing."""
    if a == b or b is ANY:
        return a
    whole, half = overlap(a.whole, b.whole), overlap(a.half, b.half)
    if whole is None or half is None or (a.bits ^ b.bits) & ~(a.unknown | b.unknown):
        return None
    return settled(whole, half, a.bits | b.bits, a.unknown & b.unknown)


def either(old: Scalar, new: Scalar, widen: bool) -> Scalar:
    """What covers both. To widen is to give up each bound that moves, so that a loop settles."""
    if old == new:
        return old
    bits, unknown = either_bits(old.bits, old.unknown, new.bits, new.unknown, widen)
    if not widen:
        return Scalar(_around(old.whole, new.whole), _around(old.half, new.half), bits, unknown)
    step = unknown & -unknown
    whole, half = _widened(old.whole, new.whole, step), _widened(old.half, new.half, step)
    return Scalar(whole, half, bits, unknown)


def either_bits(
    bits: int, unknown: int, new: int, new_unknown: int, widen: bool
) -> tuple[int, int]:
    differing = new_unknown | (bits ^ new)
    if widen and differing & ~unknown:
        # Every bit from the lowest one that differs, or a counter would settle a bit at a time.
        differing = -(differing & -differing) & ALL_BITS
    return bits & ~differing, unknown | differing


def sum_of_bits(bits: int, unknown: int, more: int, more_unknown: int) -> tuple[int, int]:
    """A bit of the sum is unknown if it is in either term, or if a carry into it is."""
    least = bits + more
    varying = ((least ^ (least + unknown + more_unknown)) | unknown | more_unknown) & ALL_BITS
    return least & ~varying & ALL_BITS, varying


@lru_cache(CACHED)
def settled(whole: Arc, half: Arc, bits: int, unknown: int) -> Scalar | None:
    """Lets the ranges and the bits narrow one another."""
    for _ in range(2):
        wide = _within_bits(whole, bits, unknown)
        narrow = _within_bits(half, bits & LOW_HALF, unknown & LOW_HALF)
        if wide is None or narrow is None:
            return None
        narrow = overlap(narrow, arc(wide.start, wide.start + wide.steps, LOW_HALF))
        if narrow is not None and wide.start >> 32 == (wide.start + wide.steps) >> 32:
            wide = _with_low_bits(wide, narrow)
        if narrow is None or wide is None:
            return None
        whole, half = wide, narrow
        for each in (whole, half):
            low, high = each.unsigned
            shared = each.mask & -(1 << (low ^ high).bit_length())
            if (bits ^ low) & shared & ~unknown:
                return None
            bits, unknown = bits | low & shared, unknown & ~shared
    return Scalar(whole, half, bits, unknown) if unknown else constant(bits)


@lru_cache(CACHED)
def tightened(a: Scalar) -> Scalar | None:
    """Moves the ends of each range in to a number that the low bits allow."""
    fixed = (a.unknown & -a.unknown) - 1 & LOW_HALF
    low_bits = Arc(a.bits & fixed, 0, fixed)
    half = _with_low_bits(a.half, low_bits)
    whole = _with_low_bits(_with_low_bits(a.whole, a.half), low_bits)
    if whole is None or half is None:
        return None
    return a if (whole, half) == (a.whole, a.half) else settled(whole, half, a.bits, a.unknown)


def tight_common(a: Scalar, b: Scalar) -> Scalar | None:
    found = common(a, b)
    return None if found is None else tightened(found)


def _within_bits(numbers: Arc, bits: int, unknown: int) -> Arc | None:
    sign = unknown & numbers.mask // 2 + 1
    return overlap(numbers, arc(bits - sign, (bits | unknown) - sign, numbers.mask))
