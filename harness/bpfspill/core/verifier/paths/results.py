"""The term of an operation's result, for the kernels that link any result to its operands."""

from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    DIVIDE,
    LEFT,
    MULTIPLY,
    NEGATE,
    OR,
    RIGHT,
    SIGNED_RIGHT,
    SUBTRACT,
    XOR,
)
from bpfspill.core.verifier.operations import computed, extended
from bpfspill.core.verifier.paths.held import Held
from bpfspill.core.verifier.paths.links import Links
from bpfspill.core.verifier.paths.path import Path
from bpfspill.core.verifier.paths.terms import ZERO, Recipe, Term
from bpfspill.core.verifier.scalars import (
    ALL_BITS,
    Scalar,
    between,
    common,
    constant,
)


def term_of_result(
    path: Path, operation: int, wide: bool, a: Held, b: Held, result: Scalar
) -> Term:
    links, width = path.links, 64 if wide else 32
    x, y = path.term_of(a), path.term_of(b)
    linear = _linear(operation, width, x, y, a.scalar, b.scalar)
    if linear is not None:
        return links.cut(linear, width, result)
    amount = b.scalar.bits & (1 << width) - 1 if b.scalar.is_constant else 0
    if operation == AND and amount and not amount & amount + 1:
        return links.cut(x, amount.bit_length(), result)
    if operation in (RIGHT, SIGNED_RIGHT) and 0 < amount < width:
        source = links.uncut(x, width)
        for shifted in (x, source):
            if not any(
                factor % (1 << amount) for _, factor in (*shifted.parts, (0, shifted.added))
            ):
                parts = tuple((symbol, factor >> amount) for symbol, factor in shifted.parts)
                low_bits = Term(parts, shifted.added >> amount)
                return links.cut(low_bits, width - amount, result, is_shifted=True)
    x = links.cut(x, width, extended(a.scalar, width, operation == SIGNED_RIGHT))
    if operation == AND and amount:
        # The bits up to the mask's highest may have been tested.
        x = links.existing_cut(x, amount.bit_length())
    return _result(links, Recipe(operation, wide, x, y), amount, result)


def _linear(operation: int, width: int, x: Term, y: Term, a: Scalar, b: Scalar) -> Term | None:
    shares_no_bit = not a.possible & b.possible
    if operation == ADD or (operation in (OR, XOR) and shares_no_bit):
        return x.plus(y)
    if operation in (SUBTRACT, NEGATE):
        return x.plus(y, -1) if operation == SUBTRACT else ZERO.plus(x, -1)
    if operation == LEFT:
        return ZERO.plus(x, 1 << b.bits % width)
    if operation == MULTIPLY and not (x.parts and y.parts):
        return ZERO.plus(x, y.added) if x.parts else ZERO.plus(y, x.added)
    return None


def _result(links: Links, recipe: Recipe, amount: int, result: Scalar) -> Term:
    """A symbol of its own. What a division or a mask leaves out ties it to the operand."""
    if recipe not in links.results:
        operation, wide, x, y = recipe
        result = (
            common(result, computed(operation, wide, links.bounds(x), links.bounds(y))) or result
        )
        links.results[recipe] = made = links.new(result)
        if (
            amount
            and operation in (DIVIDE, RIGHT, SIGNED_RIGHT)
            and (wide or operation != SIGNED_RIGHT)
        ):
            divisor = amount if operation == DIVIDE else 1 << amount % (64 if wide else 32)
            links.note(x.plus(made, -divisor), between(0, divisor - 1))
        elif amount and operation == AND:
            links.note(
                x.plus(made, -1), computed(AND, True, links.bounds(x), constant(ALL_BITS & ~amount))
            )
    return links.results[recipe]
