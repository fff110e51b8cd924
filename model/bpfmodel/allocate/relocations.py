"""Predicts BPFMISimplifyPatchable, for any function: CO-RE relocations become immediates.

a = LD_imm64 @"llvm.task:0:8$0:1"        a = LD_imm64 @"llvm.task:0:8$0:1"
b = LDD a, 0                        ->   c = ADD_rr base, a    (usually dead)
c = ADD_rr base, b                       d = CORE_MEM base
d = LDD c, 0
"""

import re
from typing import Final

from bpfmodel.allocate.opcodes import LOADS, STORES, TRAITS
from bpfmodel.behaviours import FOLDED_RELOCATIONS
from bpfmodel.mir import Block, Function, Instr, Operand, Reg
from bpfmodel.profile import OutsideModel, Profile

_TYPE_ID: Final = '@"llvm.btf_type_id.'
# The kinds of relocation whose value may need 64 bits: type ids and enumerators.
_WIDE_KINDS: Final = ("6", "7", "10", "11")


def is_relocation(symbol: Operand) -> bool:
    return isinstance(symbol, str) and symbol.startswith('@"llvm.')


def fits_immediate(symbol: Operand) -> bool:
    """Whether the load of a relocation is emitted as one 32-bit move."""
    if not isinstance(symbol, str) or symbol.startswith(_TYPE_ID):
        return False
    return symbol.partition("$")[0].split(":")[-2:][0] not in _WIDE_KINDS


def fold_relocations(function: Function, profile: Profile) -> Function:
    symbols = {
        instr.defs[0]: instr.uses[0]
        for block in function.blocks
        for instr in block.instrs
        if instr.opcode in ("LD_imm64", "LDIMM64") and instr.defs and instr.uses
    }
    if not profile.has(FOLDED_RELOCATIONS):
        if any(re.match(r'@"(llvm\.|\d+:)', str(symbol)) for symbol in symbols.values()):
            raise OutsideModel("the allocator's model doesn't cover this release's CO-RE")
        return function
    relocations = {reg: symbol for reg, symbol in symbols.items() if is_relocation(symbol)}
    if not relocations:
        return function
    folder = _Folder(relocations)
    blocks = function.blocks
    for rewrite in (folder.drop_load, folder.note_address, folder.fold_access):
        blocks = [
            Block(block.number, [new for i in block.instrs for new in rewrite(i)], block.successors)
            for block in blocks
        ]
    return function._replace(blocks=blocks)


class _Folder:
    def __init__(self, relocations: dict[Reg, Operand]) -> None:
        self.relocations = relocations
        # Each loaded value with the register that replaces it.
        self.loaded: dict[Operand, Reg] = {}
        # The registers that hold a field's offset, and the base of each address made with one.
        self.offsets: set[Operand] = set()
        self.bases: dict[Operand, Operand] = {}

    def drop_load(self, instr: Instr) -> list[Instr]:
        if instr.opcode == "SUBREG_TO_REG" and self.offsets.intersection(instr.uses):
            self.offsets.add(instr.defs[0])
        if TRAITS.get(instr.opcode) != LOADS or instr.uses[1:] != (0,) or not instr.defs:
            return [instr]
        address = instr.uses[0]
        if not isinstance(address, Reg) or address not in self.relocations:
            return [instr]
        if not str(self.relocations[address]).startswith(_TYPE_ID):
            self.offsets.add(instr.defs[0])
        if instr.opcode.endswith("32"):
            return [Instr("COPY", instr.defs, (Reg("%", address.number, True),))]
        self.loaded[instr.defs[0]] = address
        return []

    def note_address(self, instr: Instr) -> list[Instr]:
        opcode, uses = instr.opcode, instr.uses
        if len(uses) == 2 and instr.defs:
            if opcode == "ADD_rr" and not self.offsets.isdisjoint(uses):
                self.bases[instr.defs[0]] = self._renamed(uses[1 if uses[0] in self.offsets else 0])
            elif opcode in ("SLL_rr", "SRL_rr", "SRA_rr") and uses[1] in self.offsets:
                return [Instr("CORE_SHIFT", instr.defs, (self._renamed(uses[0]),))]
        return [instr._replace(uses=tuple([self._renamed(use) for use in uses]))]

    def fold_access(self, instr: Instr) -> list[Instr]:
        traits, uses = TRAITS.get(instr.opcode), instr.uses
        if traits not in (LOADS, STORES) or len(uses) < 2 or uses[-1] != 0:
            return [instr]
        if uses[-2] not in self.bases or uses[-2] in uses[:-2]:
            return [instr]
        return [Instr("CORE_MEM", instr.defs, (*uses[:-2], self.bases[uses[-2]]))]

    def _renamed(self, operand: Operand) -> Operand:
        if not isinstance(operand, Reg) or operand.bank != "%":
            return operand
        address = self.loaded.get(Reg("%", operand.number))
        return operand if address is None else Reg("%", address.number, operand.low_half)
