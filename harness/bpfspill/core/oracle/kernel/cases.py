"""Puts a case's compiled function before the verifier, and runs it.

The function's own instructions are loaded as they are, as a subprogram. A few instructions before
it pass its arguments, and a few after it stand in for use(). Every buffer that isn't a local lies
in one map value, which is compared whole afterwards.
"""

import random
import sys
from typing import NamedTuple

from bpfmodel.case import Case
from bpfspill.core.inputs.case_source import operands
from bpfspill.core.oracle.kernel.syscall import (
    MOVE_IMMEDIATE,
    Refused,
    load,
    map_value,
    unavailable,
)
from bpfspill.core.oracle.right_bytes import FILL_ARGUMENT, after_case, fixed_source, overlaps
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction, Symbol
from bpfspill.llvm.formats.instructions import CALL, EXIT, LOAD_IMMEDIATE, Instruction

_LOAD_BYTE, _STORE_BYTE = 0x71, 0x73
# What the source register of a wide load or of a call says that its immediate is.
_MAP_VALUE, _SUBPROGRAM = 2, 1
_RETURN = [Instruction(MOVE_IMMEDIATE, 0, 0, 0, 0), Instruction(EXIT, 0, 0, 0, 0)]
# Between buffers, so that a stray store shows. A multiple of every alignment.
_GAP = 128
# An access reaches this far from its register, and no kernel gives a local anywhere near it.
_LONGEST_LOCAL = 1 << 15


class Opinion(NamedTuple):
    # "accepted", "refused", or "unavailable" if the kernel couldn't be asked.
    verdict: str
    # Why it was refused or unavailable, or which byte was wrong.
    reason: str = ""
    # The stack depth that the verifier found in the function.
    stack: int | None = None
    # None unless it ran.
    right_bytes: bool | None = None


def ask_kernel_about(case: Case, built: BpfObject, function: ObjectFunction) -> Opinion:
    """For a function that was compiled from `source.batch_source`."""
    if reason := unavailable():
        return Opinion("unavailable", reason)
    if built.big_endian != (sys.byteorder == "big"):
        return Opinion("unavailable", "the code is for the other byte order")
    if made_up := [callee for callee in function.undefined_calls if callee != "use"]:
        return Opinion("refused", f"it calls {made_up[0]}, which no loader can resolve")
    try:
        opinions = [_Run(case, built, function, distance).opinion() for distance in overlaps(case)]
    except Refused as refusal:
        return Opinion("refused", str(refusal))
    except OSError as error:
        return Opinion("unavailable", f"bpf() failed: {error.strerror}")
    return next((opinion for opinion in opinions if not opinion.right_bytes), opinions[0])


class _Run:
    """`distance` is the source's address less the destination's, where they are to overlap."""

    def __init__(
        self, case: Case, built: BpfObject, function: ObjectFunction, distance: int | None
    ) -> None:
        self.case, self.built, self.function = case, built, function
        self.noise = random.Random(0)
        self.memory = bytearray()
        # Where each section lies, by its index, and each common symbol, by its name.
        self.homes: dict[int | str, int] = {}
        for symbol in function.relocations.values():
            self._symbol(symbol)
        # Where each operand lies. For a local, that is where use() takes it from or puts it.
        self.address = {role: self._place(role, p.kind, n) for role, p, n in operands(case)}
        if distance is not None:
            moved, kept = ("src", "dst") if case.dst.align > case.src.align else ("dst", "src")
            self.address[moved] = self.address[kept] + (distance if moved == "src" else -distance)

    def opinion(self) -> Opinion:
        with map_value(len(self.memory)) as value, load(self._program(value.descriptor)) as program:
            value.write(bytes(self.memory))
            program.run()
            found = value.read()
        stack = program.depths[1] if len(program.depths) > 1 else None
        wrong = sum(a != b for a, b in zip(found, self._expected(), strict=True))
        return Opinion("accepted", f"{wrong} bytes are wrong" if wrong else "", stack, not wrong)

    def _add(self, data: bytes) -> int:
        self.memory += self.noise.randbytes(_GAP)
        start = len(self.memory)
        self.memory += data + self.noise.randbytes(_GAP - len(data) % _GAP + _GAP)
        return start

    def _symbol(self, symbol: Symbol) -> int:
        home: int | str = symbol.name
        data, size, offset = b"", symbol.size, 0
        if symbol.section is not None:
            section = self.built.sections[symbol.section]
            home, data, size, offset = symbol.section, section.data, section.size, symbol.value
        if home not in self.homes:
            self.homes[home] = self._add(data or self.noise.randbytes(size))
        return self.homes[home] + offset

    def _place(self, role: str, kind: str, length: int) -> int:
        if fixed := fixed_source(kind, length):
            return self._add(fixed)
        symbol = self.built.symbols.get(f"{self.function.name}_{role}")
        if kind == "global" and symbol:
            return self._symbol(symbol)
        return self._add(self.noise.randbytes(length))

    def _expected(self) -> bytes:
        before = bytes(self.memory)
        to, start = self.address.get("dst") or self.address["x"], self.address.get("src", 0)
        return before[:to] + after_case(self.case, before[to:], before[start:])

    def _program(self, descriptor: int) -> list[Instruction]:
        def address(register: int, offset: int) -> list[Instruction]:
            first = Instruction(LOAD_IMMEDIATE, register, _MAP_VALUE, 0, descriptor)
            return [first, Instruction(0, 0, 0, 0, offset)]

        pointers = [role for role, place, _ in operands(self.case) if place.kind == "ptr"]
        code = []
        for register, role in enumerate(pointers, 1):
            code += address(register, self.address[role])
        code.append(Instruction(MOVE_IMMEDIATE, len(pointers) + 1, 0, 0, FILL_ARGUMENT))
        code += [Instruction(CALL, 0, _SUBPROGRAM, 0, len(_RETURN)), *_RETURN]
        start = len(code)
        code += self.function.instructions
        uses = iter(self._uses())
        for index, symbol in sorted(self.function.relocations.items()):
            at = start + index
            if code[at].opcode == CALL:
                role, length, fills = next(uses)
                code[at] = Instruction(CALL, 0, _SUBPROGRAM, 0, len(code) - at - 1)
                code += [*address(2, self.address[role]), *_byte_moves(length, fills), *_RETURN]
            else:
                code[at : at + 2] = address(code[at].dst, self._symbol(symbol) + code[at].imm)
        return code

    def _uses(self) -> list[tuple[str, int, bool]]:
        """For each call of use() in turn: the local's role and length, and whether to fill it."""
        found = [(role, n) for role, place, n in operands(self.case) if place.kind == "stack"]
        fills = [(role, length, True) for role, length in found if role != "dst"]
        return fills + [(role, length, False) for role, length in found if role != "src"]


def _byte_moves(length: int, fills: bool) -> list[Instruction]:
    """Between the local in r1 and the map value in r2."""
    to, source = (1, 2) if fills else (2, 1)
    return [
        step
        for at in range(min(length, _LONGEST_LOCAL))
        for step in (
            Instruction(_LOAD_BYTE, 3, source, at, 0),
            Instruction(_STORE_BYTE, to, 3, at, 0),
        )
    ]
