"""Arithmetic as LLVM's ScaledNumber does it: to 64 significant bits, with halves rounded up."""

from typing import Final


class Scaled:
    """A positive number, `digits * 2**exponent`. The top bit of the 64 digits is always set."""

    def __init__(self, digits: int, exponent: int = 0) -> None:
        spare = digits.bit_length() - 64
        if spare > 0:
            digits = ((digits >> spare - 1) + 1) >> 1
            if digits >> 64:
                digits, spare = digits >> 1, spare + 1
        else:
            digits <<= -spare
        self.digits: Final = digits
        self.exponent: Final = exponent + spare

    def times(self, other: "Scaled") -> "Scaled":
        return Scaled(self.digits * other.digits, self.exponent + other.exponent)

    def over(self, other: "Scaled") -> "Scaled":
        return Scaled((self.digits << 66) // other.digits, self.exponent - other.exponent - 66)

    def rank(self) -> tuple[int, int]:
        """Orders them by size."""
        return self.exponent, self.digits

    def truncated(self) -> int:
        exponent = self.exponent
        return self.digits << exponent if exponent > 0 else self.digits >> -exponent
