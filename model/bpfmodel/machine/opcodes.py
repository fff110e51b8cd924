"""What LLVM's instruction descriptions say of each BPF opcode.

An instruction with no selection pattern is assumed to have side effects, which is why MOV_rr and
the CO-RE instructions have them.
"""

from typing import Final

from bpfmodel.behaviours import ASM_GOTO_IS_A_BRANCH, LONE_EXTENSION
from bpfmodel.profile import Profile

NOT_TIED: Final = -1


class Opcode:
    """There is one of each for a release, so they compare by identity."""

    def __init__(self, name: str, traits: str = "", tied: int = NOT_TIED) -> None:
        words = traits.split()
        self.name = name
        # The position of the operand whose register the result overwrites.
        self.tied = tied
        self.may_load = "load" in words
        self.may_store = "store" in words
        self.has_side_effects = "effects" in words
        self.is_call = "call" in words
        self.is_return = "return" in words
        self.is_branch = "branch" in words
        self.is_indirect_branch = "indirect" in words
        self.is_terminator = self.is_branch or self.is_return
        # Control never falls out of it.
        self.is_barrier = "barrier" in words
        self.is_rematerialisable = "remat" in words
        self.is_as_cheap_as_move = "cheap" in words
        self.is_inline_asm = "asm" in words
        # It emits no code.
        self.is_meta = "meta" in words

    def __repr__(self) -> str:
        return self.name


def _each(stems: str, endings: str) -> str:
    return " ".join(stem + ending for stem in stems.split() for ending in endings.split())


def _table() -> dict[str, Opcode]:
    forms = "_rr _ri _rr_32 _ri_32"
    atomic = "XADD XAND XOR XXOR XFADD XFAND XFOR XFXOR XCHG"
    conditions = "JEQ JNE JUGT JUGE JULT JULE JSGT JSGE JSLT JSLE JSET"
    untied = {
        "": "PHI SUBREG_TO_REG MOV_32_64 FI_ri ADDR_SPACE_CAST LDIMM64 NOP "
        "ADJCALLSTACKDOWN ADJCALLSTACKUP Select Select_Ri "
        + _each("Select Select_Ri", "_32 _64_32 _32_64"),
        "cheap": "COPY",
        "meta": "KILL INIT_UNDEF LIFETIME_START LIFETIME_END",
        "meta remat cheap": "IMPLICIT_DEF",
        "meta effects": "MEMBARRIER FAKE_USE",
        "asm": "INLINEASM",
        "asm effects": "INLINEASM_BR",
        "remat cheap": "MOV_ri MOV_ri_32 LD_imm64 " + _each("MOVSX_rr_", "8 16 32 32_8 32_16"),
        "remat cheap effects": "MOV_rr MOV_rr_32",
        "load": "LDD LDB LDH LDW LDDACQ " + _each("LDB LDH LDW", "32 SX ACQ32"),
        "store": "STD STB STH STW STD_imm STDREL " + _each("STB STH STW", "32 _imm REL32"),
        "load store": "CMPXCHGD CMPXCHGW32 MEMCPY",
        "effects": "CORE_MEM CORE_ALU32_MEM CORE_LD64 CORE_LD32 CORE_ST",
        "load effects": "LOAD_STACK_ARG_PSEUDO " + _each("LD_ABS_ LD_IND_", "B H W"),
        "store effects": "STORE_STACK_ARG_PSEUDO STORE_STACK_ARG_IMM_PSEUDO",
        "load store effects": "LD_pseudo",
        "call": "JAL JALX",
        "branch": "JCOND " + _each(conditions, forms),
        "branch barrier": "JMP JMPL",
        "branch barrier indirect": "JX",
        "return barrier": "RET",
    }
    tied = [
        (1, "cheap", _each("ADD SUB AND OR XOR SLL SRL SRA", forms) + " NEG_32 NEG_64"),
        (1, "", _each("MUL DIV SDIV MOD SMOD", forms) + " " + _each("BE LE BSWAP", "16 32 64")),
        (1, "", "INSERT_SUBREG"),
        (2, "effects", "CORE_SHIFT"),
        (3, "load store", _each(atomic, "D W W32")),
    ]
    groups = [(NOT_TIED, traits, names) for traits, names in untied.items()] + tied
    return {
        name: Opcode(name, traits, position)
        for position, traits, names in groups
        for name in names.split()
    }


_OPCODES: Final = _table()

# Those that are the same on every release and that passes ask for.
PHI: Final = _OPCODES["PHI"]
COPY: Final = _OPCODES["COPY"]
KILL: Final = _OPCODES["KILL"]
IMPLICIT_DEF: Final = _OPCODES["IMPLICIT_DEF"]
SUBREG_TO_REG: Final = _OPCODES["SUBREG_TO_REG"]
INSERT_SUBREG: Final = _OPCODES["INSERT_SUBREG"]
LIFETIME_START: Final = _OPCODES["LIFETIME_START"]
LIFETIME_END: Final = _OPCODES["LIFETIME_END"]
JMP: Final = _OPCODES["JMP"]
# The one that stands within a block. As a branch it needs no care of its own.
INLINEASM_BR: Final = _OPCODES["INLINEASM_BR"]


_OLD_EXTENSION: Final = Opcode("MOV_32_64", "effects")
_OLD_ASM_GOTO: Final = Opcode("INLINEASM_BR", "asm effects branch")


def opcodes_of(profile: Profile) -> dict[str, Opcode]:
    older = [] if profile.has(LONE_EXTENSION) else [_OLD_EXTENSION]
    older += [_OLD_ASM_GOTO] if profile.has(ASM_GOTO_IS_A_BRANCH) else []
    return _OPCODES | {opcode.name: opcode for opcode in older} if older else _OPCODES
