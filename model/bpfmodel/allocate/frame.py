"""Predicts PrologEpilogInserter: where each object lies below r10."""

from typing import Final, NamedTuple

from bpfmodel.behaviours import WIDE_ALIGNED_SLOTS
from bpfmodel.mir import Local
from bpfmodel.profile import Profile

STACK_ALIGN: Final = 8


class Allocation(NamedTuple):
    # The deepest offset that the code reaches below r10, rounded up to 8.
    stack: int
    # The compiler's own figure, and the part of it that spill slots take, padding included.
    frame: int
    spill: int
    # In 8-byte units. None where only the frame can be known.
    instructions: int | None
    # The distance below r10 of the lowest frame access: not rounded, and without the saves.
    reach: int


class Frame:
    """The locals in the order of their numbers, then the spill slots."""

    def __init__(self, objects: dict[int, Local], slots: list[Local], has_calls: bool) -> None:
        self.bottom = 0
        self.align = STACK_ALIGN if has_calls else 1
        # How far below r10 each object starts.
        self.depths = {number: self._place(local) for number, local in objects.items()}
        self.slot_depths = [self._place(slot) for slot in slots]
        self.size = round_up(self.bottom, self.align)
        self.spill = sum([slot.align for slot in slots])

    def _place(self, local: Local) -> int:
        self.bottom = round_up(self.bottom + local.size, local.align)
        self.align = max(self.align, local.align)
        return self.bottom


def spill_slot(size: int, profile: Profile) -> Local:
    return Local(size, STACK_ALIGN if profile.has(WIDE_ALIGNED_SLOTS) else size)


def round_up(size: int, align: int) -> int:
    return (size + align - 1) // align * align
