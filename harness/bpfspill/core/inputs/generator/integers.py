"""C's integer types, and the values of each that compilers tend to get wrong."""

from random import Random
from typing import Final


class Int:
    def __init__(self, bits: int, signed: bool) -> None:
        self.bits, self.signed = bits, signed
        self.size = bits // 8
        self.name = f"{'s' if signed else 'u'}{bits}"
        self.mask = (1 << bits) - 1
        self.lowest = -(1 << bits - 1) if signed else 0

    def __repr__(self) -> str:
        return self.name.upper()

    def __reduce__(self) -> str:
        """Types compare by identity, so a copy or a pickle refers to the constant below."""
        return repr(self)

    def wrap(self, value: int) -> int:
        """The value that a conversion to this type gives."""
        return (value - self.lowest & self.mask) + self.lowest


U8: Final = Int(8, False)
S8: Final = Int(8, True)
U16: Final = Int(16, False)
S16: Final = Int(16, True)
U32: Final = Int(32, False)
S32: Final = Int(32, True)
U64: Final = Int(64, False)
S64: Final = Int(64, True)
U128: Final = Int(128, False)
S128: Final = Int(128, True)
UNSIGNED: Final = {kind.bits: kind for kind in (U8, U16, U32, U64, U128)}
SIGNED: Final = {kind.bits: kind for kind in (S8, S16, S32, S64, S128)}


def draw_integer(rng: Random, kind: Int, large: bool = True) -> int:
    """A small value, a mask, or if `large` one beside the limit of some width, or any."""
    shape = rng.randrange(8 if large else 4)
    if shape < 2:
        value = rng.randrange(17)
    elif shape == 2:
        value = rng.randrange(-4, 256)
    elif shape == 3:
        value = (1 << rng.randrange(min(kind.bits, 31))) - rng.randrange(2)
    elif shape < 7:
        limit = 1 << rng.choice([*(bits for bits in UNSIGNED if bits < kind.bits), kind.bits][-3:])
        value = rng.choice((limit, limit // 2, -limit // 2)) + rng.randrange(-2, 3)
    else:
        value = rng.getrandbits(kind.bits)
    return kind.wrap(value)
