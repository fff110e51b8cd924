"""Turns a block of machine IR into the form that the passes rewrite."""

from typing import Final

from bpfmodel.allocate.code import NO_SLOT, Code, Op, Virtual
from bpfmodel.allocate.opcodes import (
    BARRIER,
    CALL,
    CALLER_SAVED,
    COPY_LIKE,
    EARLY_CLOBBER,
    INVARIANT,
    NARROW_FIRST,
    NARROW_RESULT,
    NARROW_SECOND,
    ORDERED,
    REGISTER_COUNT,
    TRAITS,
)
from bpfmodel.behaviours import CALL_REGISTER_MASK, LONE_EXTENSION
from bpfmodel.mir import Function, Instr, Reg, Slot
from bpfmodel.profile import OutsideModel

_LIFETIME_MARKERS: Final = ("LIFETIME_START", "LIFETIME_END")
_MAX_VIRTUAL: Final = 1 << 24


def load(function: Function, code: Code) -> list[Op]:
    """Predicts FinalizeISel and ProcessImplicitDefs: an undefined value takes no register."""
    loader = _Loader(function, code)
    for instr in function.blocks[0].instrs:
        loader.add(instr)
    if code.next_number > _MAX_VIRTUAL:
        raise OutsideModel(f"{function.name} numbers its registers past {_MAX_VIRTUAL:,}")
    for op in loader.ops:
        if op.traits & EARLY_CLOBBER:
            _add_scratch_register(op, code)
    return loader.ops


def physical_mask(registers: tuple[Reg, ...]) -> int:
    mask = 0
    for reg in registers:
        if reg.bank != "%" and reg.number < REGISTER_COUNT:
            mask |= 1 << reg.number
    return mask


def call_clobbers(instr: Instr) -> int:
    """The registers that don't survive the call."""
    return CALLER_SAVED & ~physical_mask(instr.preserved)


class _Loader:
    def __init__(self, function: Function, code: Code) -> None:
        self.function = function
        self.classes = function.classes
        self.code = code
        self.ops: list[Op] = []
        self.undefined: set[int] = set()
        self.undefined_physical = 0

    def add(self, instr: Instr) -> None:
        opcode = instr.opcode
        if opcode == "LDIMM64":
            opcode = "LD_imm64"
        traits = TRAITS.get(opcode, -1)
        if traits < 0:
            if opcode == "IMPLICIT_DEF":
                self._undefine(instr)
            elif opcode == "INLINEASM" and instr.uses == ('&""',) and not instr.defs:
                self.ops.append(Op(opcode, BARRIER))
                self.ops[-1].writes = physical_mask(instr.implicit_defs)
            elif opcode not in _LIFETIME_MARKERS:
                raise OutsideModel(f"the allocator's model doesn't cover {opcode}")
            return
        op = Op(opcode, traits)
        self._read_operands(op, instr)
        if opcode == "INSERT_SUBREG" or traits & COPY_LIKE:
            if op.first is None and op.second is None and not op.reads:
                self._undefine(instr)
                return
        elif opcode == "MOV_32_64" and not self.code.profile.has(LONE_EXTENSION):
            op.traits |= BARRIER
        if instr.defs:
            self._write_result(op, instr)
        if traits & COPY_LIKE and not _is_whole_copy(op):
            raise OutsideModel(f"{instr} is no copy that instruction selection would make")
        if instr.implicit_uses or instr.implicit_defs:
            op.writes |= physical_mask(instr.implicit_defs)
            op.reads |= physical_mask(instr.implicit_uses) & ~self.undefined_physical
        if traits & CALL:
            self.undefined_physical = 0
            if self.code.profile.has(CALL_REGISTER_MASK):
                op.clobbers = call_clobbers(instr)
            else:
                op.writes = CALLER_SAVED
        memory = instr.memory
        if memory:
            if "volatile" in memory:
                op.traits |= ORDERED
            elif "invariant" in memory and "dereferenceable" in memory:
                op.traits |= INVARIANT
        self.ops.append(op)

    def _read_operands(self, op: Op, instr: Instr) -> None:
        op.constants = instr.uses
        position = 0
        for operand in instr.uses:
            if isinstance(operand, int):
                op.offset = operand
            elif isinstance(operand, Reg):
                self._read(op, operand, position)
                position += 1
            elif isinstance(operand, Slot):
                if operand.number not in self.function.locals:
                    raise OutsideModel(f"{self.function.name} doesn't declare {operand}")
                op.slot = operand.number
                op.offset = 0
                position += 1

    def _read(self, op: Op, reg: Reg, position: int) -> None:
        bank, number, narrow = reg
        if position > 1:
            raise OutsideModel(f"{op.opcode} has more registers than it should")
        if bank != "%":
            if number >= REGISTER_COUNT:
                raise OutsideModel(f"the allocator's model doesn't cover reading {reg}")
            op.reads |= 1 << number
            narrow = bank == "w"
        elif (virtual := self.code.virtuals.get(number)) is not None:
            virtual.readers.append(op)
            narrow = narrow or not virtual.wide
            if position:
                op.second = virtual
            else:
                op.first = virtual
        elif number not in self.undefined:
            raise OutsideModel(f"{self.function.name} reads {reg} before anything writes it")
        if narrow:
            op.traits |= NARROW_SECOND if position else NARROW_FIRST

    def _write_result(self, op: Op, instr: Instr) -> None:
        reg = instr.defs[0]
        bank, number, low_half = reg
        if bank != "%":
            op.writes |= physical_mask(instr.defs)
            if bank == "w":
                op.traits |= NARROW_RESULT
            return
        code = self.code
        if low_half or number in code.virtuals or number not in self.classes:
            raise OutsideModel(f"{reg} isn't written as instruction selection would write it")
        virtual = Virtual(number, self.classes[number] == "gpr", op)
        code.virtuals[number] = virtual
        if number >= code.next_number:
            code.next_number = number + 1
        op.write(virtual)
        if not virtual.wide:
            op.traits |= NARROW_RESULT

    def _undefine(self, instr: Instr) -> None:
        self.undefined.update(reg.number for reg in instr.defs if reg.bank == "%")
        self.undefined_physical |= physical_mask(instr.defs)


def _is_whole_copy(op: Op) -> bool:
    """One register in and one out, of which at most one is physical."""
    if op.second is not None or op.slot != NO_SLOT:
        return False
    if op.result is None:
        return op.first is not None and not op.reads and op.writes.bit_count() == 1
    return op.reads.bit_count() == (1 if op.first is None else 0)


def _add_scratch_register(op: Op, code: Code) -> None:
    """The MEMCPY pseudo moves each piece through a register of its own."""
    scratch = Virtual(code.next_number, True, op)
    code.virtuals[scratch.number] = scratch
    code.next_number += 1
    op.write(scratch)
