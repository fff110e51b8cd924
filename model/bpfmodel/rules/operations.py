"""The width chosen for a 64-bit add, sub, mul, and, or or xor whose result is truncated."""

from typing import NamedTuple

from bpfmodel.profile import Profile
from bpfmodel.rules.target import is_legal_type, is_truncate_free, is_zext_free


class Truncation(NamedTuple):
    bits: int
    # Whether the whole result is used as well.
    is_shared: bool = False
    # Whether the truncated value is stored once and then only passed to calls, all in one block.
    stored_then_passed: bool = False


def operation_bits(truncation: Truncation, profile: Profile) -> int:
    """Predicts TargetLowering::ShrinkDemandedOp, which takes only an operation with one use."""
    # Passing a value of an illegal type adds a second truncation, and the store absorbs the first.
    # The operation then has two uses.
    splits = truncation.stored_then_passed and not is_legal_type(truncation.bits, profile)
    if not truncation.is_shared and not splits:
        for bits in (8, 16, 32):
            free = is_truncate_free(64, bits, profile) and is_zext_free(bits, 64, profile)
            if bits >= truncation.bits and free:
                return bits
    return 64
