"""Predicts BPFMISimplifyPatchable: a CO-RE relocation's value is its symbol, and isn't loaded.

    a = LD_imm64 @"llvm.task:0:8$0:1"        a = LD_imm64 @"llvm.task:0:8$0:1"
    b = LDD a, 0                        ->
    c = ADD_rr base, b                       c = ADD_rr base, a    (usually dead)
    d = LDD c, 0                             d = CORE_LD64 LDD, base, @"llvm.task:0:8$0:1"

A shift by such a value takes the symbol too. A type's id is never folded into its readers.
"""

import re
from typing import Final

from bpfmodel.behaviours import (
    FOLDED_RELOCATIONS,
    RELOCATED_LOADS_AND_STORES,
    RELOCATIONS_CLEAR_KILLS,
    RELOCATIONS_LOAD_ONCE,
)
from bpfmodel.machine.code import Instruction, Operand, Register, read, symbol, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY, SUBREG_TO_REG

# Release 9 names one by its access string alone.
_RELOCATION: Final = re.compile(r'@"(?:llvm\.|\d+:)')
_TYPE_ID: Final = '@"llvm.btf_type_id.'
_LOAD: Final = re.compile(r"LD[BHWD](?:32|SX)?")
_STORE: Final = re.compile(r"ST[BHWD](?:32|_imm)?")
_SHIFTS: Final = ("SLL_rr", "SRL_rr", "SRA_rr")


def fold_relocations(function: MachineFunction) -> None:
    loaded: set[Operand] = set()
    for block in function.blocks:
        instruction = block.first
        while instruction is not None:
            name = _relocation_read_by(instruction) if instruction.opcode.may_load else ""
            if name and instruction.operands[1] not in loaded:
                readers = _drop_load(function, instruction, name)
                if function.profile.has(RELOCATIONS_LOAD_ONCE):
                    loaded.update(readers)
            instruction = instruction.next


def _relocation_read_by(load: Instruction) -> str:
    if len(load.operands) != 3 or load.operands[2].value:
        return ""
    address = load.operands[1].register.definition()
    if address is None or address.opcode.name != "LD_imm64":
        return ""
    name = address.operands[1].symbol
    return name if _RELOCATION.match(name) and _LOAD.fullmatch(load.opcode.name) else ""


def _drop_load(function: MachineFunction, load: Instruction, name: str) -> list[Operand]:
    """Returns the operands that now read the symbol's register and take it for a field's offset."""
    value, address = load.operands[0].register, load.operands[1].register
    folds = function.profile.has(FOLDED_RELOCATIONS) and not name.startswith(_TYPE_ID)
    readers = list(value.uses) if value.wide else _readers_of_extension(value)
    for reader in readers:
        if value.wide and not reader.instruction.is_erased():
            reader.set_register(address)
            reader.is_kill = reader.is_kill and not function.profile.has(RELOCATIONS_CLEAR_KILLS)
        if folds and not reader.instruction.is_erased():
            _fold(function, reader, name)
    if not value.wide:
        load.block.insert(
            Instruction(COPY, [write(value), read(address, True)], load.location), load
        )
    load.erase()
    return readers if folds else []


def _readers_of_extension(value: Register) -> list[Operand]:
    extensions = [use.instruction for use in value.uses if use.instruction.opcode is SUBREG_TO_REG]
    return [use for extension in extensions for use in extension.operands[0].register.uses]


def _fold(function: MachineFunction, offset: Operand, name: str) -> None:
    user = offset.instruction
    if user.opcode.name in _SHIFTS and offset is user.operands[2]:
        _replace(function, user, "CORE_SHIFT", user.opcode.name[:-1] + "i", user.operands[1], name)
    elif user.opcode.name == "ADD_rr":
        address, first, second = user.operands
        for use in list(address.register.uses):
            access = use.instruction
            if not access.is_erased() and (relocated := _relocated_opcode(function, use)):
                base = second if offset is first else first
                _replace(function, access, relocated, access.opcode.name, base, name)


def _relocated_opcode(function: MachineFunction, address: Operand) -> str:
    """Empty unless the operand is the whole address of a load or store, and not what is stored."""
    access = address.instruction
    name = access.opcode.name
    if not _LOAD.fullmatch(name) and not _STORE.fullmatch(name):
        return ""
    if access.operands[2].value or access.operands[0].register is address.register:
        return ""
    if not function.profile.has(RELOCATED_LOADS_AND_STORES):
        return "CORE_ALU32_MEM" if name.endswith("32") else "CORE_MEM"
    if access.opcode.may_store:
        return "CORE_ST"
    return "CORE_LD32" if name.endswith("32") else "CORE_LD64"


def _replace(
    function: MachineFunction,
    old: Instruction,
    name: str,
    inner: str,
    base: Operand,
    relocation: str,
) -> None:
    operands = [old.operands[0].copy(), symbol(inner), base.copy(), symbol(relocation)]
    old.block.insert(Instruction(function.opcodes[name], operands, old.location), old)
    old.erase()
