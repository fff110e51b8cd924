"""Sets up a case's operands, runs its function, and compares memory with what C promises.

It shows that the right bytes arrive, that no others change, and that every access is in bounds
and naturally aligned when each pointer has exactly its declared alignment. It tries one set of
contents, and for a memmove between pointers the nearest overlap in each direction.
"""

import random
from collections.abc import Mapping
from functools import cache

from bpfmodel.case import MAX_SIZE, Case
from bpfspill.core.inputs.case_source import operands
from bpfspill.core.oracle.execute import machine
from bpfspill.core.oracle.execute.memory import (
    Memory,
    Region,
    WrongBehaviour,
    compare_bytes,
    excerpt,
)
from bpfspill.core.oracle.right_bytes import FILL_ARGUMENT, after_case, fixed_source, overlaps
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction, Symbol

# No source byte has this value, so a byte that is never stored shows.
_UNWRITTEN = b"\xfe"


def wrong_behaviour(
    case: Case,
    built: BpfObject,
    function: ObjectFunction,
    symbols: Mapping[str, str] | None = None,
    strict_alignment: bool = True,
    reached: bytearray | None = None,
) -> WrongBehaviour | None:
    """What the function does wrong, or None. `symbols` names the global of each role.

    Each instruction that runs is marked in `reached`.
    """
    symbols = symbols or {role: f"{function.name}_{role}" for role in ("dst", "src", "x")}
    depth = stack_depth(function.instructions)
    for distance in overlaps(case):
        trial = _Trial(case, built, function, Memory(built.big_endian, strict_alignment))
        try:
            trial.run(symbols, distance, depth, reached)
        except WrongBehaviour as wrong:
            overlap = f" (source at dst{distance:+})" if distance else ""
            wrong.position += overlap
            wrong.given = trial.operands() + overlap
            return wrong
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

    def operands(self) -> str:
        return "; ".join(excerpt(role, self._initial(role)) for role in self.length)

    def run(
        self,
        symbols: Mapping[str, str],
        distance: int | None,
        depth: int,
        reached: bytearray | None,
    ) -> None:
        arguments = self._place(symbols) if distance is None else self._place_overlapping(distance)
        roles = {symbols.get(role): address for role, address in self.address.items()}
        relocated = {
            index: roles.get(symbol.name, 0)
            if symbol.section is None
            else self._section(symbol.section).address + symbol.value
            for index, symbol in self.function.relocations.items()
        }
        if self.case.src.kind == "var":
            arguments.append(FILL_ARGUMENT)
        expected = self._expected_buffers()
        # An even number of slots, so that r10 is 8-aligned and no better.
        stack = self.memory.add("stack", _UNWRITTEN * (depth + depth % 16), 8)
        top = stack.address + len(stack.data)
        machine.run(
            self.function.instructions, self.memory, arguments, top, relocated, self._use, reached
        )
        if self.uses:
            raise WrongBehaviour("the exit", "a local that never reached use()")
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
        if role == "dst":
            return _UNWRITTEN * self.length[role]
        return fixed_source(self.case.src.kind, self.case.size) or _noise()[: self.length[role]]

    def _final(self) -> bytes:
        """What the operand that is written must hold at the end."""
        return after_case(self.case, self._initial(self.target), _noise())

    def _expected_buffers(self) -> list[bytearray]:
        expected = [bytearray(region.data) for region in self.buffers]
        for region, wanted in zip(self.buffers, expected, strict=True):
            start = self.address.get(self.target, -1) - region.address
            if 0 <= start < len(wanted):
                wanted[start : start + self.length[self.target]] = self._final()
        return expected

    def _use(self, index: int, arguments: list[int]) -> int:
        if not self.uses:
            raise WrongBehaviour(f"instruction {index}", "a call that the source doesn't make")
        if self.uses.pop(0) == "fill":
            role = "x" if self.target == "x" else "src"
            self.memory.view(arguments[0], self.length[role])[:] = self._initial(role)
        else:
            found = self.memory.view(arguments[0], self.length[self.target])
            compare_bytes(self.target, bytes(found), self._final())
        return machine.JUNK
