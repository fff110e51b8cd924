"""What the parts of the allocator share, kept in step as they add and delete code."""

from bpfmodel.behaviours import HOISTS_AFTER_DEFINITION
from bpfmodel.machine.code import Block, Instruction
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.edit import Editor
from bpfmodel.regalloc.greedy.blocks import BlockFacts
from bpfmodel.regalloc.greedy.file import RegisterFile
from bpfmodel.regalloc.greedy.queue import ASSIGN, Queue
from bpfmodel.regalloc.greedy.weights import Scales
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.ranges import NO_RUNS, UNASSIGNED, Interval, Value
from bpfmodel.regalloc.remat import is_rematerialisable


class State(Editor):
    def __init__(self, intervals: Intervals) -> None:
        super().__init__(intervals)
        self.function = intervals.function
        self.profile = self.function.profile
        self.blocks = self.function.analysis(BlockFacts)
        self.file = RegisterFile(intervals)
        self.queue = Queue(intervals)
        self.scales = Scales(intervals, self.blocks)
        # The intervals that the split or spill in hand has made.
        self.made: list[Interval] = []
        # Dead definitions that stay until the end, for other pieces to be rematerialised from.
        self.shelved: list[Instruction] = []

    def new_piece(self, like: Interval) -> Interval:
        """An empty interval for a new register that stands for the same original one."""
        piece = self.intervals.create(self.function.new_virtual(like.reg.wide))
        piece.original = like.origin()
        self.made.append(piece)
        return piece

    def insert(
        self, instruction: Instruction, block: Block, before: Instruction | None, late: bool = False
    ) -> Point:
        block.insert(instruction, before)
        return self.intervals.indexes.insert(instruction, late)

    def is_too_early(self, point: Point, value: Value) -> bool:
        """For hoisting to. LLVM compares places in the layout, whatever the control flow."""
        return point.n < value.point.n and self.profile.has(HOISTS_AFTER_DEFINITION)

    def will_shrink(self, interval: Interval) -> None:
        """It competes for a register again, at the priority of its old size."""
        if interval.assigned != UNASSIGNED:
            self.file.release(interval)
            self.queue.push(interval)
        interval.runs, interval.is_local = NO_RUNS, False

    def came_apart(self, interval: Interval, parts: list[Interval]) -> None:
        """All parts start afresh. Those of a register that was never split are originals."""
        for part in parts:
            part.original = interval.original
            self.made.append(part)
            if interval.reg.number <= self.queue.newest:
                interval.stage = part.stage = ASSIGN
                part.cascade = interval.cascade
                self.queue.newest = part.reg.number

    def discard(self, interval: Interval) -> None:
        self.file.release(interval)
        interval.segments, interval.values, interval.runs = [], [], NO_RUNS

    def shelve(self, instruction: Instruction) -> bool:
        if not is_rematerialisable(instruction, self.profile):
            return False
        result, point = instruction.operands[0], instruction.point.reg
        interval = self.intervals.of(result.register)
        value = interval.origin().value_at(point)
        if value is None or value.point is not point:
            return False
        holder = self.new_piece(interval)
        self.made.pop()
        holder.add_dead_def(point)
        result.set_register(holder.reg)
        self.shelved.append(instruction)
        return True
