"""The rules for shifts by a constant."""

from bpfmodel import behaviours
from bpfmodel.lower.bits import low, shift_left, shift_right
from bpfmodel.lower.combine.demanded import simplify
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import binary, cast, folded, shift, with_constant
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import is_zero_in
from bpfmodel.lower.ops import AND, ANY_EXTEND, OR, SHL, SRL, Op


def visit_shift(work: Worklist, op: Op) -> Op | None:
    """Predicts visitSHL and visitSRL."""
    graph = work.graph
    trivial = folded(graph, op.kind, op.operand(0), op.operand(1))
    if trivial is not None:
        return trivial
    if is_zero_in(graph, op, low(op.width)):
        return graph.constant(0, op.width)
    simpler = _shorter_right_shift(work, op) if op.kind == SRL else None
    if simpler is not None:
        return simpler
    return op if simplify(work, op, low(op.width)) else _distributed(graph, op)


def _shorter_right_shift(work: Worklist, op: Op) -> Op | None:
    graph = work.graph
    value, count, width = op.operand(0), op.operand(1).number, op.width
    if value.kind == SRL:
        return _summed(graph, value, count)
    if value.kind == SHL and (value.operand(1) is op.operand(1) or value.uses == 1):
        return _masked(graph, op)
    if value.kind == ANY_EXTEND:
        inner = value.operand(0)
        if count >= inner.width:
            return graph.undef(width)
        narrow = shift(graph, SRL, inner, count)
        work.push(narrow)
        return with_constant(graph, AND, cast(graph, ANY_EXTEND, narrow, width), low(width - count))
    return None


def _summed(graph: Graph, inner: Op, count: int) -> Op:
    """(x >> a) >> b is x >> (a + b), and likewise to the left."""
    total = inner.operand(1).number + count
    if total >= inner.width:
        return graph.constant(0, inner.width)
    return shift(graph, inner.kind, inner.operand(0), total)


def _masked(graph: Graph, op: Op) -> Op:
    """(x << a) >> b is one shift by the difference, and a mask."""
    inner, width = op.operand(0), op.width
    left, right = inner.operand(1).number, op.operand(1).number
    mask = shift_right(shift_left(low(width), left, width), right)
    shifted = shift(graph, SRL if right > left else SHL, inner.operand(0), abs(right - left))
    return with_constant(graph, AND, shifted, mask)


def _distributed(graph: Graph, op: Op) -> Op | None:
    """Predicts visitShiftByConstant: ((x << a) | y) << b is (x << (a + b)) | (y << b)."""
    logic, count = op.operand(0), op.operand(1).number
    if logic.kind not in (OR, AND) or logic.uses != 1:
        return None
    if not graph.target.has(behaviours.SHIFT_DISTRIBUTES):
        return None
    for index in range(2):
        inner = logic.operand(index)
        if inner.kind == op.kind and inner.uses == 1 and inner.operand(1).number + count < op.width:
            first = _summed(graph, inner, count)
            second = shift(graph, op.kind, logic.operand(1 - index), count)
            return binary(graph, logic.kind, first, second)
    return None
