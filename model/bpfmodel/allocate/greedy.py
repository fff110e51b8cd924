"""Predicts RAGreedy within one block: assign, else evict, else wait, else split, else spill."""

from bpfmodel.allocate.code import Code, Op, Virtual
from bpfmodel.allocate.edit import Editor
from bpfmodel.allocate.evict import Evictor
from bpfmodel.allocate.opcodes import ALLOCATION_ORDER, NO_REGISTER
from bpfmodel.allocate.queue import DONE, SPLIT, Queue
from bpfmodel.allocate.recolour import mend_hints
from bpfmodel.allocate.registers import RegisterFile
from bpfmodel.allocate.slots import SpillSlot
from bpfmodel.allocate.spill import Spiller
from bpfmodel.allocate.split import split
from bpfmodel.allocate.weights import UNSPILLABLE, weigh
from bpfmodel.profile import OutsideModel


def assign_registers(code: Code, ops: list[Op], first_slot: int) -> list[SpillSlot]:
    """Gives every virtual register a physical one. Spill slots are numbered from `first_slot`."""
    greedy = _Greedy(code, ops, first_slot)
    for virtual in code.virtuals.values():
        if virtual.writers:
            weigh(virtual, code.profile)
            greedy.queue.push(virtual)
    while greedy.queue.heap:
        virtual = greedy.queue.pop()
        if virtual.writers:
            for waiting in greedy.place(virtual):
                greedy.queue.push(waiting)
    mend_hints(list(greedy.missed_hints), greedy.file, code.profile)
    greedy.spiller.drop_repeated_stores()
    for template in greedy.editor.templates:
        template.erased = True
    return greedy.spiller.slots


class _Greedy:
    def __init__(self, code: Code, ops: list[Op], first_slot: int) -> None:
        self.file = RegisterFile(code, ops)
        self.queue = Queue(code)
        self.evictor = Evictor(self.file)
        self.editor = Editor(code, self.file, self.queue)
        self.spiller = Spiller(self.editor, first_slot)
        self.missed_hints: dict[Virtual, None] = {}

    def place(self, virtual: Virtual) -> list[Virtual]:
        """Predicts selectOrSplit. Returns the ranges that now need a register."""
        clobbered = self.file.clobbered_during(virtual)
        hints = _hinted_registers(virtual)
        for number in hints:
            if self.file.is_free(number, virtual, clobbered):
                self.file.assign(virtual, number)
                return []
        for number in ALLOCATION_ORDER:
            if self.file.is_free(number, virtual, clobbered):
                return self._settle_for(virtual, number, clobbered)
        if virtual.stage != SPLIT:
            number = self.evictor.cheapest(virtual, hints, clobbered)
            if number != NO_REGISTER:
                if virtual.fixed_hints[:1] != (number,) and (hints or virtual.virtual_hints):
                    self.missed_hints[virtual] = None
                return self._take(virtual, number)
        if virtual.stage < SPLIT:
            virtual.stage = SPLIT
            return [virtual]
        if virtual.stage < DONE:
            order = hints + [number for number in ALLOCATION_ORDER if number not in hints]
            if pieces := split(virtual, order, clobbered, self.editor):
                return pieces
        if virtual.stage == DONE or virtual.weight == UNSPILLABLE:
            raise OutsideModel("the allocator would fall back on its last-chance recolouring")
        pieces = self.spiller.spill(virtual)
        for piece in pieces:
            piece.stage = DONE
        return pieces

    def _settle_for(self, virtual: Virtual, number: int, clobbered: int) -> list[Virtual]:
        """A free register that isn't the hinted one is taken only if that one can't be had."""
        if virtual.fixed_hints:
            if self.evictor.can_claim_hint(virtual, virtual.fixed_hints[0], clobbered):
                return self._take(virtual, virtual.fixed_hints[0])
            self.missed_hints[virtual] = None
        self.file.assign(virtual, number)
        return []

    def _take(self, virtual: Virtual, number: int) -> list[Virtual]:
        evicted = self.evictor.evict(virtual, number)
        self.file.assign(virtual, number)
        return evicted


def _hinted_registers(virtual: Virtual) -> list[int]:
    hints = list(virtual.fixed_hints)
    for partner in virtual.virtual_hints:
        if partner.register != NO_REGISTER and partner.register not in hints:
            hints.append(partner.register)
    return hints
