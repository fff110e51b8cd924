"""Finds the least that a load or a store has to wait for.

An access can move above a node on its chain unless the two may touch the same memory. Going up
every path, depth first and from left to right, the nodes that stop it become its new chain. Calls
always stop it, and so does a TokenFactor of more than 16 operands. The search has a budget: if
it meets a new node when it has already passed more than MAX_PASSED, the old chain is kept.
"""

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

MAX_PASSED: Final = 18


def better_chain(graph: Graph, op: Op) -> Op:
    """Predicts FindBetterChain and GatherAllAliases."""
    chain = op.operand(0)
    if chain.kind == ENTRY:
        return chain
    search = _AliasSearch(graph, op)
    return graph.token_factor(search.aliases) if search.climb(chain) else chain


class _AliasSearch:
    """Collects the nodes that one access can't move above."""

    def __init__(self, graph: Graph, op: Op) -> None:
        self.graph = graph
        self.op = op
        self.base, self.offset = base_and_offset(graph, op.pointer())
        self.visited = graph.new_mark()
        self.passed = 0
        self.aliases: list[Op] = []

    def climb(self, chain: Op) -> bool:
        """Follows every path from `chain` up. False if the budget runs out."""
        if chain.mark == self.visited:
            return True
        if self.passed > MAX_PASSED:
            return False
        chain.mark = self.visited
        if self._is_stopped_by(chain):
            self.aliases.append(chain)
            return True
        self.passed += 1
        if chain.kind == TOKEN_FACTOR:
            return all(self.climb(edge.source) for edge in chain.edges)
        return chain.kind == ENTRY or self.climb(chain.operand(0))

    def _is_stopped_by(self, earlier: Op) -> bool:
        kind, base = earlier.kind, self.base
        if kind in (LOAD, STORE):
            return self._may_alias(earlier)
        if kind == TOKEN_FACTOR:
            return len(earlier.edges) > self.graph.alias_operand_limit
        if kind in (LIFETIME_START, LIFETIME_END):
            if base.kind == FRAME:
                return self.graph.labels[earlier.operand(1).number] == Slot(base.number)
            return base.kind != GLOBAL
        return kind not in (ENTRY, COPY_FROM)

    def _may_alias(self, other: Op) -> bool:
        """Predicts DAGCombiner::mayAlias. BPF doesn't ask the IR's alias analysis."""
        access = self.op.access
        if access.volatile and other.access.volatile:
            return True
        if self.op.kind == LOAD and other.kind == LOAD:
            return False
        base, offset = base_and_offset(self.graph, other.pointer())
        if base is self.base:
            return -other.access.size < offset - self.offset < access.size
        if FRAME <= base.kind <= GLOBAL and FRAME <= self.base.kind <= GLOBAL:
            return False
        return not _apart_by_alignment(access, other.access)


def _apart_by_alignment(one: Access, other: Access) -> bool:
    """Whether two like accesses lie in different lanes of equally aligned blocks.

    Four-byte accesses from two 16-aligned pointers have four lanes: offsets 0 and 20 can't meet.
    """
    align, size = one.base_align, one.size
    are_alike = align == other.base_align and size == other.size
    are_in_lanes = size < align and (one.offset | other.offset) % size == 0
    return are_alike and are_in_lanes and (one.offset - other.offset) % align != 0
