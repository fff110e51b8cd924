"""How the numbers of one path hang together, so that a test of one bounds the others.

A linked number is a term: a sum of multiples of symbols, and a constant. The path keeps bounds for
each symbol and for some sums of them. Older kernels link only copies, which are one symbol each.
"""

from collections.abc import Iterator
from itertools import count
from typing import Final, NamedTuple

from bpfspill.core.verifier.opcodes import ADD, SUBTRACT
from bpfspill.core.verifier.operations import computed, extended, scaled
from bpfspill.core.verifier.scalars import (
    ALL_BITS,
    ANY,
    LEAST,
    Scalar,
    between,
    common,
    constant,
    with_bits,
)

# Each symbol with its factor, in the order of the symbols.
Sum = tuple[tuple[int, int], ...]

# How often bounds are handed on after one test.
_MOST_ROUNDS: Final = 6


class Term(NamedTuple):
    parts: Sum
    added: int = 0

    def plus(self, other: "Term", factor: int = 1) -> "Term":
        factors = dict(self.parts)
        for symbol, each in other.parts:
            factors[symbol] = _wrapped(factors.get(symbol, 0) + each * factor)
        parts = tuple(sorted(part for part in factors.items() if part[1]))
        return Term(parts, _wrapped(self.added + other.added * factor))


ZERO: Final = Term(())


class Recipe(NamedTuple):
    """An operation that is no sum. It is worked out again when an operand gets narrower."""

    operation: int
    wide: bool
    left: Term
    right: Term


class Links:
    def __init__(self, symbols: Iterator[int] | None = None) -> None:
        # Copies share it, so that a symbol means the same on all paths.
        self._symbols = symbols or count()
        self._bounds: dict[Sum, Scalar] = {}
        self.results: dict[Recipe, Term] = {}
        # The symbols that have so many low bits of a term.
        self.cuts: dict[int, tuple[Term, int]] = {}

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
            sign, parts = _oriented(term.parts)
            total = common(total, scaled(self._bounds.get(parts, ANY), sign)) or total
        return computed(ADD, True, total, constant(term.added)) if term.added else total

    def note(self, term: Term, bounds: Scalar) -> Sum:
        """Keeps a fact for later tests to use."""
        sign, parts = _oriented(term.parts)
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
            (term, width), low = self.cuts[symbol], self.bounds(_alone(symbol))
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
        total = common(self._bounds[parts], self._summed(parts))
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

    def cut(self, term: Term, width: int, result: Scalar) -> Term:
        """The term of a result that has so many low bits of this term, and nothing else of it."""
        if width == 64:
            return term
        alike = [(term, width), (self.uncut(term, width), width), *self._cuts_like(term, width)]
        for each, shared in alike:
            gap = common(computed(SUBTRACT, True, self.bounds(each), result), _multiples(shared))
            if gap is not None and gap.is_constant and shared == width:
                return each.plus(Term((), gap.bits), -1)
        made = self.new(result)
        self.cuts[made.parts[0][0]] = term, width
        for each, shared in alike:
            self._solve(self.note(each.plus(made, -1), _multiples(shared)))
        return made

    def existing_cut(self, term: Term, width: int) -> Term:
        """A narrower term with the same low bits, if there is one."""
        found = [term, *(each for each, shared in self._cuts_like(term, width) if shared == width)]
        return min(found, key=lambda each: self.bounds(each).whole.steps)

    def _cuts_like(self, term: Term, width: int) -> Iterator[tuple[Term, int]]:
        """The terms of earlier cuts that have the same low bits as this one, and how many."""
        for symbol, (other, kept) in self.cuts.items():
            shared = min(width, kept)
            source, other = self.uncut(term, shared), self.uncut(other, shared)
            if source.parts and other.parts:
                factor = source.parts[0][1] // other.parts[0][1]
                rest = source.plus(other, -factor)
                if not rest.parts:
                    yield rest.plus(_alone(symbol), factor), shared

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

    def tested_cuts(self) -> list[int]:
        """Those that know more of the low bits of a number than its own bounds show."""
        found = []
        for symbol, (term, width) in self.cuts.items():
            whole = self.bounds(_alone(symbol)).whole
            if whole.steps < extended(self.bounds(term), width, whole.signed[0] < 0).whole.steps:
                found.append(symbol)
        return found

    def uncut(self, term: Term, width: int) -> Term:
        """A term with the same low bits, in the symbols that the others were cut from."""
        for symbol, factor in term.parts:
            source, kept = self.cuts.get(symbol, (ZERO, 0))
            if kept and not (factor << kept) % (1 << width):
                swapped = term.plus(_alone(symbol), -factor).plus(source, factor)
                return self.uncut(swapped, width)
        return term


def mentions(parts: Sum, symbols: set[int]) -> bool:
    return any(symbol in symbols for symbol, _ in parts)


def _alone(symbol: int) -> Term:
    return Term(((symbol, 1),))


def _wrapped(number: int) -> int:
    return (number - LEAST & ALL_BITS) + LEAST


def _oriented(parts: Sum) -> tuple[int, Sum]:
    """A sum and its negative share one entry."""
    return (-1, ZERO.plus(Term(parts), -1).parts) if parts and parts[0][1] < 0 else (1, parts)


def _multiples(width: int) -> Scalar:
    return with_bits(0, ALL_BITS & -(1 << width))


def _as_factor(number: Scalar, factor: int, product: Scalar) -> Scalar | None:
    """What is left of a number, given the bounds of its product with a constant."""
    if factor < 0:
        factor, product = -factor, scaled(product, -1)
    if factor == 1:
        return common(number, product)
    whole = number.whole
    if factor * whole.steps <= ALL_BITS:
        possible = common(scaled(number, factor), product)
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
