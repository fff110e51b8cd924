"""Predicts LiveRegMatrix: what occupies each physical register, and when."""

from bisect import bisect_left, bisect_right

from bpfmodel.allocate.code import DEAD_POINT, REGISTER_POINT, Code, Op, Virtual
from bpfmodel.allocate.opcodes import COPY, NO_REGISTER, REGISTER_COUNT


class Register:
    """Two timelines of ranges that don't overlap: its own values, and those assigned to it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.fixed_starts: list[int] = []
        self.fixed_ends: list[int] = []
        self.fixed_writers: list[Op] = []
        self.ends: list[int] = []
        self.tenants: list[Virtual] = []

    def first_tenant_after(self, point: int) -> int:
        return bisect_right(self.ends, point)

    def is_vacant_for(self, virtual: Virtual) -> bool:
        position = bisect_right(self.ends, virtual.start)
        return position == len(self.ends) or self.tenants[position].start >= virtual.end

    def is_reserved_against(self, virtual: Virtual) -> bool:
        """Its own value may overlap the range only if one is a copy of the other."""
        if not self.fixed_ends or self.fixed_ends[-1] <= virtual.start:
            return False
        position = bisect_right(self.fixed_ends, virtual.start)
        while position < len(self.fixed_ends) and self.fixed_starts[position] < virtual.end:
            start, end = self.fixed_starts[position], self.fixed_ends[position]
            writer = self.fixed_writers[position]
            if start >= virtual.start and not (writer.traits & COPY and writer.first is virtual):
                return True
            for value in virtual.values:
                is_copy = value.traits & COPY and value.reads >> self.number & 1
                if start < value.key + REGISTER_POINT < end and not is_copy:
                    return True
            position += 1
        return False


class RegisterFile:
    def __init__(self, code: Code, ops: list[Op]) -> None:
        self.registers = [Register(number) for number in range(REGISTER_COUNT)]
        # The calls that have a register mask.
        self.call_points: list[int] = []
        self.call_clobbers: list[int] = []
        for op in ops:
            if op.reads or op.writes:
                self._note_fixed(op, code.entry)
            if op.clobbers:
                self.call_points.append(op.key + REGISTER_POINT)
                self.call_clobbers.append(op.clobbers)

    def _note_fixed(self, op: Op, entry: Op) -> None:
        for register in self.registers:
            if op.reads >> register.number & 1:
                if not register.fixed_ends:
                    _start_fixed(register, entry)
                register.fixed_ends[-1] = op.key + REGISTER_POINT
            if op.writes >> register.number & 1:
                _start_fixed(register, op)

    def clobbered_during(self, virtual: Virtual) -> int:
        clobbered = 0
        if self.call_points:
            position = bisect_left(self.call_points, virtual.start)
            while position < len(self.call_points) and self.call_points[position] < virtual.end:
                clobbered |= self.call_clobbers[position]
                position += 1
        return clobbered

    def is_free(self, number: int, virtual: Virtual, clobbered: int) -> bool:
        if clobbered >> number & 1:
            return False
        register = self.registers[number]
        return register.is_vacant_for(virtual) and not register.is_reserved_against(virtual)

    def assign(self, virtual: Virtual, number: int) -> None:
        register = self.registers[number]
        position = register.first_tenant_after(virtual.start)
        register.ends.insert(position, virtual.end)
        register.tenants.insert(position, virtual)
        virtual.register = number

    def unassign(self, virtual: Virtual) -> None:
        register = self.registers[virtual.register]
        position = register.first_tenant_after(virtual.start)
        del register.ends[position]
        del register.tenants[position]
        virtual.register = NO_REGISTER


def _start_fixed(register: Register, writer: Op) -> None:
    register.fixed_starts.append(writer.key + REGISTER_POINT)
    register.fixed_ends.append(writer.key + DEAD_POINT)
    register.fixed_writers.append(writer)
