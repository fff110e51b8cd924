"""What the passes need to know about each BPF opcode and register."""

from typing import Final

# A physical register is its number; wN is the same unit as rN. Sets of them are bit masks.
# Registers that a call clobbers are tried first.
ALLOCATION_ORDER: Final = (1, 2, 3, 4, 5, 0, 6, 7, 8, 9)
REGISTER_COUNT: Final = 10
# With the frame pointer and the stack pointer.
CLASS_SIZE: Final = 12
CALLER_SAVED: Final = 0b111111
CALLEE_SAVED_COUNT: Final = 4
NO_REGISTER: Final = -1

# Traits of an opcode
COPY: Final = 1 << 0
# SUBREG_TO_REG: a copy into the low half that promises zeroes above it.
WIDENING: Final = 1 << 1
# The result overwrites the first, or the second, register operand.
TIED_FIRST: Final = 1 << 2
TIED_SECOND: Final = 1 << 3
LOADS: Final = 1 << 4
STORES: Final = 1 << 5
CALL: Final = 1 << 6
# Has side effects that the backend doesn't describe, or ends the block.
BARRIER: Final = 1 << 7
REMATERIALISABLE: Final = 1 << 8
# Writes its result before it has read its operands.
EARLY_CLOBBER: Final = 1 << 9
# Traits of one instruction
NARROW_RESULT: Final = 1 << 10
NARROW_FIRST: Final = 1 << 11
NARROW_SECOND: Final = 1 << 12
# A load that must stay: volatile, or the spiller's, which has no memory operand.
ORDERED: Final = 1 << 13
INVARIANT: Final = 1 << 14
# Also defines the other width of its physical register, as an implicit operand.
WRITES_BOTH_WIDTHS: Final = 1 << 15

COPY_LIKE: Final = COPY | WIDENING
TIED: Final = TIED_FIRST | TIED_SECOND
NARROW_COPY: Final = COPY | NARROW_RESULT | NARROW_FIRST
PINNED: Final = STORES | CALL | BARRIER | ORDERED


def _table() -> dict[str, int]:
    arithmetic = "ADD SUB MUL DIV SDIV MOD SMOD AND OR XOR SLL SRL SRA"
    atomic = "XADD XAND XOR XXOR XFADD XFAND XFOR XFXOR XCHG"
    groups = [
        (COPY, "COPY"),
        (WIDENING, "SUBREG_TO_REG"),
        (0, "INSERT_SUBREG MOV_32_64 FI_ri ADDR_SPACE_CAST ADJCALLSTACKDOWN ADJCALLSTACKUP"),
        (TIED_FIRST, _each(arithmetic, "_rr _ri _rr_32 _ri_32")),
        (TIED_FIRST, _each("BE LE BSWAP", "16 32 64") + " NEG_32 NEG_64"),
        (REMATERIALISABLE, "MOV_ri MOV_ri_32 LD_imm64 LDIMM64"),
        (REMATERIALISABLE, _each("MOVSX_rr_", "8 16 32 32_8 32_16")),
        (LOADS, "LDD LDB LDH LDW " + _each("LDB LDH LDW", "32 SX")),
        (LOADS | ORDERED, "LDDACQ " + _each("LDB LDH LDW", "ACQ32")),
        (STORES, "STD STB STH STW STD_imm STDREL " + _each("STB STH STW", "32 _imm REL32")),
        (LOADS | STORES | TIED_SECOND, _each(atomic, "D W W32")),
        (LOADS | STORES, "CMPXCHGD CMPXCHGW32"),
        (LOADS | STORES | EARLY_CLOBBER, "MEMCPY"),
        (CALL, "JAL JALX"),
        (BARRIER, "CORE_MEM"),
        (BARRIER | TIED_FIRST, "CORE_SHIFT"),
        # MOV_rr has no selection pattern, so the backend assumes the worst of it.
        (BARRIER, "MOV_rr MOV_rr_32 LD_pseudo MEMBARRIER RET " + _each("LD_ABS_ LD_IND_", "B H W")),
    ]
    return {opcode: traits for traits, opcodes in groups for opcode in opcodes.split()}


def _each(stems: str, endings: str) -> str:
    return " ".join(stem + ending for stem in stems.split() for ending in endings.split())


TRAITS: Final = _table()
