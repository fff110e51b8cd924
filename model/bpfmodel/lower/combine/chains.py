"""Flattens TokenFactors and drops the operands that others already wait for."""

from typing import Final

from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import ENTRY, LIFETIME_END, TOKEN_FACTOR, Op

INLINE_LIMIT: Final = 2048
SEARCH_LIMIT: Final = 1024


def visit_token_factor(work: Worklist, op: Op) -> Op | None:
    """Predicts visitTokenFactor."""
    graph = work.graph
    if len(op.edges) == 2:
        first, second = op.operand(0), op.operand(1)
        if first.edges and first.operand(0) is second:
            return first
        if second.edges and second.operand(0) is first:
            return second
    if len(op.edges) > INLINE_LIMIT:
        return None
    use = op.newest_use
    if op.uses == 1 and use is not None and use.user.kind == TOKEN_FACTOR:
        work.push(use.user)
    chains, changed = _flatten(work, op)
    needed = _without_implied(graph, chains)
    return graph.join(needed) if changed or len(needed) < len(chains) else None


def _flatten(work: Worklist, op: Op) -> tuple[list[Op], bool]:
    """The operands, breadth first through the factors that nothing else uses."""
    seen = work.graph.new_mark()
    factors = [op]
    chains: list[Op] = []
    changed = False
    index = 0
    while index < len(factors):
        if len(chains) > INLINE_LIMIT:
            chains.extend(factors[index:])
            break
        if index:
            work.push(factors[index])
        for edge in factors[index].edges:
            chain = edge.source
            if chain.kind == TOKEN_FACTOR and chain.uses == 1:
                factors.append(chain)
                changed = True
            elif chain.kind == ENTRY or chain.mark == seen:
                changed = True
            else:
                chain.mark = seen
                chains.append(chain)
        index += 1
    return chains, changed


def _without_implied(graph: Graph, chains: list[Op]) -> list[Op]:
    """Searches up from all chains at once, and drops each one that another's search reaches.

    It ends early when one search is left. A search that reaches the entry counts as going on,
    and one that reaches another chain takes that chain's search over.
    """
    count = len(chains)
    reached = graph.new_mark()
    for index, chain in enumerate(chains):
        chain.position = index
    queue = chains.copy()
    origins = list(range(count))
    open_work = [1] * count
    searches = count
    step = 0
    # The count is unsigned in LLVM, so one that drops below zero doesn't end the search.
    while step < len(queue) and step < SEARCH_LIMIT and searches != 0 and searches != 1:
        op, origin = queue[step], origins[step]
        step += 1
        if op.kind == ENTRY:
            searches += 1
        for edge in op.edges:
            if not edge.is_chain or op.kind > LIFETIME_END:
                break
            earlier = edge.source
            index = earlier.position
            if index < count and chains[index] is earlier:
                if open_work[index]:
                    for later in range(step, len(queue)):
                        if origins[later] == index:
                            origins[later] = origin
                open_work[origin] += open_work[index]
                open_work[index] = 0
                searches -= 1
            if earlier.mark != reached:
                earlier.mark = reached
                open_work[origin] += 1
                queue.append(earlier)
                origins.append(origin)
        open_work[origin] -= 1
        if open_work[origin] == 0:
            searches -= 1
    return [chain for chain in chains if chain.mark != reached]
