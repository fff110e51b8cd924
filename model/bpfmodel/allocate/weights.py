"""Predicts VirtRegAuxInfo: what a range would cost to spill, and which registers it prefers."""

from typing import Final

from bpfmodel.allocate.code import INSTRUCTION_DISTANCE, Op, Virtual, next_instruction
from bpfmodel.allocate.opcodes import COPY
from bpfmodel.allocate.remat import can_remake, is_rematerialisable
from bpfmodel.profile import Profile

UNSPILLABLE: Final = float("inf")
_SPLITTER: Final = float((1 << 29) + 1)


def single(number: float) -> float:
    """Rounds to single precision, which LLVM's weights have, by Veltkamp's splitting."""
    scaled = number * _SPLITTER
    return scaled - (scaled - number)


_HINT_BONUS: Final = single(1.01)


def per_length(accesses: float, size: int) -> float:
    """Predicts normalizeSpillWeight."""
    return single(accesses / (size + 25 * INSTRUCTION_DISTANCE))


def weigh(virtual: Virtual, profile: Profile) -> None:
    """Predicts weightCalcHelper. Sets the weight and the hints."""
    accesses = len(virtual.writers)
    copies = [virtual.values[0]] if virtual.values[0].traits & COPY else []
    previous: Op | None = None
    for op in virtual.readers:
        if op is not previous:
            accesses += 1
            if op.traits & COPY:
                copies.append(op)
        previous = op
    is_hinted = bool(copies) and _find_hints(virtual, copies)
    if _spans_nothing(virtual):
        virtual.weight = UNSPILLABLE
        return
    weight = single(accesses * _HINT_BONUS) if is_hinted else float(accesses)
    if _can_always_be_remade(virtual, profile):
        weight *= 0.5
    virtual.weight = per_length(weight, virtual.size())


def _find_hints(virtual: Virtual, copies: list[Op]) -> bool:
    """The other side of each copy, the most copied first."""
    fixed: dict[int, int] = {}
    partners: dict[Virtual, int] = {}
    for copy in copies:
        partner = copy.first if copy.result is virtual else copy.result
        if partner is None:
            register = (copy.reads | copy.writes).bit_length() - 1
            fixed[register] = fixed.get(register, 0) + 1
        elif copy.writes_half() == copy.reads_half():
            partners[partner] = partners.get(partner, 0) + 1
    if len(fixed) > 1:
        ranked = sorted([(-count, register) for register, count in fixed.items()])
        virtual.fixed_hints = [register for _, register in ranked]
    else:
        virtual.fixed_hints = list(fixed)
    if len(partners) > 1:
        order = sorted([(-count, other.number, other) for other, count in partners.items()])
        virtual.virtual_hints = [other for _, _, other in order]
    else:
        virtual.virtual_hints = list(partners)
    return bool(fixed) or bool(partners)


def _spans_nothing(virtual: Virtual) -> bool:
    """Predicts LiveRange::isZeroLength: no value lives past the instruction after its own."""
    following = virtual.last
    for value in reversed(virtual.values):
        if next_instruction(value).key < following.key:
            return False
        following = value
    return True


def _can_always_be_remade(virtual: Virtual, profile: Profile) -> bool:
    """Predicts isRematerializable, which looks through the copies that splitting made."""
    if len(virtual.values) > 1:
        return False
    value = virtual.values[0]
    while value.is_full_copy():
        source = value.first
        if source is None or source.origin() is not virtual.origin():
            return False
        copied = source.value_at(value.key)
        assert copied is not None
        value = copied
    if not is_rematerialisable(value, profile):
        return False
    return all(can_remake(value, reader.key, profile) for reader in virtual.readers)
