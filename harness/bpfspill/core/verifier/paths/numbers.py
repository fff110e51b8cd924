"""What one kernel knows of the result of an instruction on numbers: its bounds and its links."""

from typing import Final

from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    BY_A_CONSTANT,
    DIVIDE,
    LEFT,
    MULTIPLY,
    NEGATE,
    OR,
    REMAINDER,
    SHIFTS,
    SUBTRACT,
    XOR,
)
from bpfspill.core.verifier.operations import computed, extended
from bpfspill.core.verifier.paths.held import Held
from bpfspill.core.verifier.paths.path import Path
from bpfspill.core.verifier.paths.results import term_of_result
from bpfspill.core.verifier.paths.terms import Term
from bpfspill.core.verifier.scalars import (
    ANY,
    LEAST,
    LOW_HALF,
    MOST,
    MOST_32,
    Scalar,
    between,
    common,
    constant,
    tightened,
    with_bits,
)
from bpfspill.core.verifier.values import NUMBER

_FIRST_TO_BOUND: Final = {
    NEGATE: kernels.NEGATIONS_ARE_BOUNDED,
    DIVIDE: kernels.QUOTIENTS_ARE_BOUNDED,
    REMAINDER: kernels.QUOTIENTS_ARE_BOUNDED,
}


class Numbers:
    def __init__(self, linux: Linux) -> None:
        self._linux = linux
        self._is_tight = linux >= kernels.RANGES_ARE_TIGHT
        self.links_all = linux >= kernels.RESULTS_SHARE_BOUNDS

    def extended(self, path: Path, a: Held, width: int, is_signed: bool, wide: bool = True) -> Held:
        """Its low bits, extended to 64 or 32. Where that changes nothing, it is a copy."""
        result = extended(extended(a.scalar, width, is_signed), 64 if wide else 32, False)
        if self.links_all and a.term and not result.is_constant:
            return self._held(path, result, path.links.cut(a.term, width, result), a.doubt)
        is_copy = result == a.scalar and (wide or self._linux >= kernels.NARROW_COPIES_SHARE_BOUNDS)
        return Held(NUMBER, result, a.term if is_copy else None, a.doubt)

    def computed(self, path: Path, operation: int, wide: bool, a: Held, b: Held) -> Held:
        width, doubt = 64 if wide else 32, max(a.doubt, b.doubt)
        if operation in BY_A_CONSTANT and not b.scalar.is_constant:
            return Held(NUMBER, self._by_varying(operation, wide, a.scalar, b.scalar), None, doubt)
        if self.links_all and operation == AND and not a.scalar.possible & ~b.scalar.bits:
            return self.extended(path, a.doubted(doubt), width, False)
        result, term = computed(operation, wide, a.scalar, b.scalar), None
        if not self.links_all:
            result = self._as_known(result, operation, wide, a.scalar, b.scalar)
            if a.term and self._links_sum(operation, wide, a, b.scalar):
                added = b.scalar.of(wide).signed[0]
                term = a.term.plus(Term((), added), 1 if operation == ADD else -1)
        elif (a.term or b.term or operation == MULTIPLY) and not result.is_constant:
            term = term_of_result(path, operation, wide, a, b, result)
        return self._held(path, result, term, doubt)

    def swapped(self, a: Held, width: int) -> Held:
        low = extended(
            a.scalar if self._linux >= kernels.QUOTIENTS_ARE_BOUNDED else ANY, width, False
        )
        bits, varying = (
            int.from_bytes(each.to_bytes(width // 8, "little"), "big")
            for each in (low.bits, low.unknown)
        )
        return Held(NUMBER, with_bits(bits, varying), None, a.doubt)

    def _by_varying(self, operation: int, wide: bool, a: Scalar, b: Scalar) -> Scalar:
        """A shift or a division. It lies between what the least and the greatest operand give."""
        width, (least, most) = 64 if wide else 32, b.of(wide).unsigned
        high = a.of(wide).unsigned[1]
        if self._linux < kernels.VARYING_SHIFTS_ARE_BOUNDED or (
            operation in SHIFTS and most >= width
        ):
            return extended(ANY, width, False)
        if operation not in SHIFTS:
            return between(0, min(high, most - 1) if operation == REMAINDER and least else high)
        ends = [computed(operation, wide, a, constant(each)) for each in (least, most)]
        low, high = ends[0].of(wide).signed
        other_low, other_high = ends[1].of(wide).signed
        return extended(between(min(low, other_low), max(high, other_high)), width, False)

    def _as_known(self, result: Scalar, operation: int, wide: bool, a: Scalar, b: Scalar) -> Scalar:
        """Older kernels give up some bounds, or all that is known."""
        linux, width = self._linux, 64 if wide else 32
        first = _FIRST_TO_BOUND.get(operation)
        if operation in (OR, XOR, MULTIPLY) and b.of(wide).steps:
            first = kernels.VARYING_OPERANDS_ARE_BOUNDED
        if first and linux < first:
            return extended(ANY, width, False)
        bits = with_bits(result.bits, result.unknown)
        if operation == MULTIPLY and linux < kernels.SIGNED_PRODUCTS_ARE_BOUNDED:
            return bits if min(a.of(wide).signed + b.of(wide).signed) < 0 else result
        low, high = a.half.signed
        is_shifted_half = operation == LEFT and wide and b.bits == 32 and low < 0
        if is_shifted_half and linux < kernels.SHIFTED_HALVES_ARE_BOUNDED:
            if a.whole.unsigned[1] <= MOST_32 + 1:
                return result
            return common(bits, between(LEAST, high << 32 if high >= 0 else MOST)) or bits
        return result

    def _held(self, path: Path, result: Scalar, term: Term | None, doubt: int) -> Held:
        if term:
            result = common(result, path.links.bounds(term)) or result
        if self._is_tight:
            result = tightened(result) or result
        return Held(NUMBER, result, None if result.is_constant else term, doubt)

    def _links_sum(self, operation: int, wide: bool, a: Held, b: Scalar) -> bool:
        if operation not in (ADD, SUBTRACT) or not b.is_constant or not a.term or a.term.added:
            return False
        if wide and operation == ADD and b.bits <= MOST_32:
            return self._linux >= kernels.SUMS_SHARE_BOUNDS
        # In 32 bits, only a sum that doesn't wrap is the same as in 64.
        is_whole = wide or computed(operation, True, a.scalar, b).whole.unsigned[1] <= LOW_HALF
        return is_whole and self._linux >= kernels.NARROW_SUMS_SHARE_BOUNDS
