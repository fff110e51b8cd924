"""Finds the least that a load or a store has to wait for."""

from typing import Final

from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import base_and_offset
from bpfmodel.lower.ops import (
    COPY_FROM,
    ENTRY,
    FRAME,
    GLOBAL,
    LIFETIME_END,
    LIFETIME_START,
    LOAD,
    STORE,
    TOKEN_FACTOR,
    Access,
    Op,
)
from bpfmodel.mir import Slot

MAX_STEPS: Final = 18


def better_chain(graph: Graph, op: Op) -> Op:
    """Predicts FindBetterChain and GatherAllAliases."""
    original = op.operand(0)
    if original.kind == ENTRY:
        return original
    visited = graph.new_mark()
    aliases: list[Op] = []
    pending = [original]
    steps = 0
    while pending:
        chain = pending.pop()
        if chain.mark == visited:
            continue
        chain.mark = visited
        if steps > MAX_STEPS:
            return original
        if chain.kind == TOKEN_FACTOR and len(chain.edges) <= graph.searched_factor_operands:
            for index in range(len(chain.edges) - 1, -1, -1):
                pending.append(chain.operand(index))
        elif not _can_pass(graph, op, chain):
            aliases.append(chain)
            continue
        elif chain.kind != ENTRY:
            pending.append(chain.operand(0))
        steps += 1
    return graph.join(aliases)


def _can_pass(graph: Graph, op: Op, earlier: Op) -> bool:
    kind = earlier.kind
    if kind in (LOAD, STORE):
        return not _may_conflict(graph, op, earlier)
    if kind in (LIFETIME_START, LIFETIME_END):
        base, _ = base_and_offset(graph, op.pointer())
        if base.kind == FRAME:
            return graph.labels[earlier.operand(1).number] != Slot(base.number)
        return base.kind == GLOBAL
    return kind in (ENTRY, COPY_FROM)


def _may_conflict(graph: Graph, one: Op, other: Op) -> bool:
    """Predicts DAGCombiner::mayAlias. BPF doesn't ask the IR's alias analysis."""
    if one.access.volatile and other.access.volatile:
        return True
    if one.kind == LOAD and other.kind == LOAD:
        return False
    base, offset = base_and_offset(graph, one.pointer())
    other_base, other_offset = base_and_offset(graph, other.pointer())
    if base is other_base:
        return offset < other_offset + other.access.size and other_offset < offset + one.access.size
    if FRAME <= base.kind <= GLOBAL and FRAME <= other_base.kind <= GLOBAL:
        return False
    return not _apart_by_alignment(one.access, other.access)


def _apart_by_alignment(one: Access, other: Access) -> bool:
    """Two equally aligned pointers can't meet at different offsets within that alignment."""
    align, size = one.base_align, one.size
    if align != other.base_align or size != other.size or align <= size:
        return False
    if one.offset % size or other.offset % size:
        return False
    return one.offset % align != other.offset % align
