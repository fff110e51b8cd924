"""Rematerialisation: making a cheap value again where it is needed, instead of keeping it."""

from bpfmodel.allocate.code import EARLY_POINT, Op
from bpfmodel.allocate.opcodes import REMATERIALISABLE
from bpfmodel.behaviours import REMATERIALISE_WITH_OPERANDS
from bpfmodel.profile import Profile


def is_rematerialisable(value: Op, profile: Profile) -> bool:
    if not value.traits & REMATERIALISABLE or value.erased:
        return False
    return value.first is None or profile.has(REMATERIALISE_WITH_OPERANDS)


def can_remake(value: Op, point: int, profile: Profile) -> bool:
    """Predicts LiveRangeEdit::canRematerializeAt: its operand must still hold the same value."""
    if not is_rematerialisable(value, profile):
        return False
    operand = value.first
    if operand is None:
        return True
    return operand.value_at(value.key) is operand.value_at(max(point, point & ~3 | EARLY_POINT))


def remake_in(op: Op, value: Op) -> Op:
    """Has `op` compute what `value` does. Its result is left as it is."""
    op.opcode, op.traits, op.constants = value.opcode, value.traits, value.constants
    if value.first is not None:
        op.read_first(value.first)
    return op
