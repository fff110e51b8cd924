"""Places in the code, as LLVM's SlotIndex names them. `regalloc.indexes` hands them out."""

from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from bpfmodel.machine.code import Block, Instruction

# The four slots of an instruction or a block boundary, in order.
BASE_SLOT: Final = 0
EARLY_SLOT: Final = 1
REGISTER_SLOT: Final = 2
DEAD_SLOT: Final = 3


class Point:
    """There is one object for each place, so `is` tests for the same place and `n` gives the order.

    `n` is LLVM's number with the slot in its low two bits. It changes when code is inserted nearby.
    """

    # Set on every slot.
    base: "Point"
    reg: "Point"
    # The rest is set only on the base. An erased instruction leaves its place in the list.
    owner: "Block"
    occupant: "Instruction | None"
    previous: "Point | None"
    next: "Point | None"
    early_slot: "Point | None"
    dead_slot: "Point | None"

    def __init__(self, number: int) -> None:
        self.n = number

    @property
    def instr(self) -> "Instruction | None":
        """None at a block boundary, and once the instruction is erased."""
        return self.base.occupant

    @property
    def block(self) -> "Block":
        """A boundary belongs to the block that it starts."""
        return self.base.owner

    def early(self) -> "Point":
        base = self.base
        if base.early_slot is None:
            base.early_slot = base.sibling(EARLY_SLOT)
        return base.early_slot

    def dead(self) -> "Point":
        base = self.base
        if base.dead_slot is None:
            base.dead_slot = base.sibling(DEAD_SLOT)
        return base.dead_slot

    def sibling(self, slot: int) -> "Point":
        point = Point(self.n + slot)
        point.base, point.reg = self, self.reg
        return point

    def previous_slot(self) -> "Point":
        slot = self.n & 3
        if slot == BASE_SLOT:
            assert self.previous is not None
            return self.previous.dead()
        return self.base if slot == EARLY_SLOT else self.reg if slot == DEAD_SLOT else self.early()

    def next_slot(self) -> "Point":
        slot = self.n & 3
        if slot == DEAD_SLOT:
            assert self.base.next is not None
            return self.base.next
        return (
            self.early() if slot == BASE_SLOT else self.reg if slot == EARLY_SLOT else self.dead()
        )

    def renumber(self, number: int) -> None:
        """For a base."""
        self.n = number
        self.reg.n = number + REGISTER_SLOT
        if self.early_slot is not None:
            self.early_slot.n = number + EARLY_SLOT
        if self.dead_slot is not None:
            self.dead_slot.n = number + DEAD_SLOT

    def __repr__(self) -> str:
        return f"{self.n & ~3}{'Berd'[self.n & 3]}"


def new_place(number: int, block: "Block", previous: Point | None) -> Point:
    """An empty place, linked in after another."""
    base, reg = Point(number), Point(number + REGISTER_SLOT)
    base.base = reg.base = base
    base.reg = reg.reg = reg
    base.owner, base.occupant, base.early_slot, base.dead_slot = block, None, None, None
    base.previous, base.next = previous, None
    if previous is not None:
        following = base.next = previous.next
        previous.next = base
        if following is not None:
            following.previous = base
    return base


_NOWHERE: Final = Point(0)


def discard_places(first: Point, nowhere: "Block") -> None:
    """Breaks the reference cycles of a whole list."""
    place: Point | None = first
    while place is not None:
        following = place.next
        reg = place.reg
        reg.reg = reg.base = place.base = place.reg = _NOWHERE
        place.owner, place.occupant, place.early_slot, place.dead_slot = nowhere, None, None, None
        place.previous = place.next = None
        place = following
