"""What each operator of the tree gives, before the result is wrapped to its type."""

import operator
from collections.abc import Callable

from bpfspill.core.inputs.generator.integers import Int

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
ORDERINGS = ("<", "<=", ">", ">=")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
OVERFLOWS = {"add": "+", "sub": "-", "mul": "*"}
# The operator of each atomic update.
UPDATES = {"fetch_add": "+", "fetch_sub": "-", "fetch_and": "&", "fetch_or": "|", "fetch_xor": "^"}


def binary(kind: Int, name: str, left: int, right: int) -> int:
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](left, right)
    if name == "<<":
        return left << right % kind.bits
    if name == ">>":
        return left >> right % kind.bits
    if right in (0, -1):
        return left
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return quotient if name == "/" else left - quotient * right


def unary(kind: Int, name: str, value: int) -> int:
    if name == "-":
        return -value
    if name == "~":
        return ~value
    if name == "bswap":
        return int.from_bytes(value.to_bytes(kind.size, "little"), "big")
    if name == "popcount":
        return value.bit_count()
    if name == "clz":
        return kind.bits - value.bit_length()
    return (value & -value).bit_length() - 1 if value else kind.bits
