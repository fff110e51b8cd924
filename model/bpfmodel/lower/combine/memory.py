"""The rules for loads and stores.

An access that needn't wait for all of its chain is made again on a better one. What came after it
then waits for both the new access and the old chain. A store that keeps only part of its value
drops the operations that don't affect that part.
"""

from bpfmodel import behaviours
from bpfmodel.lower.bits import low
from bpfmodel.lower.combine.aliases import better_chain
from bpfmodel.lower.combine.bypass import bypass, bypass_early
from bpfmodel.lower.combine.demanded import simplify
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import inferred_alignment
from bpfmodel.lower.ops import (
    ANY_EXTEND,
    CONSTANT,
    OPAQUE,
    TRUNCATE,
    ZERO_EXTEND,
    Access,
    Op,
)


def visit_load(work: Worklist, load: Op) -> Op | None:
    """Predicts visitLOAD."""
    graph = work.graph
    chain = load.operand(0)
    _refine_alignment(graph, load)
    better = better_chain(graph, load)
    if better is chain:
        return None
    moved = graph.load(load.width, better, load.pointer(), load.access, load.number == 1)
    work.replace(load, moved, graph.token_factor([chain, moved]), False)
    return load


def visit_store(work: Worklist, store: Op) -> Op | None:
    """Predicts visitSTORE."""
    graph = work.graph
    chain, value = store.operand(0), store.operand(1)
    _refine_alignment(graph, store)
    better = better_chain(graph, store)
    if better is not chain:
        both = graph.token_factor(
            [chain, graph.store(better, value, store.pointer(), store.access)]
        )
        work.push(both)
        graph.replace(store, None, both)
        work.delete_unused(store, False)
        return None
    if store.access.size * 8 < value.width and value.kind != OPAQUE:
        simpler = _visit_truncating_store(work, store)
        if simpler is not None:
            return simpler
    if value.kind == TRUNCATE and value.uses == 1:
        whole = value.operand(0)
        if whole.width >= graph.target.narrowest:
            return _storing(graph, store, whole)
    return None


def _storing(graph: Graph, store: Op, value: Op) -> Op:
    return graph.store(store.operand(0), value, store.pointer(), store.access)


def _visit_truncating_store(work: Worklist, store: Op) -> Op | None:
    graph, target = work.graph, work.graph.target
    value = store.operand(1)
    width = store.access.size * 8
    if (value.kind == ZERO_EXTEND or value.kind == ANY_EXTEND) and width >= target.narrowest:
        narrow = value.operand(0)
        if narrow.width == width and target.has(behaviours.STORE_SKIPS_EXTENSION):
            return _storing(graph, store, narrow)
    stored = low(width)
    work.push(value)
    bypasses_last = target.has(behaviours.STORE_SIMPLIFIES_BEFORE_BYPASS)
    shorter = None if bypasses_last else bypass_early(graph, value, stored)
    if shorter is None and simplify(work, value, stored):
        work.push(store)
        return store
    if bypasses_last:
        shorter = bypass(graph, value, stored, 0)
    if shorter is not None:
        return _storing(graph, store, shorter)
    if value.kind == CONSTANT and value.number & ~stored:
        return _storing(graph, store, graph.constant(value.number & stored, value.width))
    return None


def _refine_alignment(graph: Graph, op: Op) -> None:
    access = op.access
    align = inferred_alignment(graph, op.pointer())
    if align > access.align and access.offset % align == 0 and align >= access.base_align:
        op.access = Access(access.size, align, access.offset, access.flags)
