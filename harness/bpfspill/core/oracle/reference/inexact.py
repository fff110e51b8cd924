"""Arithmetic where an operand is poison, an address, or has unknown bits.

A bit of a result is known only if it is the same for every choice of the operands' unknown bits,
and a result that is poison for any choice is poison. Erring that way loses a comparison at worst.
"""

import operator
from collections.abc import Callable

from bpfspill.core.oracle.execute.machine import signed
from bpfspill.core.oracle.reference.storage import Place
from bpfspill.core.oracle.reference.values import (
    ADDRESS_BITS,
    POISON,
    Address,
    Bits,
    Discarded,
    Ordering,
    Unknown,
    Value,
    bits_of,
    needed,
    ones,
    partly,
    unspecified,
)

Test = Callable[[int, int], bool]

# No local or global lies in the first page or from here up, which is left to outside memory.
NULL_PAGE_BYTES = 4096
FIRST_HIGH_ADDRESS = 1 << 56


def binary(opcode: str, left: Value, right: Value, bits: int, flags: frozenset[str]) -> Value:
    if left is POISON or right is POISON:
        return POISON
    if (moved := _address_arithmetic(opcode, left, right)) is not None:
        return POISON if flags and not _stays_inside(opcode, left, right, moved) else moved
    a, b = bits_of(left), bits_of(right)
    is_undef, every = a.is_undef or b.is_undef, ones(bits)
    if opcode in ("shl", "lshr", "ashr"):
        return _shifted(opcode, a, b, bits, flags)
    if opcode == "and":
        may_be_set = (a.known | a.mask) & (b.known | b.mask)
        return partly(a.known & b.known, may_be_set & (a.mask | b.mask), is_undef)
    if opcode == "or":
        if flags and (a.known | a.mask) & (b.known | b.mask):
            return POISON
        return partly(a.known | b.known, (a.mask | b.mask) & ~(a.known | b.known), is_undef)
    if opcode == "xor":
        return partly(a.known ^ b.known, a.mask | b.mask, is_undef)
    compute = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}[opcode]
    largest = compute(a.known | a.mask, b.known | b.mask)
    if flags and (opcode == "sub" or largest >> bits - ("nsw" in flags)):
        return POISON
    # Carries only go up, so the bits below the lowest unknown one are settled.
    unknown = a.mask | b.mask
    mask = every & -(unknown & -unknown)
    if opcode != "sub":
        mask &= ones(largest.bit_length())
    return partly(compute(a.known, b.known) & every, mask, is_undef)


def divided(left: Value, right: Value, bits: int, is_signed: bool, is_exact: bool) -> Value:
    divisor = needed(right, "a divisor")
    if not divisor or (is_signed and divisor == ones(bits)):
        raise Discarded("a division may be undefined")
    if left is POISON or is_exact:
        return POISON
    return Unknown(0, ones(bits), bits_of(left).is_undef)


def resized(value: Value, old: int, new: int, is_signed: bool, flags: frozenset[str]) -> Value:
    if value is POISON or old == new:
        return value
    known, mask, is_undef = bits_of(value)
    if flags and (known | mask) >> min(old, new) - (flags != {"nuw"}):
        return POISON
    if is_signed:
        known, mask = signed(known, old), signed(mask, old)
    return partly(known & ones(new), mask & ones(new), is_undef)


def share_sign(left: Value, right: Value, sign: int) -> bool:
    if left is POISON or right is POISON:
        return False
    if isinstance(left, Address) and isinstance(right, Address):
        return left.storage is right.storage
    a, b = bits_of(left), bits_of(right)
    return not (a.mask | b.mask | a.known ^ b.known) & sign


def compared(test: Test, left: Value, right: Value, bias: int) -> Value:
    """`bias` is the sign bit for a signed test, and 0 for any other."""
    if left is POISON or right is POISON:
        return POISON
    is_equality = test in (operator.eq, operator.ne)
    if isinstance(left, Address) and isinstance(right, Address) and left.storage is right.storage:
        if is_equality or (_is_inside(left) and _is_inside(right)):
            return int(test(left.offset, right.offset))
    elif is_equality and (_differs(left, right) or _differs(right, left)):
        return int(test is operator.ne)
    a, b = bits_of(left), bits_of(right)
    (a_low, a_high), (b_low, b_high) = _range(left, a, bias), _range(right, b, bias)
    if is_equality:
        if (a.known ^ b.known) & ~(a.mask | b.mask) or a_high < b_low or b_high < a_low:
            return int(test is operator.ne)
    elif test(a_low, b_high) == test(a_high, b_low):
        return int(test(a_low, b_high))
    return Unknown(0, 1, a.is_undef or b.is_undef)


def either(first: Value, second: Value, is_undef: bool) -> Value:
    """What a select gives when its condition is unknown."""
    if isinstance(first, list) and isinstance(second, list):
        return [either(a, b, is_undef) for a, b in zip(first, second, strict=True)]
    if first is POISON or second is POISON:
        return POISON
    a, b = bits_of(first), bits_of(second)
    mask = a.mask | b.mask | a.known ^ b.known
    return partly(a.known, mask, is_undef or a.is_undef or b.is_undef)


def _range(value: Value, bits: Bits, bias: int) -> tuple[int, int]:
    lowest = (bits.known ^ bias) & ~bits.mask
    skips_zero = isinstance(value, Ordering) and lowest == bias
    return lowest + skips_zero, lowest | bits.mask


def _shifted(opcode: str, value: Bits, count: Bits, bits: int, flags: frozenset[str]) -> Value:
    may_be_set, by = value.known | value.mask, count.known
    if (by | count.mask) >= bits or (flags and count.mask):
        return POISON
    if count.mask:
        return Unknown(0, ones(bits), value.is_undef or count.is_undef)
    if opcode == "shl":
        if flags and may_be_set >> bits - by - ("nsw" in flags):
            return POISON
        known, mask = value.known << by, value.mask << by
    elif flags and may_be_set & ones(by):
        return POISON
    elif opcode == "lshr":
        known, mask = value.known >> by, value.mask >> by
    else:
        known, mask = signed(value.known, bits) >> by, signed(value.mask, bits) >> by
    return partly(known & ones(bits), mask & ones(bits), value.is_undef)


def _address_arithmetic(opcode: str, left: Value, right: Value) -> Value | None:
    """The result, if it is the same wherever the storage lies."""
    if isinstance(right, Address) and isinstance(left, int) and opcode != "sub":
        left, right = right, left
    if not isinstance(left, Address) or opcode not in ("add", "sub", "and", "or", "xor"):
        return None
    storage, offset = left.storage, left.offset
    if isinstance(right, Address) and opcode == "sub":
        is_same = right.storage is storage
        return offset - right.offset & ones(ADDRESS_BITS) if is_same else unspecified(ADDRESS_BITS)
    if not isinstance(right, int):
        return None
    number = signed(right, ADDRESS_BITS)
    if opcode in ("add", "sub"):
        moved = offset + number if opcode == "add" else offset - number
        return Address(storage, signed(moved, ADDRESS_BITS))
    if opcode == "and":
        return Address(storage, offset & number) if -storage.align <= number < 0 else None
    if not 0 <= number < storage.align:
        return None
    return Address(storage, offset | number if opcode == "or" else offset ^ number)


def _stays_inside(opcode: str, left: Value, right: Value, result: Value) -> bool:
    """Whether arithmetic on an address is sure not to wrap, nor to join overlapping bits."""
    if not all(_is_inside(each) for each in (left, right, result) if isinstance(each, Address)):
        return False
    if opcode == "or":
        return not bits_of(left).known & bits_of(right).known
    numbers = [each for each in (left, right, result) if isinstance(each, int)]
    return bool(numbers) and not numbers[0] >> ADDRESS_BITS - 1


def _is_inside(address: Address) -> bool:
    return 0 <= address.offset <= address.storage.size


def _differs(address: Value, other: Value) -> bool:
    """Whether the first is an address that the other can't equal."""
    if not (isinstance(address, Address) and _is_inside(address)):
        return False
    if isinstance(other, int):
        return not NULL_PAGE_BYTES <= other < FIRST_HIGH_ADDRESS
    return isinstance(other, Address) and _is_unshared(address) and _is_unshared(other)


def _is_unshared(address: Address) -> bool:
    """One past the end may be the start of a neighbour, and a dead local's slot is reused."""
    storage = address.storage
    is_dead = storage.place is Place.LOCAL and not storage.is_alive
    return 0 <= address.offset < storage.size and not (is_dead or storage.may_merge)
