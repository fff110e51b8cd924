"""Widens values that no register holds: 8 and 16 bits, and 32 without ALU32."""

from bpfmodel.lower.bits import low, signed, wrap
from bpfmodel.lower.fold import binary, cast, with_constant
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import (
    AND,
    ANY_EXTEND,
    LOAD,
    SRL,
    STORE,
    TRUNCATE,
    UNDEF,
    ZERO_EXTEND,
    Op,
)


def promote_types(graph: Graph) -> bool:
    """Predicts DAGTypeLegalizer::run, and tells whether anything changed.

    A node is ready once all of its operands are done, and the last to become ready goes next.
    """
    narrowest = graph.target.narrowest
    if not any(0 < op.width < narrowest for op in graph.ops):
        return False
    for op in graph.ops:
        op.mark = len(op.edges)
    ready = [op for op in graph.ops if not op.edges]
    wide: dict[Op, Op] = {}
    while ready:
        op = ready.pop()
        users = op.users()
        graph.order = op.order
        if 0 < op.width < narrowest:
            wide[op] = _widened(graph, op, wide)
        elif op.kind == STORE and op.operand(1) in wide:
            store = graph.store(op.operand(0), wide[op.operand(1)], op.pointer(), op.access)
            graph.replace(op, None, store)
        elif (op.kind == ZERO_EXTEND or op.kind == ANY_EXTEND) and op.operand(0) in wide:
            graph.replace(op, _extended(graph, op, op.width, wide), None)
        for user in users:
            user.mark -= 1
            if user.mark == 0 and user is not graph.handle:
                ready.append(user)
    graph.remove_unused()
    return True


def _widened(graph: Graph, op: Op, wide: dict[Op, Op]) -> Op:
    """Predicts PromoteIntegerResult."""
    width = graph.target.narrowest
    if op.is_constant():
        return graph.leaf(op.kind, width, wrap(signed(op.number, op.width), width))
    if op.kind == UNDEF:
        return graph.undef(width)
    if op.kind == LOAD:
        load = graph.load(width, op.operand(0), op.pointer(), op.access, op.number == 1)
        graph.replace(op, None, load)
        return load
    if TRUNCATE <= op.kind <= ANY_EXTEND:
        return _extended(graph, op, width, wide)
    left, right = wide[op.operand(0)], op.operand(1)
    if op.kind == SRL:
        left = with_constant(graph, AND, left, low(op.width))
    return binary(graph, op.kind, left, wide.get(right, right))


def _extended(graph: Graph, op: Op, width: int, wide: dict[Op, Op]) -> Op:
    source = op.operand(0)
    value = cast(graph, ANY_EXTEND, wide.get(source, source), width)
    return with_constant(graph, AND, value, low(source.width)) if op.kind == ZERO_EXTEND else value
