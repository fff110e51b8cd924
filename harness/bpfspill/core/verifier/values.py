"""What a register or a stack slot may hold, and what two paths give where they meet.

A value has a kind and a signed range: of the number itself, or of the pointer's offset. A pointer's
lowest bits may be known too. None stands for a value of which nothing is known.
Two places that hold the same object hold the same number, so a test of one bounds both.
"""

from typing import Final

from bpfspill.core.verifier import scalars
from bpfspill.core.verifier.scalars import ANY, Scalar, either, either_bits, sum_of_bits

# Kinds. Where paths disagree the later one is kept, since it is the one to be followed.
NUMBER: Final = 0
# `tag` is the size of its keys and `origin` that of its values, or 0.
MAP: Final = 1
# The program's context; `tag` is one of the layouts in truncation.py.
CONTEXT: Final = 2
# For these three, `tag` is the field that the pointer came from; see truncation.py.
PACKET: Final = 3
# A packet or stack pointer that is shifted left by 32, and one that has lost its upper half.
# `origin` is the site that did it.
SHIFTED: Final = 4
TRUNCATED: Final = 5
# An address in a data section; `tag` is the section, and `origin` the offset that was loaded.
DATA: Final = 6
# `tag` is a set of things to call, as `Program` numbers them.
CODE: Final = 7
FRAME: Final = 8

# Doubts. The verifier may know more of the value, as it does of an argument or a constant table.
VAGUE: Final = 1
# On some path it has another kind.
MIXED: Final = 2
# A stack pointer that was returned, or moved other than by an addition, at the site in `origin`.
MISCOMPUTED: Final = 4
# A stack pointer that the verifier may not take for one, so that only its depth counts. It has
# gone to a function that is verified apart, or may have been overwritten.
EXEMPT: Final = 8
# A pointer has had a register added to it, which a kernel may not know as well as we do.
INDEXED: Final = 16

# All frames share one space of addresses: r10 is 0 in the function under study, and SPAN more
# in each function that is called from there.
SPAN: Final = 1 << 32
HALF_SPAN: Final = 1 << 31
# Stack arguments are kept in the callee's part of that space, so far above its r10.
ARGUMENTS: Final = SPAN // 4


class Value:
    def __init__(self, kind: int, low: int, high: int, bits: int, unknown: int, doubts: int):
        self.kind = kind
        self.low = low
        self.high = high
        # Of the three lowest bits, those that are known to be set, and those that may be either.
        self.bits = bits
        self.unknown = unknown
        self.doubts = doubts
        # All that is known of a number.
        self.scalar = ANY
        self.tag = 0
        self.origin = 0

    def copy(self) -> "Value":
        twin = Value(self.kind, self.low, self.high, self.bits, self.unknown, self.doubts)
        twin.scalar, twin.tag, twin.origin = self.scalar, self.tag, self.origin
        return twin

    def key(self) -> tuple[object, ...]:
        if self.kind == NUMBER:
            return self.scalar, self.doubts
        offsets = (self.low, self.high, self.bits, self.unknown)
        return (self.kind, *offsets, self.doubts, self.tag, self.origin)

    def covers(self, other: "Value") -> bool:
        """Whether it allows all that the other does."""
        return (
            self.kind == other.kind
            and self.low <= other.low
            and self.high >= other.high
            and not (other.unknown | (self.bits ^ other.bits)) & ~self.unknown
            and not other.doubts & ~self.doubts
            and (self.kind != CODE or not other.tag & ~self.tag)
            and either(self.scalar, other.scalar, False) == self.scalar
        )


def number(scalar: Scalar, doubts: int = 0) -> Value:
    low, high = scalar.whole.signed
    value = Value(NUMBER, low, high, scalar.bits & 7, scalar.unknown & 7, doubts)
    value.scalar = scalar
    return value


def constant(value: int) -> Value:
    return number(scalars.constant(value))


def anything(doubts: int) -> Value:
    return Value(NUMBER, scalars.LEAST, scalars.MOST, 0, 7, doubts)


def pointer(kind: int, offset: int, tag: int = 0, doubts: int = 0) -> Value:
    value = Value(kind, offset, offset, offset & 7, 0, doubts)
    value.tag = tag
    return value


def floor_of(address: int) -> int:
    """The address that stands for "no lower bound" in the frame that holds this one."""
    return (address + HALF_SPAN) // SPAN * SPAN - HALF_SPAN


def top_of(address: int) -> int:
    """The address of r10 in the frame that holds this one."""
    return floor_of(address) + HALF_SPAN


def moved(base: Value, by: Value) -> Value:
    """A pointer plus a number. It stays in its own frame, and a bound that is lost stays lost."""
    result = base.copy()
    floor, ceiling = floor_of(base.low), floor_of(base.high) + SPAN - 1
    if base.low != floor:
        result.low = min(max(base.low + by.low, floor), floor + SPAN - 1)
    if base.high != ceiling:
        result.high = max(min(base.high + by.high, ceiling), result.low)
    bits, unknown = sum_of_bits(base.bits, base.unknown, by.bits, by.unknown)
    result.bits, result.unknown = bits & 7, unknown & 7
    result.doubts |= by.doubts & VAGUE
    return result


def join(old: Value | None, new: Value | None, widen: bool) -> Value | None:
    """What covers both; see `either`."""
    if old is new:
        return old
    if old is None or new is None or old.kind != new.kind:
        kept = new if old is None or (new is not None and new.kind > old.kind) else old
        if kept is None or kept.kind == NUMBER:
            return None
        result = kept.copy()
        result.doubts |= MIXED
        return result
    if old.kind == NUMBER:
        return number(either(old.scalar, new.scalar, widen), old.doubts | new.doubts)
    result = old.copy()
    result.bits, unknown = either_bits(old.bits, old.unknown, new.bits, new.unknown, widen)
    result.unknown = unknown & 7
    if new.low < old.low:
        result.low = floor_of(new.low) if widen else new.low
    if new.high > old.high:
        result.high = floor_of(new.high) + SPAN - 1 if widen else new.high
    result.doubts |= new.doubts
    if new.doubts & ~old.doubts & MISCOMPUTED:
        result.origin = new.origin
    if old.kind == CODE:
        result.tag |= new.tag
    elif old.kind == MAP:
        result.tag, result.origin = min(old.tag, new.tag), min(old.origin, new.origin)
    return result
