"""The rules for shifts by a constant."""

from bpfmodel.lower import behaviours
from bpfmodel.lower.bits import low, shift_left, shift_right
from bpfmodel.lower.combine.demanded import simplify
from bpfmodel.lower.combine.narrowing import narrow_load
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import binary, cast, folded, shift, truncate, with_constant
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import is_zero_in
from bpfmodel.lower.ops import AND, ANY_EXTEND, CONSTANT, OR, SHL, SRL, TRUNCATE, ZERO_EXTEND, Op


def visit_shift(work: Worklist, op: Op) -> Op | None:
    graph = work.graph
    trivial = folded(graph, op.kind, op.operand(0), op.operand(1))
    if trivial is not None:
        return trivial
    if is_zero_in(graph, op, low(op.width)):
        return graph.constant(0, op.width)
    return _visit_left(work, op) if op.kind == SHL else _visit_right(work, op)


def _visit_left(work: Worklist, op: Op) -> Op | None:
    """Predicts visitSHL."""
    graph = work.graph
    value, count, width = op.operand(0), op.operand(1).number, op.width
    if value.kind == SHL:
        return _summed(graph, value, count)
    if value.kind == ZERO_EXTEND or value.kind == ANY_EXTEND:
        inner = value.operand(0)
        if inner.kind == SHL and count >= width - inner.width:
            wide = cast(graph, value.kind, inner.operand(0), width)
            return shift(graph, SHL, wide, count + inner.operand(1).number)
    if value.kind == SRL and value.uses == 1:
        return _masked(graph, op)
    if simplify(work, op, low(width)):
        return op
    return _distributed(graph, op)


def _visit_right(work: Worklist, op: Op) -> Op | None:
    """Predicts visitSRL."""
    graph = work.graph
    value, count, width = op.operand(0), op.operand(1).number, op.width
    if value.kind == SRL:
        return _summed(graph, value, count)
    if value.kind == TRUNCATE and value.operand(0).kind == SRL:
        inner = value.operand(0)
        if inner.operand(1).number + width == inner.width:
            return truncate(graph, _summed(graph, inner, count), width)
    if value.kind == SHL and (value.operand(1) is op.operand(1) or value.uses == 1):
        return _masked(graph, op)
    if value.kind == ANY_EXTEND:
        inner = value.operand(0)
        if count >= inner.width:
            return graph.undef(width)
        narrow = shift(graph, SRL, inner, count)
        work.push(narrow)
        return with_constant(graph, AND, cast(graph, ANY_EXTEND, narrow, width), low(width - count))
    if simplify(work, op, low(width)):
        return op
    return _distributed(graph, op) or narrow_load(work, op)


def _summed(graph: Graph, inner: Op, count: int) -> Op:
    """(x >> a) >> b is x >> (a + b), and likewise to the left."""
    total = inner.operand(1).number + count
    if total >= inner.width:
        return graph.constant(0, inner.width)
    return shift(graph, inner.kind, inner.operand(0), total)


def _masked(graph: Graph, op: Op) -> Op:
    """(x << a) >> b is one shift by the difference and a mask, and likewise the other way."""
    inner, width = op.operand(0), op.width
    first, second = inner.operand(1).number, op.operand(1).number
    if op.kind == SRL:
        mask = shift_right(shift_left(low(width), first, width), second)
    else:
        mask = shift_left(shift_right(low(width), first), second, width)
    kind = op.kind if second > first else inner.kind
    return with_constant(
        graph, AND, shift(graph, kind, inner.operand(0), abs(second - first)), mask
    )


def _distributed(graph: Graph, op: Op) -> Op | None:
    """Predicts visitShiftByConstant: ((x << a) | y) << b is (x << (a + b)) | (y << b)."""
    logic, count = op.operand(0), op.operand(1).number
    if (logic.kind != OR and logic.kind != AND) or logic.uses != 1:
        return None
    if graph.target.has(behaviours.SHIFT_DISTRIBUTES):
        for index in range(2):
            inner = logic.operand(index)
            is_like = inner.kind == op.kind and inner.uses == 1
            if is_like and inner.operand(1).number + count < op.width:
                first = _summed(graph, inner, count)
                second = shift(graph, op.kind, logic.operand(1 - index), count)
                return binary(graph, logic.kind, first, second)
    left, right = logic.operand(0), logic.operand(1)
    if right.kind != CONSTANT or (left.kind != SHL and left.kind != SRL):
        return None
    constant = shift(graph, op.kind, right, count)
    return binary(graph, logic.kind, shift(graph, op.kind, left, count), constant)
