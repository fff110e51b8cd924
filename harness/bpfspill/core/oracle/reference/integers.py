"""Arithmetic, comparisons and casts on defined integers. Other operands go to `inexact`."""

import operator
from collections.abc import Callable, Collection
from functools import cache

from bpfspill.core.oracle.execute.machine import signed
from bpfspill.core.oracle.reference import inexact
from bpfspill.core.oracle.reference.values import (
    POISON,
    Discarded,
    Operation,
    Poison,
    Value,
    ones,
)

Exact = Callable[[int, int], int | Poison]

_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_WRAPPING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_SHIFTS = ("shl", "lshr", "ashr")
DIVISIONS = ("udiv", "sdiv", "urem", "srem")
ARITHMETIC = frozenset((*_BITWISE, *_WRAPPING, *_SHIFTS, *DIVISIONS))
# The flags that make a result poison when what they promise isn't so.
PROMISES = frozenset(("nsw", "nuw", "exact", "disjoint", "nneg", "samesign"))
_TESTS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
}


@cache
def binary(opcode: str, bits: int, flags: frozenset[str] = frozenset()) -> Operation:
    exact = _exact(opcode, bits, flags)

    def operation(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return exact(left, right)
        if opcode in DIVISIONS:
            return inexact.divided(left, right, bits, opcode[0] == "s", bool(flags))
        return inexact.binary(opcode, left, right, bits, flags)

    return operation


@cache
def compare(predicate: str, bits: int, same_sign: bool = False) -> Operation:
    test, sign = _TESTS[predicate[-2:]], 1 << bits - 1
    # With the sign bit flipped, signed numbers are in unsigned order.
    bias = sign if predicate[0] == "s" else 0

    def operation(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            if same_sign and (left ^ right) & sign:
                return POISON
            return 1 if test(left ^ bias, right ^ bias) else 0
        if same_sign and not inexact.share_sign(left, right, sign):
            return POISON
        return inexact.compared(test, left, right, bias)

    return operation


@cache
def resize(
    old: int, new: int, is_signed: bool = False, flags: frozenset[str] = frozenset()
) -> Operation:
    """A truncation or an extension."""
    mask = ones(new)

    def operation(value: Value) -> Value:
        if type(value) is not int:
            return inexact.resized(value, old, new, is_signed, flags)
        result = (signed(value, old) if is_signed else value) & mask
        if flags and (
            ("nneg" in flags and value >> old - 1)
            or ("nuw" in flags and result != value)
            or ("nsw" in flags and signed(result, new) != signed(value, old))
        ):
            return POISON
        return result

    return operation


def promises(flags: Collection[str]) -> frozenset[str]:
    return PROMISES.intersection(flags)


def _exact(opcode: str, bits: int, flags: frozenset[str]) -> Exact:
    if opcode in _WRAPPING:
        return _wrapping(_WRAPPING[opcode], bits, flags)
    if opcode in _SHIFTS:
        return _shift(opcode, bits, flags)
    if opcode in DIVISIONS:
        return _division(opcode, bits, bool(flags))
    if flags:
        return lambda left, right: POISON if left & right else left | right
    return _BITWISE[opcode]


def _wrapping(compute: Callable[[int, int], int], bits: int, flags: frozenset[str]) -> Exact:
    mask, sign = ones(bits), 1 << bits - 1
    if not flags:
        return lambda left, right: compute(left, right) & mask
    nuw, nsw = "nuw" in flags, "nsw" in flags

    def checked(left: int, right: int) -> int | Poison:
        whole = compute(left, right)
        if nuw and not 0 <= whole <= mask:
            return POISON
        if nsw and not -sign <= compute((left ^ sign) - sign, (right ^ sign) - sign) < sign:
            return POISON
        return whole & mask

    return checked


def _shift(opcode: str, bits: int, flags: frozenset[str]) -> Exact:
    mask = ones(bits)

    def left_shift(value: int, count: int) -> int | Poison:
        if count >= bits:
            return POISON
        result = value << count & mask
        if flags and (
            ("nuw" in flags and result >> count != value)
            or ("nsw" in flags and signed(result, bits) >> count != signed(value, bits))
        ):
            return POISON
        return result

    def right_shift(value: int, count: int) -> int | Poison:
        if count >= bits or (flags and value & ones(count)):
            return POISON
        return (signed(value, bits) >> count) & mask if opcode == "ashr" else value >> count

    return left_shift if opcode == "shl" else right_shift


def _division(opcode: str, bits: int, is_exact: bool) -> Exact:
    def divide(left: int, right: int) -> int | Poison:
        if opcode[0] == "s":
            left, right = signed(left, bits), signed(right, bits)
        if not right:
            raise Discarded("it divides by zero")
        if right == -1 and left == -1 << bits - 1:
            raise Discarded("a signed division overflows")
        quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        remainder = left - quotient * right
        if is_exact and remainder:
            return POISON
        return (quotient if opcode.endswith("div") else remainder) & ones(bits)

    return divide
