"""Makes arithmetic nodes, with the folds that SelectionDAG::getNode applies on the spot."""

from bpfmodel.lower.bits import low, shift_left, shift_right
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import (
    ADD,
    AND,
    ANY_EXTEND,
    CONSTANT,
    MUL,
    OR,
    SHL,
    TRUNCATE,
    UNDEF,
    ZERO_EXTEND,
    Op,
)


def binary(graph: Graph, kind: int, left: Op, right: Op) -> Op:
    if kind < SHL and left.is_constant() and not right.is_constant():
        left, right = right, left
    return folded(graph, kind, left, right) or graph.node(kind, left.width, [left, right])


def folded(graph: Graph, kind: int, left: Op, right: Op) -> Op | None:
    """The result, if it needs no instruction."""
    width = left.width
    if left.kind == UNDEF:
        return graph.constant(-1 if kind == OR else 0, width)
    if right.kind != CONSTANT:
        return None
    if left.kind == CONSTANT:
        return graph.constant(_evaluate(kind, left.number, right.number, width), width)
    if right.number == 0:
        return right if kind in (AND, MUL) else left
    return left if kind == AND and right.number == low(width) else None


def _evaluate(kind: int, left: int, right: int, width: int) -> int:
    if kind == ADD:
        return left + right
    if kind == MUL:
        return left * right
    if kind == AND:
        return left & right
    if kind == OR:
        return left | right
    return shift_left(left, right, width) if kind == SHL else shift_right(left, right)


def with_constant(graph: Graph, kind: int, left: Op, right: int) -> Op:
    return binary(graph, kind, left, graph.constant(right, left.width))


def offset_by(graph: Graph, pointer: Op, offset: int) -> Op:
    return with_constant(graph, ADD, pointer, offset)


def shift(graph: Graph, kind: int, value: Op, count: int) -> Op:
    width = 32 if value.width == 32 and graph.target.alu32 else 64
    return binary(graph, kind, value, graph.constant(count, width))


def cast(graph: Graph, kind: int, value: Op, width: int) -> Op:
    """A truncation, or an extension of this kind, whichever gives `width` bits."""
    if value.width == width:
        return value
    if value.width > width:
        kind = TRUNCATE
    if value.kind == CONSTANT:
        return graph.constant(value.number, width)
    if value.kind == UNDEF:
        return graph.constant(0, width) if kind == ZERO_EXTEND else graph.undef(width)
    if value.kind == ZERO_EXTEND or (value.kind == ANY_EXTEND and kind != ZERO_EXTEND):
        return cast(graph, value.kind, value.operand(0), width)
    if value.kind == TRUNCATE:
        inner = value.operand(0)
        if kind == TRUNCATE or (kind == ANY_EXTEND and inner.width == width):
            return cast(graph, TRUNCATE, inner, width)
    return graph.node(kind, width, [value])


def truncate(graph: Graph, value: Op, width: int) -> Op:
    return cast(graph, TRUNCATE, value, width)
