"""The most spill slots that a function with branches can need, which is often none."""

from typing import Final

from bpfmodel.allocate.families import Family, families_of
from bpfmodel.allocate.opcodes import CALLEE_SAVED_COUNT, CALLER_SAVED, REGISTER_COUNT
from bpfmodel.mir import Function

_CALLER_SAVED_COUNT: Final = REGISTER_COUNT - CALLEE_SAVED_COUNT


def most_slots(function: Function) -> int:
    """As if every range but a constant were spilled, unless none can be.

    A slot takes the Nth colour only if it meets N - 1 others, each of which has a lower one.
    """
    families = families_of(function)
    if _always_finds_registers(families):
        return 0
    spillable = [family for family in families if not family.is_constant]
    groups = {group for family in spillable for group in family.groups}
    rivals: list[int] = []
    for family in spillable:
        rivals += [family.rivals(groups)] * len(family.groups)
    rivals.sort(reverse=True)
    return min([len(rivals)] + [count + 1 + rank for rank, count in enumerate(rivals)])


def _always_finds_registers(families: list[Family]) -> bool:
    """Whether the greedy allocator finds a free register for every range, in whatever order.

    A range that can't be kept out of r0 to r5 never takes one of the other four, which are tried
    last. So those four are left to the more demanding ones.
    """
    demanding = [
        family
        for family in families
        if _most_taken(family) >= _CALLER_SAVED_COUNT or family.blocked & ~CALLER_SAVED
    ]
    groups = {group for family in demanding for group in family.groups}
    for family in demanding:
        taken = family.rivals(groups) + (family.blocked & ~CALLER_SAVED).bit_count()
        if taken >= CALLEE_SAVED_COUNT and _most_taken(family) >= REGISTER_COUNT:
            return False
    return True


def _most_taken(family: Family) -> int:
    return family.rivals(family.met) + family.blocked.bit_count()
