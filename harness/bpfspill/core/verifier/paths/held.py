"""What a register or a stack slot holds on a path, and what two paths give where they meet."""

from typing import Final, NamedTuple

from bpfspill.core.verifier.operations import extended
from bpfspill.core.verifier.paths.terms import Term
from bpfspill.core.verifier.scalars import ANY, Scalar, constant, either
from bpfspill.core.verifier.values import CODE, FRAME, NUMBER

# Degrees of doubt. The verifier knows just what we do.
SURE: Final = 0
# It may know more, because it keeps apart some paths that were joined.
LOOSE: Final = 1
# It may know more than the object shows, as it does of a loader's setting.
VAGUE: Final = 2

# The tags of a number that the verifier may know to be a pointer, and never null. What is loaded
# from a map's value or a packet is only a number, but the kernel's own objects hold pointers.
TO_DATA: Final = 1
MAY_POINT: Final = 2
# The tag of a stack pointer that leads into different frames on different paths.
ANY_FRAME: Final = -1
EVERY_BYTE: Final = 0xFF


class Held(NamedTuple):
    """The kinds are those of values.py."""

    kind: int
    # The number, or a stack pointer's offset from the r10 of its frame.
    scalar: Scalar
    term: Term | None = None
    doubt: int = SURE
    # For a stack pointer, how many calls up its frame is. For a map, the size of its keys.
    tag: int = 0
    value_size: int = 0

    def with_bounds(self, scalar: Scalar, term: Term | None) -> "Held":
        return Held(self.kind, scalar, term, self.doubt, self.tag, self.value_size)

    def doubted(self, doubt: int) -> "Held":
        doubt = max(self.doubt, doubt)
        return Held(self.kind, self.scalar, self.term, doubt, self.tag, self.value_size)

    def loosened(self) -> "Held":
        doubt = max(self.doubt, LOOSE)
        return Held(self.kind, self.scalar, None, doubt, self.tag, self.value_size)


def unknown(width: int, doubt: int) -> Held:
    return Held(NUMBER, extended(ANY, width, False), None, doubt)


def known(number: int) -> Held:
    return Held(NUMBER, constant(number))


UNSEEN: Final = unknown(64, VAGUE)
NUMBER_OR_POINTER: Final = Held(NUMBER, ANY, None, SURE, MAY_POINT)
DATA_POINTER: Final = Held(NUMBER, ANY, None, SURE, TO_DATA)


def joined(old: Held, new: Held, widen: bool) -> Held:
    """A stack pointer is kept where only one path has it, since a store may go through it."""
    doubt = max(min(old.doubt, new.doubt), LOOSE)
    if old.kind != new.kind:
        kept = old if old.kind == FRAME else new
        return kept.loosened() if kept.kind == FRAME else unknown(64, doubt)
    scalar, tag = either(old.scalar, new.scalar, widen), min(old.tag, new.tag)
    if old.kind == CODE:
        tag = old.tag | new.tag
    elif old.kind == FRAME and old.tag != new.tag:
        scalar, tag = ANY, ANY_FRAME
    return Held(old.kind, scalar, None, doubt, tag, min(old.value_size, new.value_size))


class Slot(NamedTuple):
    """Eight bytes of stack. The verifier knows nothing of those that have no slot."""

    # What was stored at its start, and in how many bytes.
    spill: Held | None = None
    size: int = 0
    # A bit for each byte that is zero, and for each of which the verifier may know more.
    zeros: int = 0
    doubted: int = 0

    def pointer(self) -> Held | None:
        return self.spill if self.spill and self.spill.kind == FRAME and self.size == 8 else None

    def known_bytes(self) -> int:
        return self.zeros | self.doubted | (1 << self.size) - 1


EMPTY: Final = Slot()


def doubted_slot(pointer: Held | None) -> Slot:
    """Its bytes may have been overwritten. A stack pointer may still be there."""
    return Slot(pointer.loosened(), 8, 0, EVERY_BYTE) if pointer else Slot(None, 0, 0, EVERY_BYTE)


def joined_slot(old: Slot, new: Slot, widen: bool) -> Slot:
    zeros = old.zeros & new.zeros
    doubted = old.doubted | new.doubted | (old.zeros ^ new.zeros)
    if old.spill and new.spill and old.size == new.size:
        spill = old.spill if old.spill == new.spill else joined(old.spill, new.spill, widen)
        return Slot(spill, old.size, zeros, doubted)
    if pointer := old.pointer() or new.pointer():
        return doubted_slot(pointer)
    return Slot(None, 0, zeros, (old.known_bytes() | new.known_bytes()) & ~zeros)
