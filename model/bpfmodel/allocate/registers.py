"""Predicts LiveRegMatrix: what occupies each physical register, and when."""

from bisect import bisect_left, bisect_right

from bpfmodel.allocate.code import DEAD_POINT, REGISTER_POINT, Code, Op, Virtual
from bpfmodel.allocate.opcodes import ALLOCATION_ORDER, COPY, NO_REGISTER, REGISTER_COUNT


class Register:
    """Two timelines of ranges that don't overlap: its own values, and those assigned to it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.bit = 1 << number
        self.fixed_starts: list[int] = []
        self.fixed_ends: list[int] = []
        self.fixed_writers: list[Op] = []
        self.last_fixed = 0
        self.ends: list[int] = []
        self.tenants: list[Virtual] = []
        # Where the last search ended. The next one is often for a point nearby.
        self.cursor = 0

    def first_tenant_after(self, point: int) -> int:
        tenants, cursor = self.tenants, self.cursor
        count = len(tenants)
        if cursor < count and tenants[cursor].end <= point:
            cursor += 1
            if cursor < count and tenants[cursor].end <= point:
                cursor = bisect_right(self.ends, point)
        elif cursor > count or (cursor > 0 and tenants[cursor - 1].end > point):
            cursor = bisect_right(self.ends, point)
        self.cursor = cursor
        return cursor

    def is_vacant_for(self, virtual: Virtual) -> bool:
        if self.cursor < len(self.tenants):
            nearby = self.tenants[self.cursor]
            if nearby.start < virtual.end and virtual.start < nearby.end:
                return False
        position = self.first_tenant_after(virtual.start)
        return position == len(self.tenants) or self.tenants[position].start >= virtual.end

    def is_free_for(self, virtual: Virtual, clobbered: int) -> bool:
        if clobbered & self.bit or not self.is_vacant_for(virtual):
            return False
        return not self.is_reserved_against(virtual)

    def is_reserved_against(self, virtual: Virtual) -> bool:
        """Its own value may overlap the range only if one is a copy of the other."""
        if self.last_fixed <= virtual.start:
            return False
        position = bisect_right(self.fixed_ends, virtual.start)
        while position < len(self.fixed_ends) and self.fixed_starts[position] < virtual.end:
            start, end = self.fixed_starts[position], self.fixed_ends[position]
            writer = self.fixed_writers[position]
            if start >= virtual.start and not (writer.traits & COPY and writer.first is virtual):
                return True
            for value in virtual.values:
                is_copy = value.traits & COPY and value.reads == self.bit
                if start < value.key + REGISTER_POINT < end and not is_copy:
                    return True
            position += 1
        return False


class RegisterFile:
    def __init__(self, code: Code, ops: list[Op]) -> None:
        self.registers = [Register(number) for number in range(REGISTER_COUNT)]
        self.in_order = [self.registers[number] for number in ALLOCATION_ORDER]
        # The calls that have a register mask.
        self.call_points: list[int] = []
        self.call_clobbers: list[int] = []
        for op in ops:
            if op.reads or op.writes:
                self._note_fixed(op, code.entry)
            if op.clobbers:
                self.call_points.append(op.key + REGISTER_POINT)
                self.call_clobbers.append(op.clobbers)
        for register in self.registers:
            register.last_fixed = register.fixed_ends[-1] if register.fixed_ends else 0

    def _note_fixed(self, op: Op, entry: Op) -> None:
        for register in self.registers:
            if op.reads & register.bit:
                if not register.fixed_ends:
                    _start_fixed(register, entry)
                register.fixed_ends[-1] = op.key + REGISTER_POINT
            if op.writes & register.bit:
                _start_fixed(register, op)

    def clobbered_during(self, virtual: Virtual) -> int:
        clobbered = 0
        if self.call_points:
            position = bisect_left(self.call_points, virtual.start)
            while position < len(self.call_points) and self.call_points[position] < virtual.end:
                clobbered |= self.call_clobbers[position]
                position += 1
        return clobbered

    def candidates(self, virtual: Virtual) -> tuple[list[Register], int]:
        """Predicts AllocationOrder: the registers in the order tried, and how many are hints."""
        hints = [self.registers[number] for number in virtual.fixed_hints]
        for partner in virtual.virtual_hints:
            if partner.register != NO_REGISTER and self.registers[partner.register] not in hints:
                hints.append(self.registers[partner.register])
        if not hints:
            return self.in_order, 0
        return hints + [register for register in self.in_order if register not in hints], len(hints)

    def assign(self, virtual: Virtual, register: Register) -> None:
        position = register.first_tenant_after(virtual.start)
        register.ends.insert(position, virtual.end)
        register.tenants.insert(position, virtual)
        virtual.register = register.number

    def unassign(self, virtual: Virtual) -> None:
        register = self.registers[virtual.register]
        position = register.first_tenant_after(virtual.start)
        register.ends.pop(position)
        register.tenants.pop(position)
        virtual.register = NO_REGISTER


def _start_fixed(register: Register, writer: Op) -> None:
    register.fixed_starts.append(writer.key + REGISTER_POINT)
    register.fixed_ends.append(writer.key + DEAD_POINT)
    register.fixed_writers.append(writer)
