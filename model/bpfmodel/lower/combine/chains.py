"""Simplifies a TokenFactor, the node that waits for several chains.

Merging: a TokenFactor that only its parent uses is dissolved into that parent, level by level.
The entry token and repeated chains are dropped. Once more than INLINE_LIMIT chains have been
gathered, the TokenFactors still waiting stay whole.

Pruning: an operand is redundant if another operand already waits for it. LLVM looks for those with
a search that can give up early; `_Search` says when. A TokenFactor that has changed is visited
again, so an operand that one search misses is usually dropped by the next.
"""

from collections import deque
from typing import Final

from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import LIFETIME_END, TOKEN_FACTOR, Op

INLINE_LIMIT: Final = 2048
SEARCH_LIMIT: Final = 1024


def visit_token_factor(work: Worklist, op: Op) -> Op | None:
    """Predicts visitTokenFactor."""
    operands = op.operands()
    if len(operands) > INLINE_LIMIT:
        return None
    if len(operands) == 2:
        for later, earlier in (operands, operands[::-1]):
            if later.edges and later.operand(0) is earlier:
                return later
    if op.uses == 1 and (parent := op.users()[0]).kind == TOKEN_FACTOR:
        work.push(parent)  # It can now dissolve this one.
    needed = _pruned(work.graph, _merged(work, op))
    return None if needed == operands else work.graph.token_factor(needed)


def _merged(work: Worklist, op: Op) -> list[Op]:
    """The chains that are left when the nested TokenFactors are dissolved, in the order met."""
    entry = work.graph.entry
    chains: dict[Op, None] = {}
    nested = deque([op])
    while nested and len(chains) <= INLINE_LIMIT:
        dissolved = nested.popleft()
        if dissolved is not op:
            work.push(dissolved)
        for edge in dissolved.edges:
            chain = edge.source
            if chain.kind == TOKEN_FACTOR and chain.uses == 1:
                nested.append(chain)
            elif chain is not entry:
                chains[chain] = None
    return [*chains, *nested]


def _pruned(graph: Graph, chains: list[Op]) -> list[Op]:
    for chain in chains:
        if chain.uses - chain.value_uses > 1:  # Else only the TokenFactor itself waits for it.
            return _Search(graph, chains).unreached()
    return chains


class _Search:
    """A breadth-first walk up the chain edges, from all operands at once.

    It doesn't go above a call. Each operand is the root of a tree, which holds the nodes that were
    first reached from it. When an operand is itself first reached, it is queued a second time and
    its tree is grafted onto the tree that reached it.

    The walk starts with one credit for each operand. Every edge that leads to an operand costs one,
    and so does every tree that runs out of nodes. The entry token gives one back. The walk ends
    after SEARCH_LIMIT nodes, or after a node that leaves exactly 0 or 1. LLVM's count is unsigned,
    so a credit that skips past both doesn't end it.
    """

    def __init__(self, graph: Graph, operands: list[Op]) -> None:
        self.entry = graph.entry
        self.reached = graph.new_mark()
        self.operands = operands
        self.queue = operands.copy()
        # Nodes are named by their position in the queue. A root is its own parent.
        self.parents = list(range(len(operands)))
        self.newest = self.parents.copy()  # By root: the last node of its tree to be queued.
        for position, operand in enumerate(operands):
            operand.position = position

    def unreached(self) -> list[Op]:
        credit = len(self.operands)
        for position in range(SEARCH_LIMIT):
            if position == len(self.queue) or 0 <= credit <= 1:
                break
            credit -= self._expand(position)
        return [operand for operand in self.operands if operand.mark != self.reached]

    def _expand(self, position: int) -> int:
        """Queues what a node waits for, and gives the credit that this costs."""
        op, root = self.queue[position], self._root(position)
        cost = -1 if op is self.entry else 0
        if op.kind <= LIFETIME_END:
            for edge in op.edges:
                if not edge.is_chain:
                    break
                if self._reach(edge.source, root):
                    cost += 1
        return cost + 1 if self.newest[root] == position else cost

    def _reach(self, op: Op, root: int) -> bool:
        """Adds a node to a tree unless it is in one, and tells whether it is an operand."""
        is_operand = op.position < len(self.operands) and self.operands[op.position] is op
        if op.mark != self.reached:
            op.mark = self.reached
            self.newest[root] = len(self.queue)
            self.queue.append(op)
            self.parents.append(root)
            if is_operand:
                self.parents[op.position] = root
        return is_operand

    def _root(self, position: int) -> int:
        while self.parents[position] != position:
            position = self.parents[position]
        return position
