"""Expressions that random nesting seldom makes, each aimed at one part of the backend."""

from typing import TYPE_CHECKING

from bpfspill.core.inputs.generator.integers import S32, SIGNED, UNSIGNED, Int
from bpfspill.core.inputs.generator.operators import ORDERINGS
from bpfspill.core.inputs.generator.tree import (
    Binary,
    Condition,
    Constant,
    Expression,
    Select,
    Unary,
    cast,
)

if TYPE_CHECKING:
    from bpfspill.core.inputs.generator.expressions import Expressions


def narrow(values: "Expressions", kind: Int) -> Expression:
    """A load, a truncation, arithmetic or a constant.

    The peepholes drop an extension or a mask if they believe that its source left the upper bits
    clear, and these sources differ in that.
    """
    shape = values.rng.randrange(5)
    if shape == 0:
        return cast(kind, values.place(values.rng.choice(values.memory), True))
    if shape == 1:
        return cast(kind, values.value(UNSIGNED[64], 1))
    return values.operand(kind, shape - 2)


def extension(values: "Expressions") -> Expression:
    """A narrow value extended with zeros, with its sign, or both ways."""
    rng, bits = values.rng, values.rng.choice((8, 16, 32, 32))
    wide = UNSIGNED[64 if bits == 32 else rng.choice((32, 64))]
    value = values.value(UNSIGNED[bits], rng.randrange(2))
    zeros, sign = cast(wide, value), cast(wide, cast(SIGNED[bits], value))
    shape = rng.randrange(4)
    if shape < 2:
        return (zeros, sign)[shape]
    # A shift by 32 shares its node with the one that the extension is made of.
    other = sign if shape == 2 else _binary(zeros, "<<", wide.bits // 2)
    return Binary(wide, rng.choice("+^*"), zeros, other)


def range_check(values: "Expressions", value: Expression) -> Expression:
    """What BPFAdjustOpt hides from the optimiser, and BPFCheckAndAdjustIR puts back."""
    rng, kind = values.rng, value.type
    if rng.randrange(3) == 0:
        cut = UNSIGNED[rng.choice((8, 16, 32, 32))]
        operator, power = rng.choice(ORDERINGS), 1 << rng.randrange(cut.bits)
        return _compare(cast(cut, value), operator, power - (operator in ("<=", ">")))
    low, high = sorted(values.constant(kind).value for _ in range(2))
    if rng.randrange(2):
        return Condition(S32, "&&", _compare(value, ">", low), _compare(value, "<=", high))
    return Condition(S32, "||", _compare(value, "<", low), _compare(value, ">=", high))


def overflow_check(values: "Expressions") -> Expression:
    kind = values.objects.type()
    # The upper half of a 64-bit product is a library call.
    operator = values.rng.choice(("add", "sub", "mul")[: 2 + (kind.bits < 64)])
    return Condition(S32, operator, values.value(kind, 0), values.operand(kind, 0))


def idiom(values: "Expressions", depth: int) -> Expression:
    """What the optimiser turns into an intrinsic, which the backend must expand again."""
    rng, kind = values.rng, values.objects.type()
    left, right = values.value(kind, depth), values.operand(kind, 0)
    zero, ones = Constant(kind, 0), Constant(kind, kind.wrap(-1))
    is_less = Condition(S32, "<", left, right)
    total, difference = Binary(kind, "+", left, right), Binary(kind, "-", left, right)
    match rng.randrange(8):
        case 0:  # The absolute value.
            is_negative = _compare(cast(SIGNED[kind.bits], left), "<", 0)
            return Select(kind, is_negative, Unary(kind, "-", left), left)
        case 1:  # A sum that saturates.
            return Select(kind, Condition(S32, "<", total, left), ones, total)
        case 2:  # A difference that saturates.
            return Select(kind, is_less, zero, difference)
        case 3:  # The distance.
            return Select(kind, is_less, Unary(kind, "-", difference), difference)
        case 4:  # A three-way comparison.
            return Binary(S32, "-", Condition(S32, ">", left, right), is_less)
        case 5:  # A rotation by a variable.
            back = Binary(kind, ">>", left, Unary(kind, "-", right))
            return Binary(kind, "|", Binary(kind, "<<", left, right), back)
        case 6:  # One bit, spread over the word.
            top = _binary(cast(SIGNED[kind.bits], left), "<<", rng.randrange(kind.bits))
            return _binary(top, ">>", kind.bits - 1)
        case _:  # A bit that a variable picks.
            return _binary(Binary(kind, ">>", left, right), "&", 1)


def _binary(left: Expression, operator: str, right: int) -> Expression:
    return Binary(left.type, operator, left, Constant(left.type, right))


def _compare(left: Expression, operator: str, right: int) -> Expression:
    return Condition(S32, operator, left, Constant(left.type, right))
