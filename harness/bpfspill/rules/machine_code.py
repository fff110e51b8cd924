"""Real machine IR, read for where each access points and what happens to a loaded value."""

import re
from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

from bpfmodel.mir import Function, Instr, Operand, Reg
from bpfmodel.rules.addresses import SelectedAddress
from bpfmodel.rules.loads import SelectedLoad

_ACCESS = re.compile(r"(LD|ST)[BHWD](?:32|SX|_imm)?")
_RENAMING = ("COPY", "SUBREG_TO_REG", "INSERT_SUBREG")
_EXTENDING = ("MOV_32_64", "MOVSX_", "SLL_ri", "SRL_ri", "SRA_ri", "AND_ri")
# An address of the shapes that the rules know takes fewer instructions than this.
_MAX_DEPTH = 12


class Place(NamedTuple):
    """An address in terms that IR and machine IR share."""

    # Each argument register ("r1") or global ("@table") in it, with its factor; sorted.
    terms: tuple[tuple[str, int], ...]
    offset: int

    def __str__(self) -> str:
        terms = [name if factor == 1 else f"{factor}*{name}" for name, factor in self.terms]
        return f"{'+'.join(terms)}{self.offset:+}"


class Access(NamedTuple):
    instr: Instr
    address: SelectedAddress


class _Sum(NamedTuple):
    terms: list[tuple[str, int]]
    constant: int
    # The opcode and the block of each instruction that computes it.
    work: list[tuple[str, int]]


class MachineCode:
    def __init__(self, function: Function) -> None:
        self.instrs = [instr for block in function.blocks for instr in block.instrs]
        self._writers: dict[Operand, tuple[Instr, int]] = {}
        self._readers: dict[int, list[Instr]] = defaultdict(list)
        for block in function.blocks:
            for instr in block.instrs:
                if instr.defs and instr.defs[0].bank == "%":
                    self._writers[instr.defs[0]] = instr, block.number
                for use in instr.uses:
                    if isinstance(use, Reg) and use.bank == "%":
                        self._readers[use.number].append(instr)
        opening = takewhile(lambda instr: instr.opcode == "COPY", function.blocks[0].instrs)
        self._arguments: dict[Operand, str] = {
            copy.defs[0]: f"r{source.number}"
            for copy in opening
            if isinstance(source := copy.uses[0], Reg) and source.bank == "r"
        }
        # By "load" or "store", and place.
        self.accesses: dict[tuple[str, Place], list[Access]] = defaultdict(list)
        for block in function.blocks:
            for instr in block.instrs:
                if match := _ACCESS.fullmatch(instr.opcode):
                    self._add_access("load" if match[1] == "LD" else "store", instr, block.number)

    def argument(self, operand: Operand) -> str | None:
        """The argument register that the operand is a copy of, whole or as its low half."""
        while isinstance(operand, Reg) and (whole := operand._replace(low_half=False)):
            if whole in self._arguments:
                return self._arguments[whole]
            if whole not in self._writers or self._writers[whole][0].opcode != "COPY":
                break
            operand = self._writers[whole][0].uses[0]
        return None

    def selected_load(self, load: Instr) -> SelectedLoad:
        extension, pending = [], [load]
        while pending:
            written = pending.pop().defs[0]
            for reader in self._readers[written.number] if written.bank == "%" else ():
                if reader.opcode.startswith(_EXTENDING):
                    extension.append(reader.opcode)
                if reader.opcode.startswith(_EXTENDING + _RENAMING):
                    pending.append(reader)
        return SelectedLoad(load.opcode, tuple(sorted(extension)))

    def _add_access(self, kind: str, instr: Instr, block: int) -> None:
        base, displacement = self._sum(instr.uses[-2], _MAX_DEPTH), instr.uses[-1]
        if base and isinstance(displacement, int):
            here = sorted(opcode for opcode, at in base.work if at == block)
            earlier = sorted(opcode for opcode, at in base.work if at != block)
            place = Place(tuple(sorted(base.terms)), base.constant + displacement)
            address = SelectedAddress(displacement, tuple(here), tuple(earlier))
            self.accesses[kind, place].append(Access(instr, address))

    def _sum(self, operand: Operand, depth: int) -> _Sum | None:
        if isinstance(operand, int):
            return _Sum([], operand, [])
        if isinstance(operand, str):
            return _Sum([(operand, 1)], 0, [])
        if operand in self._arguments:
            return _Sum([(self._arguments[operand], 1)], 0, [])
        if not depth or operand not in self._writers:
            return None
        instr, block = self._writers[operand]
        # LDIMM64 is the pseudo that stands for a global's LD_imm64 until selection is finalised.
        opcode = "LD_imm64" if instr.opcode == "LDIMM64" else instr.opcode
        if opcode not in ("COPY", "LD_imm64", "ADD_ri", "ADD_rr", "SLL_ri", "MUL_ri"):
            return None
        total = _Sum([], 0, [] if opcode == "COPY" else [(opcode, block)])
        addends, factor = instr.uses, 1
        if opcode in ("SLL_ri", "MUL_ri") and isinstance(amount := instr.uses[1], int):
            addends, factor = addends[:1], 1 << (amount & 63) if opcode == "SLL_ri" else amount
        for addend in addends:
            part = self._sum(addend, depth - 1)
            if part is None:
                return None
            terms = [(name, times * factor) for name, times in part.terms]
            constant = total.constant + part.constant * factor
            total = _Sum(total.terms + terms, constant, total.work + part.work)
        return total
