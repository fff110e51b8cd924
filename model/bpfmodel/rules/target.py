"""The features of each CPU, its legal types, and the casts that cost no instruction."""

from typing import Final

from bpfmodel import behaviours
from bpfmodel.profile import Profile

# For each feature, the prefixes of the opcodes that need it. 32-bit jumps and 32-bit
# arithmetic show in the register class instead.
_INSTRUCTIONS: Final = {
    "less-than jumps": ("JULT_", "JULE_", "JSLT_", "JSLE_"),
    "sign-extending loads": ("LDBSX", "LDHSX", "LDWSX"),
    "sign-extending moves": ("MOVSX_",),
    "byte swaps": ("BSWAP",),
    "signed division": ("SDIV_", "SMOD_"),
    "immediate stores": ("STB_imm", "STH_imm", "STW_imm", "STD_imm"),
}
_FROM_V2: Final = ("less-than jumps",)
SUBREGISTERS: Final = "32-bit registers"


def features(profile: Profile) -> set[str]:
    """Predicts BPFSubtarget::initSubtargetFeatures."""
    found = set(_INSTRUCTIONS if profile.cpu == "v4" else () if profile.cpu == "v1" else _FROM_V2)
    if profile.alu32:
        found.add(SUBREGISTERS)
    return found


def feature_of(opcode: str) -> str | None:
    """The feature that a machine instruction needs."""
    for feature, prefixes in _INSTRUCTIONS.items():
        if opcode.startswith(prefixes):
            return feature
    return None


def register_bits(bits: int, profile: Profile) -> int:
    """The legal type that holds an integer of up to 64 bits: getTypeToTransformTo."""
    return 32 if bits <= 32 and profile.alu32 else 64


def is_legal_type(bits: int, profile: Profile) -> bool:
    """Predicts TargetLowering::isTypeLegal for an integer."""
    return bits == register_bits(bits, profile)


def is_truncate_free(source: int, result: int, profile: Profile) -> bool:
    """Predicts BPFTargetLowering::isTruncateFree."""
    return profile.has(behaviours.FREE_CASTS) and source > result


def is_zext_free(source: int, result: int, profile: Profile) -> bool:
    """Predicts BPFTargetLowering::isZExtFree for two types."""
    return profile.has(behaviours.FREE_CASTS) and profile.alu32 and (source, result) == (32, 64)
