"""Predicts RAGreedy::tryHintsRecoloring: a range that missed its hint draws its partners to it."""

from bpfmodel.allocate.code import Virtual
from bpfmodel.allocate.opcodes import COPY, NO_REGISTER
from bpfmodel.allocate.registers import RegisterFile
from bpfmodel.behaviours import MENDS_HALF_COPIES
from bpfmodel.profile import Profile


def mend_hints(missed: list[Virtual], file: RegisterFile, profile: Profile) -> None:
    for virtual in missed:
        if virtual.register != NO_REGISTER:
            _spread_register(virtual, file, profile.has(MENDS_HALF_COPIES))


def _spread_register(root: Virtual, file: RegisterFile, halves: bool) -> None:
    """Moves ranges that copies tie to `root` into its register, where that adds no moves."""
    wanted, register = root.register, file.registers[root.register]
    pending, met = [root], {root}
    while pending:
        virtual = pending.pop()
        current = virtual.register
        if current != wanted and not register.is_free_for(virtual, file.clobbered_during(virtual)):
            continue
        partners, registers = _copy_partners(virtual, halves)
        if current != wanted:
            if registers.count(current) > registers.count(wanted):
                continue
            file.unassign(virtual)
            file.assign(virtual, register)
        for partner in partners:
            if partner not in met:
                met.add(partner)
                pending.append(partner)


def _copy_partners(virtual: Virtual, halves: bool) -> tuple[list[Virtual], list[int]]:
    """The virtual registers across its copies, and the physical register across each copy."""
    partners, registers = [], []
    for op in virtual.instructions():
        if op.is_full_copy() or (halves and op.traits & COPY):
            partner = op.first if op.result is virtual else op.result
            if partner is None:
                registers.append((op.reads | op.writes).bit_length() - 1)
            elif partner.wide == virtual.wide:
                partners.append(partner)
                registers.append(partner.register)
    return partners, registers
