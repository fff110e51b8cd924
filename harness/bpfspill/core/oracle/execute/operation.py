"""Sets up a case's operands, runs its function, and compares memory with what C promises.

It shows that the right bytes arrive, that no others change, and that every access is in bounds
and naturally aligned when each pointer has exactly its declared alignment. It tries one set of
contents, and for a memmove between pointers the nearest overlap in each direction.
"""

import random
from collections.abc import Mapping
from functools import cache

from bpfmodel.case import FILL_BYTE, MAX_SIZE, Case, constant_byte
from bpfspill.core.inputs.case_source import operands
from bpfspill.core.oracle.execute import machine
from bpfspill.core.oracle.execute.memory import Fault, Memory, Region, compare_bytes
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction, Symbol

# No source byte has this value, so a byte that is never stored shows.
_UNWRITTEN = b"\xfe"
_FILL_ARGUMENT = 0x1234565A
_FILL_BYTES = {"zero": 0, "byte": FILL_BYTE, "var": _FILL_ARGUMENT & 0xFF}


def wrong_behaviour(
    case: Case,
    built: BpfObject,
    function: ObjectFunction,
    symbols: Mapping[str, str] | None = None,
    strict_alignment: bool = True,
) -> Fault | None:
    """What the function does wrong, or None. `symbols` names the global of each role."""
    symbols = symbols or {role: f"{function.name}_{role}" for role in ("dst", "src", "x")}
    distances: list[int | None] = [None]
    if (case.op, case.dst.kind, case.src.kind) == ("memmove", "ptr", "ptr"):
        nearest = min(case.dst.align, case.src.align)
        distances += [nearest, -nearest] if nearest < case.size else []
    depth = stack_depth(function.instructions)
    for distance in distances:
        memory = Memory(built.big_endian, strict_alignment)
        try:
            _Trial(case, built, function, memory).run(symbols, distance, depth)
        except Fault as fault:
            overlap = f" (source at dst{distance:+})" if distance else ""
            return type(fault)(fault.position + overlap, fault.what)
    return None


@cache
def _noise() -> bytes:
    to_source_range = bytes(value % 251 + 1 for value in range(256))
    return random.Random(0).randbytes(2 * MAX_SIZE).translate(to_source_range)


class _Trial:
    def __init__(
        self, case: Case, built: BpfObject, function: ObjectFunction, memory: Memory
    ) -> None:
        self.case, self.built, self.function, self.memory = case, built, function, memory
        self.sections: dict[int, Region] = {}
        self.buffers: list[Region] = []
        self.address: dict[str, int] = {}
        self.length = {role: length for role, _, length in operands(case)}
        self.target = "x" if case.src.kind == "self" else "dst"
        # What each call of use() is for, in order.
        self.uses: list[str] = []

    def run(self, symbols: Mapping[str, str], distance: int | None, depth: int) -> None:
        arguments = self._place(symbols) if distance is None else self._place_overlapping(distance)
        roles = {symbols.get(role): address for role, address in self.address.items()}
        relocated = {
            index: roles.get(symbol.name, 0)
            if symbol.section is None
            else self._section(symbol.section).address + symbol.value
            for index, symbol in self.function.relocations.items()
        }
        if self.case.src.kind == "var":
            arguments.append(_FILL_ARGUMENT)
        expected = self._expected_buffers()
        # An even number of slots, so that r10 is 8-aligned and no better.
        stack = self.memory.add("stack", _UNWRITTEN * (depth + depth % 16), 8)
        top = stack.address + len(stack.data)
        machine.run(self.function.instructions, self.memory, arguments, top, relocated, self._use)
        if self.uses:
            raise Fault("the exit", "a local that never reached use()")
        for region, wanted in zip(self.buffers, expected, strict=True):
            compare_bytes(region.name, region.data, wanted)

    def _section(self, index: int, symbol: Symbol | None = None, role: str = "") -> Region:
        if index not in self.sections:
            section = self.built.sections[index]
            data = section.data or bytes(section.size)
            name = role if symbol and symbol.size == section.size else section.name
            writable = not section.name.startswith(".rodata")
            self.sections[index] = self.memory.add(name, data, section.align or 1, writable)
            self.buffers.append(self.sections[index])
        return self.sections[index]

    def _place(self, symbols: Mapping[str, str]) -> list[int]:
        for role, place, length in operands(self.case):
            symbol = self.built.symbols.get(symbols[role]) if place.kind == "global" else None
            if symbol and symbol.section is not None:
                self.address[role] = (
                    self._section(symbol.section, symbol, role).address + symbol.value
                )
            elif place.kind in ("ptr", "global"):
                # A common symbol has no section, and its value is its alignment.
                align = (symbol and symbol.value) or place.align
                self.buffers.append(
                    self.memory.add(role, _UNWRITTEN * (length + -length % align), align)
                )
                self.address[role] = self.buffers[-1].address
            elif place.kind == "stack":
                self.uses = ["fill"] * (role != "dst") + self.uses + ["read"] * (role != "src")
            if role in self.address:
                self.memory.view(self.address[role], length)[:] = self._initial(role)
        return [self.address[role] for role, place, _ in operands(self.case) if place.kind == "ptr"]

    def _place_overlapping(self, distance: int) -> list[int]:
        case = self.case
        align = max(case.dst.align, case.src.align)
        shared = self.memory.add("buffer", _UNWRITTEN * (case.size + 4 * align), align)
        self.buffers.append(shared)
        anchor = shared.address + 2 * align
        dst = anchor if case.dst.align == align else anchor - distance
        self.address = {"dst": dst, "src": dst + distance}
        self.memory.view(dst + distance, case.size)[:] = self._initial("src")
        return [dst, dst + distance]

    def _initial(self, role: str) -> bytes:
        return _UNWRITTEN * self.length[role] if role == "dst" else _noise()[: self.length[role]]

    def _final(self) -> bytes:
        """What the operand that is written must hold at the end."""
        size, src = self.case.size, self.case.src
        if src.kind in _FILL_BYTES:
            return bytes([_FILL_BYTES[src.kind]]) * size
        if src.kind == "const":
            return bytes(map(constant_byte, range(size)))
        if src.kind != "self":
            return self._initial("src")
        buffer = bytearray(self._initial("x"))
        to, start = max(0, -src.shift), max(0, src.shift)
        buffer[to : to + size] = buffer[start : start + size]
        return bytes(buffer)

    def _expected_buffers(self) -> list[bytearray]:
        expected = [bytearray(region.data) for region in self.buffers]
        for region, wanted in zip(self.buffers, expected, strict=True):
            start = self.address.get(self.target, -1) - region.address
            if 0 <= start < len(wanted):
                wanted[start : start + self.length[self.target]] = self._final()
        return expected

    def _use(self, index: int, arguments: list[int]) -> int:
        if not self.uses:
            raise Fault(f"instruction {index}", "a call that the source doesn't make")
        if self.uses.pop(0) == "fill":
            role = "x" if self.target == "x" else "src"
            self.memory.view(arguments[0], self.length[role])[:] = self._initial(role)
        else:
            found = self.memory.view(arguments[0], self.length[self.target])
            compare_bytes(self.target, bytearray(found), bytearray(self._final()))
        return machine.JUNK
