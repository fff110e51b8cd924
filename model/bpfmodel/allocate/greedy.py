"""Predicts RAGreedy within one block: assign, else evict, else wait, else split, else spill."""

from bpfmodel.allocate.code import Code, Op, Virtual
from bpfmodel.allocate.edit import Editor
from bpfmodel.allocate.evict import Evictor
from bpfmodel.allocate.queue import DONE, SPLIT, Queue
from bpfmodel.allocate.recolour import mend_hints
from bpfmodel.allocate.registers import Register, RegisterFile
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
        order, hints = self.file.candidates(virtual)
        for place, register in enumerate(order):
            if register.is_free_for(virtual, clobbered):
                if place >= hints and virtual.fixed_hints:
                    if self.evictor.can_claim_hint(virtual, order[0], clobbered):
                        return self._take(virtual, order[0])
                    self.missed_hints[virtual] = None
                self.file.assign(virtual, register)
                return []
        if virtual.stage != SPLIT:
            cheapest = self.evictor.cheapest(virtual, order, hints, clobbered)
            if cheapest is not None:
                # A hint that names a virtual register always counts as missed here.
                got_hint = bool(virtual.fixed_hints) and cheapest is order[0]
                if not got_hint and (virtual.fixed_hints or virtual.virtual_hints):
                    self.missed_hints[virtual] = None
                return self._take(virtual, cheapest)
        if virtual.stage < SPLIT:
            virtual.stage = SPLIT
            return [virtual]
        if virtual.stage < DONE and (pieces := split(virtual, order, clobbered, self.editor)):
            return pieces
        if virtual.stage == DONE or virtual.weight == UNSPILLABLE:
            raise OutsideModel("the allocator would fall back on its last-chance recolouring")
        pieces = self.spiller.spill(virtual)
        for piece in pieces:
            piece.stage = DONE
        return pieces

    def _take(self, virtual: Virtual, register: Register) -> list[Virtual]:
        evicted = self.evictor.evict(virtual, register)
        self.file.assign(virtual, register)
        return evicted
