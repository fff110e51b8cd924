"""The intrinsics that compute on the bits of their operands."""

import operator
from collections.abc import Callable
from functools import reduce

from bpfspill.core.oracle.execute.machine import signed
from bpfspill.core.oracle.reference import inexact, integers
from bpfspill.core.oracle.reference.values import (
    POISON,
    Operation,
    Poison,
    Unknown,
    Value,
    bits_of,
    ones,
    partly,
)

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_ARITHMETIC["shl"] = operator.lshift
_EXTREMES = ("smin", "smax", "umin", "umax")


def _leading_zeros(bits: int, value: int, zero_is_poison: int) -> int | Poison:
    return POISON if zero_is_poison and not value else bits - value.bit_length()


def _trailing_zeros(bits: int, value: int, zero_is_poison: int) -> int | Poison:
    if not value:
        return POISON if zero_is_poison else bits
    return (value & -value).bit_length() - 1


def _magnitude(bits: int, value: int, lowest_is_poison: int) -> int | Poison:
    return POISON if lowest_is_poison and value == 1 << bits - 1 else abs(signed(value, bits))


# Each takes the width and then its operands.
_COUNTING: dict[str, Callable[..., int | Poison]] = {
    "ctpop": lambda bits, value: value.bit_count(),
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
    "abs": _magnitude,
}
_PERMUTATIONS: dict[str, Callable[[int, int], int]] = {
    "bswap": lambda bits, value: int.from_bytes(value.to_bytes(bits // 8, "little"), "big"),
    "bitreverse": lambda bits, value: int(f"{value:0{bits}b}"[::-1], 2),
}


def numeric(name: str, bits: int, result_bits: int) -> Operation | None:
    """`name` is the intrinsic's, without "llvm.". `bits` is the width of its first operand."""
    base, _, rest = name.partition(".")
    if base in _EXTREMES:
        return minimum_or_maximum(base, bits)
    if base in _PERMUTATIONS:
        return _permutation(_PERMUTATIONS[base], bits)
    if base in _COUNTING:
        return _on_numbers(lambda *values: _COUNTING[base](bits, *values), POISON)
    if base == "fabs":
        return lambda value: integers.binary("and", bits)(value, ones(bits - 1))
    if base in ("fshl", "fshr"):
        return _funnel_shift(bits, base == "fshl")
    if base in ("scmp", "ucmp"):
        read = _reader(base, bits)
        return _on_numbers(
            lambda a, b: (read(a) > read(b)) - (read(a) < read(b)) & ones(result_bits), POISON
        )
    if base[1:] in _ARITHMETIC and rest.startswith(("sat.", "with.overflow.")):
        return _bounded(base, bits, saturates=rest.startswith("sat."))
    if "vector.reduce." in name:
        step = name.partition("reduce.")[2].partition(".")[0]
        if step in _EXTREMES:
            return lambda lanes: reduce(minimum_or_maximum(step, bits), lanes)
        if step in integers.ARITHMETIC:
            return lambda lanes: reduce(integers.binary(step, bits), lanes)
    return None


def minimum_or_maximum(name: str, bits: int) -> Operation:
    keeps_first = integers.compare(name[0] + ("lt" if name.endswith("min") else "gt"), bits)

    def operation(first: Value, second: Value) -> Value:
        condition = keeps_first(first, second)
        if isinstance(condition, Unknown):
            return inexact.either(first, second, condition.is_undef)
        return condition if condition is POISON else first if condition else second

    return operation


def _on_numbers(compute: Operation, otherwise: Value) -> Operation:
    return lambda *values: compute(*values) if all(type(v) is int for v in values) else otherwise


def _reader(name: str, bits: int) -> Callable[[int], int]:
    """Reads an operand as signed if the name starts with s."""
    return (lambda value: signed(value, bits)) if name[0] == "s" else int


def _permutation(permute: Callable[[int, int], int], bits: int) -> Operation:
    def operation(value: Value) -> Value:
        if value is POISON:
            return POISON
        known, mask, is_undef = bits_of(value)
        return partly(permute(bits, known), mask and permute(bits, mask), is_undef)

    return operation


def _funnel_shift(bits: int, is_left: bool) -> Operation:
    def operation(high: Value, low: Value, count: Value) -> Value:
        if high is POISON or low is POISON or not isinstance(count, int):
            return POISON
        a, b, by = bits_of(high), bits_of(low), bits - count % bits if is_left else count % bits
        known, mask = (a.known << bits | b.known) >> by, (a.mask << bits | b.mask) >> by
        return partly(known & ones(bits), mask & ones(bits), a.is_undef or b.is_undef)

    return operation


def _bounded(name: str, bits: int, saturates: bool) -> Operation:
    """One such as `sadd.sat` or `umul.with.overflow`."""
    compute, read = _ARITHMETIC[name[1:]], _reader(name, bits)
    lowest = -1 << bits - 1 if name[0] == "s" else 0
    highest = lowest + ones(bits)

    def operation(left: int, right: int) -> Value:
        if name[1:] == "shl" and right >= bits:
            return POISON
        whole = compute(read(left), right if name[1:] == "shl" else read(right))
        clamped = min(max(whole, lowest), highest)
        return clamped & ones(bits) if saturates else [whole & ones(bits), int(whole != clamped)]

    return _on_numbers(operation, POISON if saturates else [POISON, POISON])
