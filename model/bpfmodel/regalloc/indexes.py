"""Predicts SlotIndexes: numbers the instructions, with room for those that come later.

The allocator measures ranges in these numbers, so where a new instruction's number falls matters.
"""

from typing import Final

from bpfmodel.behaviours import RESPACES_CROWDED_CODE
from bpfmodel.machine.code import Block, Instruction
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.points import Point, new_place

INSTRUCTION_DISTANCE: Final = 16


class Indexes:
    """A function that was read from a numbered dump keeps the dump's gaps."""

    def __init__(self, function: MachineFunction) -> None:
        self.respaces = function.profile.has(RESPACES_CROWDED_CODE)
        blocks = function.blocks
        keeps_gaps = blocks[0].slot_index >= 0
        self.first = last = new_place(0, blocks[0], None)
        for position, block in enumerate(blocks):
            last.owner, block.start = block, last
            instruction = block.first
            while instruction is not None:
                last = _append(last, block, instruction.slot_index if keeps_gaps else 0)
                last.occupant, instruction.point = instruction, last
                instruction = instruction.next
            has_next = keeps_gaps and position + 1 < len(blocks)
            block.end = last = _append(
                last, block, blocks[position + 1].slot_index if has_next else 0
            )
        self.last = last

    def insert(self, instruction: Instruction, late: bool = False) -> Point:
        """Numbers an instruction that is already in its block, halfway between its neighbours.

        It goes before the places of any erased instructions there, or after them if `late`.
        """
        block = instruction.block
        previous: Point | None
        if late:
            previous = (block.end if instruction.next is None else instruction.next.point).previous
        else:
            previous = block.start if instruction.previous is None else instruction.previous.point
        assert previous is not None and previous.next is not None
        point = new_place(previous.n + ((previous.next.n - previous.n) >> 3 << 2), block, previous)
        point.occupant, instruction.point = instruction, point
        if point.n == previous.n:
            self._make_room(previous)
        return point

    def remove(self, instruction: Instruction) -> None:
        instruction.point.occupant = None

    def replace(self, old: Instruction, new: Instruction) -> Point:
        new.point = old.point
        new.point.occupant = new
        return new.point

    def pack(self) -> None:
        """Spaces all places evenly, the empty ones included."""
        place: Point | None = self.first
        number = 0
        while place is not None:
            place.renumber(number)
            place, number = place.next, number + INSTRUCTION_DISTANCE

    def _make_room(self, previous: Point) -> None:
        """Pushes what follows along at half the usual spacing, as far as it is in the way."""
        number = previous.n
        place = previous.next
        while place is not None and place.n <= number:
            number += INSTRUCTION_DISTANCE // 2
            place.renumber(number)
            place = place.next
        if self.respaces and number - previous.n > self.last.n // 5:
            self.pack()


def _append(last: Point, block: Block, wanted: int) -> Point:
    while last.n + INSTRUCTION_DISTANCE < wanted:
        last = new_place(last.n + INSTRUCTION_DISTANCE, block, last)
    return new_place(wanted if wanted > last.n else last.n + INSTRUCTION_DISTANCE, block, last)
