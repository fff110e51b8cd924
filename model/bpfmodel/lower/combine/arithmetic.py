"""The rules for sums, products, ANDs and ORs."""

from bpfmodel import behaviours
from bpfmodel.lower.bits import low
from bpfmodel.lower.combine.demanded import simplify
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import binary, cast, folded
from bpfmodel.lower.known import adds_constant, is_zero_in
from bpfmodel.lower.ops import ADD, AND, ANY_EXTEND, CONSTANT, LOAD, OR, STORE, ZERO_EXTEND, Op


def visit_commutative(work: Worklist, op: Op) -> Op | None:
    graph = work.graph
    kind, left, right = op.kind, op.operand(0), op.operand(1)
    if left.is_constant() and not right.is_constant():
        return binary(graph, kind, right, left)
    trivial = folded(graph, kind, left, right)
    if trivial is not None:
        return trivial
    if kind == AND and is_zero_in(graph, op, low(op.width)):
        return graph.constant(0, op.width)
    if left.kind == kind and right.kind == CONSTANT and left.operand(1).kind == CONSTANT:
        return None if _keeps_shared_base(work, op) else _reassociated(work, op)
    if kind == ADD:
        return _visit_add(work, op)
    if kind == AND and right.kind == CONSTANT:
        return _visit_mask(work, op)
    if kind == OR and left.kind == right.kind and ZERO_EXTEND <= left.kind <= ANY_EXTEND:
        hoisted = _hoisted(work, op)
        if hoisted is not None:
            return hoisted
    return op if simplify(work, op, low(op.width)) else None


def _keeps_shared_base(work: Worklist, op: Op) -> bool:
    """Predicts reassociationCanBreakAddressingModePattern."""
    inner, offset = op.operand(0), op.operand(1).number
    if op.kind != ADD or not offset < 0xFFFF <= offset + inner.operand(1).number:
        return False
    is_accessed = any(user.kind in (LOAD, STORE) for user in inner.users())
    return is_accessed and work.graph.target.has(behaviours.OFFSETS_END_AT_65534)


def _reassociated(work: Worklist, op: Op) -> Op:
    """(x + a) + b is x + (a + b)."""
    inner = op.operand(0)
    constant = binary(work.graph, op.kind, inner.operand(1), op.operand(1))
    return binary(work.graph, op.kind, inner.operand(0), constant)


def _visit_add(work: Worklist, op: Op) -> Op | None:
    """Predicts visitADD. A small offset into an aligned local becomes an OR."""
    graph = work.graph
    left, right = op.operand(0), op.operand(1)
    if left.kind == OR and adds_constant(graph, left):
        return _reassociated(work, op)
    return binary(graph, OR, left, right) if is_zero_in(graph, left, right.number) else None


def _hoisted(work: Worklist, op: Op) -> Op | None:
    """Predicts hoistLogicOpWithSameOpcodeHands: extends once, after the OR."""
    left, right = op.operand(0), op.operand(1)
    if left.uses != 1 and right.uses != 1:
        return None
    narrow = binary(work.graph, op.kind, left.operand(0), right.operand(0))
    return cast(work.graph, left.kind, narrow, op.width)


def _visit_mask(work: Worklist, op: Op) -> Op | None:
    """Predicts visitAND."""
    graph = work.graph
    value, mask = op.operand(0), op.operand(1).number
    if value.kind == ANY_EXTEND:
        inner = value.operand(0)
        if is_zero_in(graph, inner, ~mask & low(inner.width)):
            return cast(graph, ZERO_EXTEND, inner, op.width)
    if value.kind == LOAD and low(value.access.size * 8) & ~mask == 0:
        work.replace(op, value, None, False)
        if value.number == 0:
            zeroing = graph.load(value.width, value.operand(0), value.pointer(), value.access, True)
            work.replace(value, zeroing, zeroing, False)
        return op
    return op if simplify(work, op, low(op.width)) else None
