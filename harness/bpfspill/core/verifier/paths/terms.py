"""A linked number is a term: a sum of multiples of symbols, and a constant."""

from typing import Final, NamedTuple

from bpfspill.core.verifier.scalars import ALL_BITS, LEAST

# Each symbol with its factor, in the order of the symbols.
Sum = tuple[tuple[int, int], ...]


class Term(NamedTuple):
    parts: Sum
    added: int = 0

    @property
    def has_odd_step(self) -> bool:
        """Whether it moves in steps that no known bits can show, such as 3."""
        return len(self.parts) == 1 and abs(self.parts[0][1]).bit_count() > 1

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


class Cut(NamedTuple):
    """A symbol has so many low bits of a term."""

    term: Term
    width: int
    is_signed: bool
    # Whether it was shifted up and down, so that the term's own low half says nothing of it.
    is_shifted: bool


def mentions(parts: Sum, symbols: set[int]) -> bool:
    return any(symbol in symbols for symbol, _ in parts)


def alone(symbol: int) -> Term:
    return Term(((symbol, 1),))


def _wrapped(number: int) -> int:
    return (number - LEAST & ALL_BITS) + LEAST


def oriented(parts: Sum) -> tuple[int, Sum]:
    """A sum and its negative share one entry."""
    return (-1, ZERO.plus(Term(parts), -1).parts) if parts and parts[0][1] < 0 else (1, parts)
