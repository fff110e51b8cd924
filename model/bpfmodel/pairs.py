"""The pairs fix as data: which accesses stand in for a memory operation, and in which order.

The rewrite of real IR and the model of what the backend makes of it both start from here.
"""

from typing import Final, NamedTuple

WIDEST: Final = 8
# Covers 4,096 bytes at any alignment and 32,768 at 8. Both chains of a memmove together stay
# well inside the reach of a 16-bit jump.
MAX_ACCESSES: Final = 4096

FORWARD: Final = "forward"
BACKWARD: Final = "backward"
# Decided when the program runs: forward if the destination isn't above the source.
TESTED: Final = "tested"


class Alignment(NamedTuple):
    """What is known of an address: it lies `offset` bytes past a multiple of `modulus`."""

    modulus: int = 1
    offset: int = 0

    def plus(self, distance: int) -> "Alignment":
        return Alignment(self.modulus, (self.offset + distance) % self.modulus)

    def best(self, other: "Alignment") -> "Alignment":
        """Of two alignments known for one address, the one with the larger modulus."""
        return other if other.modulus > self.modulus else self

    @property
    def bytes(self) -> int:
        """The largest power of two that is known to divide the address."""
        return (self.offset & -self.offset) or self.modulus


# The source side of a fill, or of a copy from a constant: immediates suit any width.
IMMEDIATE: Final = Alignment(WIDEST)


class Access(NamedTuple):
    offset: int
    width: int


class Plan(NamedTuple):
    # By rising offset. A backward chain makes the same accesses in reverse.
    accesses: list[Access]
    direction: str


def plan(
    size: int,
    dst: Alignment,
    src: Alignment = IMMEDIATE,
    may_overlap: bool = False,
    distance: int | None = None,
) -> Plan | None:
    """The widest accesses that both sides allow, or None if they would be too many.

    `distance` is the source's address less the destination's, where that is a known constant.
    """
    if distance is not None:
        dst, src = dst.best(src.plus(-distance)), src.best(dst.plus(distance))
    accesses: list[Access] = []
    offset = 0
    while offset < size:
        if len(accesses) == MAX_ACCESSES:
            return None
        width = min(WIDEST, dst.modulus, src.modulus)
        while width > size - offset or ((dst.offset + offset) | (src.offset + offset)) % width:
            width //= 2
        accesses.append(Access(offset, width))
        offset += width
    if not may_overlap or len(accesses) < 2:
        return Plan(accesses, FORWARD)
    if distance is None:
        return Plan(accesses, TESTED)
    return Plan(accesses, BACKWARD if -size < distance < 0 else FORWARD)


def local_alignment(align: int, size: int, src: Alignment = IMMEDIATE) -> int:
    """The alignment for a local that an operation writes from its first byte on.

    The backend raises such a local for its own expansion too. Here it rises only as far as
    that widens the accesses.
    """
    useful = min(WIDEST, src.bytes)
    while useful > size:
        useful //= 2
    return max(align, useful)
