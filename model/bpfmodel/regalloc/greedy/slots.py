"""The spill slot of one original register: when it is in use, and the stores into it."""

from bpfmodel.behaviours import WIDE_ALIGNED_SLOTS
from bpfmodel.machine.code import (
    NO_REGISTER,
    SLOT,
    Instruction,
    Operand,
    Register,
    immediate,
    read,
    write,
)
from bpfmodel.machine.function import FrameObject, MachineFunction
from bpfmodel.regalloc.ranges import Interval, Segment, Value


class Slot:
    def __init__(
        self, function: MachineFunction, original: Interval, stored: "list[StoredValue]"
    ) -> None:
        is_wide = original.reg.wide
        size = 8 if is_wide else 4
        align = 8 if function.profile.has(WIDE_ALIGNED_SLOTS) else size
        self.index = function.new_object(FrameObject(size, align, True))
        self.load_opcode = function.opcodes["LDD" if is_wide else "LDW32"]
        self.store_opcode = function.opcodes["STD" if is_wide else "STW32"]
        # The original's liveness, which it loses if it is spilled whole.
        self.original = Interval(original.reg)
        self.original.segments, self.original.values = original.segments, original.values
        # Where the slot is in use. Until `close`, the segments are in any order and may overlap.
        self.interval = Interval(NO_REGISTER)
        self.content = self.interval.new_value(original.begin())
        self.covered: set[Value] = set()
        self.stored: dict[Value, StoredValue] = {}
        # Those of all slots, in the order of their first stores.
        self.all_stored = stored

    def load(self, register: Register) -> Instruction:
        return self._access(Instruction(self.load_opcode, self._operands(write(register))))

    def store(self, register: Register) -> Instruction:
        return self._access(Instruction(self.store_opcode, self._operands(read(register))))

    def _operands(self, register: Operand) -> list[Operand]:
        return [register, immediate(self.index, SLOT), immediate(0)]

    def _access(self, instruction: Instruction) -> Instruction:
        """BPF gives it no memory operand, so it is never moved or deleted."""
        instruction.is_ordered = True
        return instruction

    def note_store(self, store: Instruction) -> None:
        value = self.original.value_at(store.point.reg)
        if value is None:
            return
        stored = self.stored.get(value)
        if stored is None:
            stored = self.stored[value] = StoredValue(self, value)
            self.all_stored.append(stored)
        stored.stores.append(store)

    def cover(self, interval: Interval) -> None:
        for segment in interval.segments:
            self.interval.segments.append(Segment(segment.start, segment.end, self.content))

    def cover_value(self, interval: Interval, value: Value) -> None:
        for segment in interval.segments:
            if segment.value is value:
                self.interval.segments.append(Segment(segment.start, segment.end, self.content))

    def cover_original(self, value: Value | None) -> None:
        if value is not None and value not in self.covered:
            self.covered.add(value)
            self.cover_value(self.original, value)

    def close(self) -> None:
        self.interval.add_segments([])
        self.stored.clear()
        self.all_stored.clear()


class StoredValue:
    """A value of an original register, with the stores that any of its pieces make of it."""

    def __init__(self, slot: Slot, value: Value) -> None:
        self.slot = slot
        self.value = value
        self.stores: list[Instruction] = []
