"""A straight-line function in the form that the passes rewrite.

Within one block a virtual register is live over a single range: its first write starts the
range, and every later write is a two-address instruction that reads the value before it.
"""

from typing import Final

from bpfmodel.allocate.opcodes import (
    COPY,
    EARLY_CLOBBER,
    LOADS,
    NARROW_FIRST,
    NARROW_RESULT,
    NO_REGISTER,
)
from bpfmodel.behaviours import RESPACES_CROWDED_CODE
from bpfmodel.mir import Operand
from bpfmodel.profile import OutsideModel, Profile

# A point in the code is an instruction's key plus one of these, as with LLVM's SlotIndex.
EARLY_POINT: Final = 1
REGISTER_POINT: Final = 2
DEAD_POINT: Final = 3
INSTRUCTION_DISTANCE: Final = 16
_KEY_DISTANCE: Final = 1 << 42
NO_SLOT: Final = -1


class Op:
    """An instruction. Once erased, it lingers as a numbered place in the list, as in LLVM."""

    __slots__ = (
        "clobbers",
        "constants",
        "erased",
        "first",
        "index",
        "key",
        "next",
        "offset",
        "opcode",
        "previous",
        "reads",
        "result",
        "second",
        "slot",
        "traits",
        "writes",
    )

    def __init__(self, opcode: str, traits: int) -> None:
        self.opcode = opcode
        self.traits = traits
        # Its virtual registers.
        self.result: Virtual | None = None
        self.first: Virtual | None = None
        self.second: Virtual | None = None
        # Its physical registers, and those that a call's register mask gives up.
        self.writes = 0
        self.reads = 0
        self.clobbers = 0
        # Its operands as selected, for the immediates and symbols among them.
        self.constants: tuple[Operand, ...] = ()
        self.slot = NO_SLOT
        self.offset = 0
        # `key` orders instructions and never changes. `index` is LLVM's number for the place:
        # it shifts as code is inserted, and the sizes of ranges are measured in it.
        self.key = 0
        self.index = 0
        self.previous: Op | None = None
        self.next: Op | None = None
        self.erased = False

    def read_first(self, virtual: "Virtual") -> None:
        self.first = virtual
        virtual.readers.append(self)

    def write(self, virtual: "Virtual") -> None:
        self.result = virtual
        virtual.writers.append(self)

    def replace_reads(self, old: "Virtual", new: "Virtual") -> None:
        """Leaves `old.readers` to the caller, who usually has many to take out."""
        if self.first is old:
            self.first = new
            new.readers.append(self)
        if self.second is old:
            self.second = new
            new.readers.append(self)

    def drop_reads(self) -> None:
        if self.first is not None:
            self.first.readers.remove(self)
        if self.second is not None:
            self.second.readers.remove(self)
        self.first = self.second = None

    def is_full_copy(self) -> bool:
        """Whether it is a COPY that names no sub-register."""
        if not self.traits & COPY:
            return False
        return not self.writes_half() and not self.reads_half()

    def writes_half(self) -> bool:
        return self.result is not None and self.result.wide and self.traits & NARROW_RESULT != 0

    def reads_half(self) -> bool:
        return self.first is not None and self.first.wide and self.traits & NARROW_FIRST != 0

    def latency(self) -> int:
        return 2 if self.traits & LOADS else 1


class Virtual:
    """A virtual register with its live range and the allocator's notes on it."""

    __slots__ = (
        "cascade",
        "end",
        "fixed_hints",
        "joins",
        "last",
        "number",
        "original",
        "readers",
        "register",
        "slot",
        "stage",
        "start",
        "values",
        "virtual_hints",
        "weight",
        "wide",
        "writers",
    )

    def __init__(self, number: int, wide: bool, last: Op) -> None:
        self.number = number
        self.wide = wide
        # In the order that they came to name it, which is the order that LLVM's passes meet them.
        self.writers: list[Op] = []
        self.readers: list[Op] = []
        # The writers in program order, and the instruction where the range ends.
        self.values: list[Op] = []
        self.last = last
        self.start = 0
        self.end = 0
        self.joins = 0
        self.weight = 0.0
        self.fixed_hints: list[int] = _NO_FIXED_HINTS
        self.virtual_hints: list[Virtual] = _NO_VIRTUAL_HINTS
        self.stage = 0
        self.cascade = 0
        self.register = NO_REGISTER
        # The register that it was split from, if any. All pieces share that one's spill slot.
        self.original: Virtual | None = None
        self.slot = NO_SLOT

    def origin(self) -> "Virtual":
        return self if self.original is None else self.original

    def instructions(self) -> list[Op]:
        """Each instruction that names it, in the order of MachineRegisterInfo's operand list."""
        found = self.writers[::-1]
        for op in self.readers:
            if op.result is not self and op is not found[-1]:
                found.append(op)
        return found

    def fit_range(self) -> None:
        """Makes the range run from the first write to the last read."""
        first, last = self.values[0], self.values[-1]
        point = DEAD_POINT
        for op in self.readers:
            if op.key > last.key:
                last, point = op, REGISTER_POINT
        self.start = first.key + (EARLY_POINT if first.traits & EARLY_CLOBBER else REGISTER_POINT)
        self.last, self.end = last, last.key + point

    def size(self) -> int:
        return self.last.index + (self.end & 3) - self.values[0].index - (self.start & 3)

    def value_at(self, point: int) -> Op | None:
        """The instruction that wrote what it holds at that point."""
        if self.start <= point < self.end:
            position = len(self.values) - 1
            while position and self.values[position].key + REGISTER_POINT > point:
                position -= 1
            return self.values[position]
        return None

    def value_end(self, value: Op) -> int:
        position = self.values.index(value) + 1
        if position == len(self.values):
            return self.end
        return self.values[position].key + REGISTER_POINT


# Shared by the many registers that have none, and never changed.
_NO_FIXED_HINTS: Final[list[int]] = []
_NO_VIRTUAL_HINTS: Final[list[Virtual]] = []


class Code:
    """The instructions between two end markers, numbered as by LLVM's SlotIndexes."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.virtuals: dict[int, Virtual] = {}
        self.next_number = 0
        self.entry = Op("", 0)
        self.exit = Op("", 0)

    def number(self, ops: list[Op]) -> None:
        previous = self.entry
        for op in [*ops, self.exit]:
            op.key = previous.key + _KEY_DISTANCE
            op.index = previous.index + INSTRUCTION_DISTANCE
            op.previous, previous.next = previous, op
            previous = op

    def ops(self) -> list[Op]:
        found = []
        op = self.entry.next
        while op is not None and op is not self.exit:
            if not op.erased:
                found.append(op)
            op = op.next
        return found

    def new_virtual(self, like: Virtual) -> Virtual:
        virtual = Virtual(self.next_number, like.wide, self.entry)
        virtual.original = like.origin()
        self.virtuals[virtual.number] = virtual
        self.next_number += 1
        return virtual

    def insert_after(self, op: Op, previous: Op) -> None:
        """Predicts SlotIndexes::insertMachineInstrInMaps."""
        following = previous.next
        assert following is not None
        op.key = previous.key + ((following.key - previous.key) >> 3 << 2)
        if op.key == previous.key:
            raise OutsideModel("the allocator adds more code at one place than the model can order")
        op.index = previous.index + ((following.index - previous.index) >> 3 << 2)
        op.previous, op.next = previous, following
        previous.next = following.previous = op
        if op.index == previous.index:
            self._make_room(previous)

    def insert_before(self, op: Op, following: Op, late: bool = False) -> None:
        """Where instructions were erased, the new one goes ahead of their places unless `late`."""
        previous = following.previous
        while previous is not None and previous.erased and not late:
            previous = previous.previous
        assert previous is not None
        self.insert_after(op, previous)

    def _make_room(self, previous: Op) -> None:
        """Predicts renumberIndexes: half the usual spacing, until it catches up."""
        index = previous.index
        op = previous.next
        while op is not None and op.index <= index:
            index += INSTRUCTION_DISTANCE // 2
            op.index = index
            op = op.next
        is_crowded = index - previous.index > self.exit.index // 5
        if is_crowded and self.profile.has(RESPACES_CROWDED_CODE):
            op, index = self.entry, 0
            while op is not None:
                op.index = index
                op, index = op.next, index + INSTRUCTION_DISTANCE


def next_instruction(op: Op) -> Op:
    following = op.next
    while following is not None and following.erased:
        following = following.next
    assert following is not None
    return following
