"""The rules for truncations and extensions."""

from bpfmodel import behaviours
from bpfmodel.lower.bits import low
from bpfmodel.lower.combine.bypass import bypass_early
from bpfmodel.lower.combine.demanded import simplify
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import cast, shift, truncate, with_constant
from bpfmodel.lower.ops import (
    AND,
    ANY_EXTEND,
    LOAD,
    SHL,
    TRUNCATE,
    ZERO_EXTEND,
    Op,
)


def visit_truncate(work: Worklist, op: Op) -> Op | None:
    """Predicts visitTRUNCATE."""
    graph = work.graph
    value, width = op.operand(0), op.width
    simpler = truncate(graph, value, width)
    if simpler is not op:
        return simpler
    is_legal = width >= graph.target.narrowest
    if value.kind == SHL and value.value_uses == 1 and is_legal:
        count = value.operand(1).number
        if count < width:
            return shift(graph, SHL, truncate(graph, value.operand(0), width), count)
    if not graph.target.has(behaviours.STORE_SIMPLIFIES_BEFORE_BYPASS):
        shorter = bypass_early(graph, value, low(width))
        if shorter is not None:
            return truncate(graph, shorter, width)
    if _is_sole_load(value) and value.access.size * 8 < width:
        narrow = _reloaded(work, value, width, value.number == 1)
        graph.replace(value, None, narrow)
        return narrow
    return op if simplify(work, op, low(width)) else None


def visit_extend(work: Worklist, op: Op) -> Op | None:
    """Predicts visitZERO_EXTEND and visitANY_EXTEND."""
    graph = work.graph
    value, width = op.operand(0), op.width
    zeroes = op.kind == ZERO_EXTEND
    simpler = cast(graph, op.kind, value, width)
    if simpler is not op:
        return simpler
    if value.kind == TRUNCATE and zeroes:
        resized = cast(graph, ANY_EXTEND, value.operand(0), width)
        work.push(resized)
        return with_constant(graph, AND, resized, low(value.width))
    if _is_sole_load(value):
        wide = _reloaded(work, value, width, zeroes or value.number == 1)
        work.replace(op, wide, None, False)
        graph.replace(value, None, wide)
        work.delete_unused(value, True)
        return op
    return None


def _is_sole_load(op: Op) -> bool:
    return op.kind == LOAD and op.value_uses == 1 and not op.access.volatile


def _reloaded(work: Worklist, load: Op, width: int, zeroes: bool) -> Op:
    return work.graph.load(width, load.operand(0), load.pointer(), load.access, zeroes)
