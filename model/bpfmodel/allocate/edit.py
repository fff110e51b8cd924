"""Predicts LiveRangeEdit: the changes to live ranges that splitting and spilling share."""

from bpfmodel.allocate.code import DEAD_POINT, REGISTER_POINT, Code, Op, Virtual
from bpfmodel.allocate.opcodes import COPY, NO_REGISTER, PINNED
from bpfmodel.allocate.queue import Queue
from bpfmodel.allocate.registers import RegisterFile
from bpfmodel.allocate.remat import is_rematerialisable


class Editor:
    def __init__(self, code: Code, file: RegisterFile, queue: Queue) -> None:
        self.code = code
        self.file = file
        self.queue = queue
        # Constants that nothing reads, kept until the end for other pieces to be remade from.
        self.templates: list[Op] = []
        # Once every range has its register, a range that shrinks keeps it.
        self.is_allocating = True

    def discard(self, virtual: Virtual) -> None:
        if virtual.register != NO_REGISTER:
            self.file.unassign(virtual)
        virtual.writers.clear()
        virtual.readers.clear()

    def remove_dead(self, dead: list[Op]) -> None:
        """Predicts eliminateDeadDefs: erases the instructions, and those that only fed them."""
        shrinking: list[Virtual] = []
        while dead or shrinking:
            if dead:
                op = dead.pop()
                if not op.traits & PINNED and not op.erased:
                    self._remove(op, shrinking)
                continue
            virtual = shrinking.pop()
            if virtual.writers:
                self._release(virtual)
                virtual.fit_range()
                if virtual.end & 3 == DEAD_POINT:
                    dead.append(virtual.last)

    def _release(self, virtual: Virtual) -> None:
        """A range that is about to shrink competes again, at the priority of its old size."""
        if virtual.register != NO_REGISTER and self.is_allocating:
            self.file.unassign(virtual)
            self.queue.push(virtual)

    def _remove(self, op: Op, shrinking: list[Virtual]) -> None:
        result = op.result
        leaves_operand_live = False
        for operand in (op.first, op.second):
            if operand is None:
                continue
            if operand is result or op.traits & COPY or _dies_at(operand, op):
                if operand not in shrinking:
                    shrinking.append(operand)
            else:
                leaves_operand_live = True
        is_template = False
        if result is not None:
            is_template = result.origin().value_at(op.key + REGISTER_POINT) is op
            self._release(result)
            result.writers.remove(op)
            result.values.remove(op)
            op.result = None
        if op.reads:
            op.opcode, op.traits = "KILL", 0
        elif is_template and not leaves_operand_live and is_rematerialisable(op, self.code.profile):
            self.templates.append(op)
        else:
            op.erased = True
            op.drop_reads()


def _dies_at(virtual: Virtual, op: Op) -> bool:
    return virtual.last is op or len(virtual.readers) == 1
