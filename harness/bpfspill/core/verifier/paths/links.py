"""How the numbers of one path hang together, so that a test of one bounds the others.

The path keeps bounds for each symbol of its terms, and for some sums of them. Older kernels link
only copies, which are one symbol each.
"""

from collections.abc import Iterator
from itertools import count
from typing import Final

from bpfspill.core.verifier.opcodes import ADD, SUBTRACT
from bpfspill.core.verifier.operations import computed, extended, scaled
from bpfspill.core.verifier.paths.terms import (
    ZERO,
    Cut,
    Recipe,
    Sum,
    Term,
    alone,
    mentions,
    oriented,
)
from bpfspill.core.verifier.scalars import (
    ALL_BITS,
    ANY,
    Scalar,
    between,
    common,
    constant,
    tight_common,
    with_bits,
)

# How often bounds are handed on after one test.
_MOST_ROUNDS: Final = 6
_NO_CUT: Final = Cut(ZERO, 0, False, False)


class Links:
    def __init__(self, symbols: Iterator[int] | None = None) -> None:
        # Copies share it, so that a symbol means the same on all paths.
        self._symbols = symbols or count()
        self._bounds: dict[Sum, Scalar] = {}
        self.results: dict[Recipe, Term] = {}
        self.cuts: dict[int, Cut] = {}

    def copy(self) -> "Links":
        twin = Links(self._symbols)
        twin._bounds, twin.results = self._bounds.copy(), self.results.copy()
        twin.cuts = self.cuts.copy()
        return twin

    @property
    def size(self) -> int:
        return len(self._bounds)

    def new(self, bounds: Scalar) -> Term:
        parts = ((next(self._symbols), 1),)
        self._bounds[parts] = bounds
        return Term(parts)

    def bounds(self, term: Term) -> Scalar:
        total = self._summed(term.parts)
        if len(term.parts) > 1 or (term.parts and term.parts[0][1] != 1):
            sign, parts = oriented(term.parts)
            total = tight_common(total, scaled(self._bounds.get(parts, ANY), sign)) or total
        return computed(ADD, True, total, constant(term.added)) if term.added else total

    def note(self, term: Term, bounds: Scalar) -> Sum:
        """Keeps a fact for later tests to use."""
        sign, parts = oriented(term.parts)
        bounds = scaled(computed(SUBTRACT, True, bounds, constant(term.added)), sign)
        if parts:
            self._bounds[parts] = common(self._bounds.get(parts, ANY), bounds) or bounds
        return parts

    def learn(self, term: Term, bounds: Scalar) -> set[int] | None:
        """Gives the symbols that may have got narrower, or None if no numbers fit any more."""
        if common(self.bounds(term), bounds) is None:
            return None
        touched = {symbol for symbol, _ in self.note(term, bounds)}
        changed = set(touched)
        for _ in range(_MOST_ROUNDS):
            before = self._bounds.copy()
            if not self._hand_on(changed):
                return None
            narrowed = [parts for parts, each in self._bounds.items() if before.get(parts) != each]
            changed = {symbol for parts in narrowed for symbol, _ in parts}
            touched |= changed
            if not changed:
                break
        return touched

    def _hand_on(self, changed: set[int]) -> bool:
        for symbol in changed & self.cuts.keys():
            (term, width, _, _), low = self.cuts[symbol], self.bounds(alone(symbol))
            high = ALL_BITS & -(1 << width)
            self.note(term, with_bits(low.bits & ~high, low.unknown | high))
        for parts in list(self._bounds):
            is_symbol = len(parts) == 1 and parts[0][1] == 1
            if not is_symbol and mentions(parts, changed) and not self._solve(parts):
                return False
        for (operation, wide, left, right), result in self.results.items():
            if mentions(left.parts + right.parts, changed):
                found = computed(operation, wide, self.bounds(left), self.bounds(right))
                if common(self.bounds(result), found) is None:
                    return False
                self.note(result, found)
        return True

    def _solve(self, parts: Sum) -> bool:
        """Narrows each symbol of a sum to what the others leave for it."""
        total = tight_common(self._bounds[parts], self._summed(parts))
        if total is None:
            return False
        for symbol, factor in parts:
            others = self._summed(tuple(part for part in parts if part[0] != symbol))
            product = computed(SUBTRACT, True, total, others)
            found = _as_factor(self._bounds[(symbol, 1),], factor, product)
            if found is None:
                return False
            self._bounds[(symbol, 1),] = found
        return True

    def _summed(self, parts: Sum) -> Scalar:
        total = constant(0)
        for symbol, factor in parts:
            total = computed(ADD, True, total, scaled(self._bounds[(symbol, 1),], factor))
        return total

    def cut(self, term: Term, width: int, result: Scalar, is_shifted: bool = False) -> Term:
        """The term of a result that has so many low bits of this term, and nothing else of it."""
        if width == 64:
            return term
        alike = [(term, width), (self.uncut(term, width), width), *self._cuts_like(term, width)]
        for each, shared in alike:
            gap = tight_common(
                computed(SUBTRACT, True, self.bounds(each), result), _multiples(shared)
            )
            if gap is not None and gap.is_constant and shared == width:
                return each.plus(Term((), gap.bits), -1)
        made = self.new(result)
        self.cuts[made.parts[0][0]] = Cut(term, width, result.half.signed[0] < 0, is_shifted)
        for each, shared in alike:
            self._solve(self.note(each.plus(made, -1), _multiples(shared)))
        for symbol, (other, kept, _, _) in self.cuts.items():
            # An earlier cut of a multiple of it: `(n << 48) s>> 32` is `(short)n * 65536`.
            factor = other.parts[0][1] // term.parts[0][1] if kept > width else 0
            if factor and other == ZERO.plus(term, factor) and not (factor << width) % (1 << kept):
                self.note(alone(symbol).plus(made, -factor), _multiples(kept))
        return made

    def existing_cut(self, term: Term, width: int) -> Term:
        """A narrower term with the same low bits, if there is one."""
        found = [term, *(each for each, shared in self._cuts_like(term, width) if shared == width)]
        return min(found, key=lambda each: self.bounds(each).whole.steps)

    def _cuts_like(self, term: Term, width: int) -> Iterator[tuple[Term, int]]:
        """The terms of earlier cuts that have the same low bits as this one, and how many."""
        for symbol, (other, kept, _, _) in self.cuts.items():
            shared = min(width, kept)
            source, other = self.uncut(term, shared), self.uncut(other, shared)
            if source.parts and other.parts:
                factor = source.parts[0][1] // other.parts[0][1]
                rest = source.plus(other, -factor)
                if not rest.parts:
                    yield rest.plus(alone(symbol), factor), shared

    def families(self, terms: list[Term]) -> dict[int, int]:
        """For each symbol, one that stands for all that sums, results or these terms tie it to."""
        ties = [*self._bounds, *[term.parts for term in terms]]
        ties += [r.left.parts + r.right.parts + each.parts for r, each in self.results.items()]
        family = {parts[0][0]: parts[0][0] for parts in self._bounds if len(parts) == 1}
        for parts in ties:
            if len(parts) > 1 and len(met := {family[symbol] for symbol, _ in parts}) > 1:
                first = min(met)
                family = {s: first if each in met else each for s, each in family.items()}
        return family

    def keep(self, symbols: set[int]) -> None:
        """They must be whole families."""
        self._bounds = {p: each for p, each in self._bounds.items() if p[0][0] in symbols}
        self.results = {r: t for r, t in self.results.items() if t.parts[0][0] in symbols}
        self.cuts = {symbol: each for symbol, each in self.cuts.items() if symbol in symbols}

    def differences(self, other: "Links") -> set[int]:
        """The symbols of which the two don't know the same."""
        return {s for parts, _ in self._bounds.items() ^ other._bounds.items() for s, _ in parts}

    def knows_more(self, number: Scalar, own: set[int], symbols: set[int]) -> bool:
        """Whether a cut or a result among these symbols shows more of a number than its bounds do.

        `own` are the symbols of its term.
        """
        for (operation, wide, left, right), result in self.results.items():
            if mentions(result.parts, symbols):
                found = computed(operation, wide, self.bounds(left), self.bounds(right))
                if self.bounds(result).whole.steps < found.whole.steps and mentions(
                    left.parts, own
                ):
                    return True
        for symbol in symbols & self.cuts.keys():
            _, width, is_signed, is_shifted = self.cuts[symbol]
            seen = between(*number.whole.signed) if is_shifted else number
            if self.bounds(alone(symbol)).half.steps < extended(seen, width, is_signed).half.steps:
                return True
        return False

    def uncut(self, term: Term, width: int) -> Term:
        """A term with the same low bits, in what its one symbol was cut from."""
        if len(term.parts) != 1:
            return term
        symbol, factor = term.parts[0]
        source, kept, _, _ = self.cuts.get(symbol, _NO_CUT)
        if not kept or (factor << kept) % (1 << width):
            return term
        return self.uncut(Term((), term.added).plus(source, factor), width)


def _multiples(width: int) -> Scalar:
    return with_bits(0, ALL_BITS & -(1 << width))


def _as_factor(number: Scalar, factor: int, product: Scalar) -> Scalar | None:
    """What is left of a number, given the bounds of its product with a constant."""
    if factor < 0:
        factor, product = -factor, scaled(product, -1)
    if factor == 1:
        return tight_common(number, product)
    whole = number.whole
    if factor * whole.steps <= ALL_BITS:
        possible = tight_common(scaled(number, factor), product)
        if possible is None:
            return None
        first = (possible.whole.start - whole.start * factor) & ALL_BITS
        last = first + possible.whole.steps
        if last > factor * whole.steps:
            return number
        low, high = whole.start - first // -factor, whole.start + last // factor
        return common(number, between(low, high)) if low <= high else None
    if factor & factor - 1:
        return number
    # It was shifted to the left, and only the bits that stayed tell anything.
    lost = ALL_BITS & ~(ALL_BITS // factor)
    return common(number, with_bits(product.bits // factor, product.unknown // factor | lost))
