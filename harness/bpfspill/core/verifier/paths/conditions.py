"""Which ways a conditional jump can go for one kernel, and what each of them teaches it."""

from typing import Final

from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.opcodes import (
    EQUAL,
    ORDERINGS,
    UNEQUAL,
)
from bpfspill.core.verifier.operations import assuming, pieces
from bpfspill.core.verifier.paths.held import Held
from bpfspill.core.verifier.paths.path import Path, symbols_of
from bpfspill.core.verifier.scalars import (
    LOW_HALF,
    MOST,
    MOST_32,
    Scalar,
    constant,
    tightened,
)
from bpfspill.core.verifier.values import NUMBER

# For each ordering, the signed one.
_SIGNED: Final = {
    test: signed
    for test, (_, *order) in ORDERINGS.items()
    for signed, each in ORDERINGS.items()
    if each == (True, *order)
}


class Conditions:
    def __init__(self, linux: Linux) -> None:
        self._decides_all = linux >= kernels.BOUNDS_DECIDE_BRANCHES
        self._compares_ranges = linux >= kernels.RANGES_BOUND_RANGES
        self._links_all = linux >= kernels.RESULTS_SHARE_BOUNDS
        self._splits = linux >= kernels.RANGES_ARE_SPLIT
        self._is_tight = linux >= kernels.RANGES_ARE_TIGHT

    def cases(
        self, test: int, wide: bool, holds: bool, a: Held, b: Held
    ) -> list[tuple[Held, Held]]:
        """The operands, in two pieces if one range can't show what the test teaches."""
        found = assuming(test, wide, holds, a.scalar, b.scalar)
        if not self._splits or test not in ORDERINGS or found is None:
            return [(a, b)]
        lefts, rights = (pieces(each, wide, ORDERINGS[test][0]) for each in found)
        if len(lefts) > 1 and b.scalar.is_constant:
            return [(a.with_bounds(each, a.term), b) for each in lefts]
        if len(rights) > 1 and a.scalar.is_constant:
            return [(a, b.with_bounds(each, b.term)) for each in rights]
        return [(a, b)]

    def assume(
        self, path: Path, test: int, wide: bool, holds: bool, a: Held, b: Held
    ) -> tuple[Held, Held] | None:
        """Both numbers on one side of a branch, or None if the kernel rules that side out."""
        found = self._bounds(test, wide, holds, a.scalar, b.scalar)
        if found is None and not self._decides(test, wide, a.scalar, b.scalar):
            # It goes on with bounds that contradict each other.
            path.loosen(symbols_of([a, b]))
            return (a, b.loosened()) if a.scalar.is_constant else (a.loosened(), b)
        if found is None or not (path.learn(a.term, found[0]) and path.learn(b.term, found[1])):
            return None
        x, y = found
        if self._links_all and a.term and b.term and _subtracts_safely(test, wide, x, y):
            difference = a.term.plus(b.term, -1)
            signed_test = _SIGNED.get(test, test)
            signs = assuming(signed_test, True, holds, path.links.bounds(difference), constant(0))
            if signs is None or not path.learn(difference, signs[0]):
                return None
        if doubt := max(a.doubt, b.doubt):  # The verifier may get a better bound from the test.
            path.spread_doubt(symbols_of([a, b]), doubt)
            a = a if a.scalar.is_constant else a.doubted(doubt)
            b = b if b.scalar.is_constant else b.doubted(doubt)
        return path.narrowed(a, x), path.narrowed(b, y)

    def _bounds(
        self, test: int, wide: bool, holds: bool, a: Scalar, b: Scalar
    ) -> tuple[Scalar, Scalar] | None:
        found = assuming(test, wide, holds, a, b)
        if not self._compares_ranges:
            is_equal = test in (EQUAL, UNEQUAL) and holds == (test == EQUAL)
            if a.of(wide).steps and b.of(wide).steps:
                return found if found and is_equal and wide else (a, b)
            if found and test in (EQUAL, UNEQUAL) and not is_equal:
                return a, b
        if found is None or not self._is_tight:
            return found
        x, y = tightened(found[0]), tightened(found[1])
        return None if x is None or y is None else (x, y)

    def _decides(self, test: int, wide: bool, a: Scalar, b: Scalar) -> bool:
        is_constant = not a.of(wide).steps and not b.of(wide).steps
        is_plain = test not in (EQUAL, UNEQUAL) and not b.of(wide).steps
        return self._decides_all or is_constant or is_plain


def is_guess(test: int, holds: bool, a: Held, b: Held) -> bool:
    """Whether the verifier may rule this way out. It knows that some pointers are never null."""
    is_null_check = test in (EQUAL, UNEQUAL) and constant(0) in (a.scalar, b.scalar)
    is_null = is_null_check and holds == (test == EQUAL)
    if a.doubt or b.doubt:
        return True
    if a.kind == NUMBER and b.kind == NUMBER:
        return is_null and bool(a.tag or b.tag)
    return is_null or not is_null_check or NUMBER not in (a.kind, b.kind)


def _subtracts_safely(test: int, wide: bool, a: Scalar, b: Scalar) -> bool:
    """Whether the test says the same of their difference and 0."""
    ends = (*a.whole.signed, *b.whole.signed)
    most = MOST // 2 if wide else MOST_32
    if test in (EQUAL, UNEQUAL):
        return wide or 0 <= min(ends) <= max(ends) <= LOW_HALF
    return (
        test in ORDERINGS and (-most if ORDERINGS[test][0] else 0) <= min(ends) <= max(ends) <= most
    )
