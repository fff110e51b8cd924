"""What one kernel knows of the result of an instruction on numbers: its bounds and its links."""

from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    BY_A_CONSTANT,
    DIVIDE,
    EQUAL,
    LEFT,
    MULTIPLY,
    NEGATE,
    OR,
    ORDERINGS,
    REMAINDER,
    RIGHT,
    SIGNED_RIGHT,
    SUBTRACT,
    UNEQUAL,
    XOR,
)
from bpfspill.core.verifier.operations import assuming, computed, extended
from bpfspill.core.verifier.paths.held import VAGUE, Held, unknown
from bpfspill.core.verifier.paths.links import ZERO, Links, Recipe, Term
from bpfspill.core.verifier.paths.path import Path, symbols_of
from bpfspill.core.verifier.scalars import (
    ALL_BITS,
    ANY,
    LOW_HALF,
    MOST,
    MOST_32,
    Scalar,
    between,
    common,
    constant,
    with_bits,
)
from bpfspill.core.verifier.values import NUMBER


class Numbers:
    def __init__(self, linux: Linux) -> None:
        self._linux = linux
        self.links_all = linux >= kernels.RESULTS_SHARE_BOUNDS

    def extended(self, path: Path, a: Held, width: int, is_signed: bool) -> Held:
        """Its low bits. Where that changes nothing, it is a copy."""
        result = extended(a.scalar, width, is_signed)
        if self.links_all and a.term and not result.is_constant:
            return _linked(path, result, path.links.cut(a.term, width, result), a.doubt)
        return Held(NUMBER, result, a.term if result == a.scalar else None, a.doubt)

    def computed(self, path: Path, operation: int, wide: bool, a: Held, b: Held) -> Held:
        width, doubt = 64 if wide else 32, max(a.doubt, b.doubt)
        if operation in BY_A_CONSTANT and not b.scalar.is_constant:
            return unknown(width, VAGUE)
        result = computed(operation, wide, a.scalar, b.scalar)
        if self._loses_bounds(operation, wide, a.scalar, b.scalar):
            result = with_bits(result.bits, result.unknown) if operation == MULTIPLY else ANY
            result = extended(result, width, False)
        elif self.links_all and (a.term or b.term) and not result.is_constant:
            return _linked(path, result, _term(path, operation, wide, a, b, result), doubt)
        elif a.term and self._links_sum(operation, wide, a, b.scalar):
            added = b.scalar.of(wide).signed[0]
            term = a.term.plus(Term((), added), 1 if operation == ADD else -1)
            return Held(NUMBER, result, term, doubt)
        return Held(NUMBER, result, None, doubt)

    def swapped(self, a: Held, width: int) -> Held:
        low = extended(
            a.scalar if self._linux >= kernels.QUOTIENTS_ARE_BOUNDED else ANY, width, False
        )
        bits, varying = (
            int.from_bytes(each.to_bytes(width // 8, "little"), "big")
            for each in (low.bits, low.unknown)
        )
        return Held(NUMBER, with_bits(bits, varying), None, a.doubt)

    def assume(
        self, path: Path, test: int, wide: bool, holds: bool, a: Held, b: Held
    ) -> tuple[Held, Held] | None:
        """Both operands on one side of a branch, or None if the kernel rules that side out."""
        found = assuming(test, wide, holds, a.scalar, b.scalar)
        if found is None or not (path.learn(a.term, found[0]) and path.learn(b.term, found[1])):
            return None
        if self.links_all and a.term and b.term and _subtracts_safely(test, wide, *found):
            difference = a.term.plus(b.term, -1)
            signed_test = _SIGNED.get(test, test)
            signs = assuming(signed_test, True, holds, path.links.bounds(difference), constant(0))
            if signs is None or not path.learn(difference, signs[0]):
                return None
        if doubt := max(a.doubt, b.doubt):  # The verifier may get a better bound from the test.
            path.spread_doubt(symbols_of([a, b]), doubt)
            a = a if a.scalar.is_constant else a.doubted(doubt)
            b = b if b.scalar.is_constant else b.doubted(doubt)
        return path.narrowed(a, found[0]), path.narrowed(b, found[1])

    def _loses_bounds(self, operation: int, wide: bool, a: Scalar, b: Scalar) -> bool:
        if operation == NEGATE:
            return self._linux < kernels.NEGATIONS_ARE_BOUNDED
        if operation in (DIVIDE, REMAINDER):
            return self._linux < kernels.QUOTIENTS_ARE_BOUNDED
        is_signed = operation == MULTIPLY and min(a.of(wide).signed + b.of(wide).signed) < 0
        return is_signed and self._linux < kernels.SIGNED_PRODUCTS_ARE_BOUNDED

    def _links_sum(self, operation: int, wide: bool, a: Held, b: Scalar) -> bool:
        if operation not in (ADD, SUBTRACT) or not b.is_constant or not a.term or a.term.added:
            return False
        if wide and operation == ADD and b.bits <= MOST_32:
            return self._linux >= kernels.SUMS_SHARE_BOUNDS
        # In 32 bits, only a sum that doesn't wrap is the same as in 64.
        is_whole = wide or computed(operation, True, a.scalar, b).whole.unsigned[1] <= LOW_HALF
        return is_whole and self._linux >= kernels.NARROW_SUMS_SHARE_BOUNDS


# For each ordering, the signed one.
_SIGNED = {
    test: signed
    for test, (_, *order) in ORDERINGS.items()
    for signed, each in ORDERINGS.items()
    if each == (True, *order)
}


def _subtracts_safely(test: int, wide: bool, a: Scalar, b: Scalar) -> bool:
    """Whether the test says the same of their difference and 0."""
    ends = (*a.whole.signed, *b.whole.signed)
    most = MOST // 2 if wide else MOST_32
    if test in (EQUAL, UNEQUAL):
        return wide or 0 <= min(ends) <= max(ends) <= LOW_HALF
    return (
        test in ORDERINGS and (-most if ORDERINGS[test][0] else 0) <= min(ends) <= max(ends) <= most
    )


def _linked(path: Path, result: Scalar, term: Term, doubt: int) -> Held:
    return path.narrowed(Held(NUMBER, result, term, doubt), result)


def _term(path: Path, operation: int, wide: bool, a: Held, b: Held, result: Scalar) -> Term:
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
                return links.cut(Term(parts, shifted.added >> amount), width - amount, result)
    x = links.cut(x, width, extended(a.scalar, width, operation == SIGNED_RIGHT))
    if operation == AND and amount:
        # The bits up to the mask's highest may have been tested.
        x = links.existing_cut(x, amount.bit_length())
    return _result(links, Recipe(operation, wide, x, y), amount, result)


def _linear(operation: int, width: int, x: Term, y: Term, a: Scalar, b: Scalar) -> Term | None:
    shares_no_bit = not (a.bits | a.unknown) & (b.bits | b.unknown)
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
