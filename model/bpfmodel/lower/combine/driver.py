"""Applies the rules until none is left to apply."""

from bpfmodel.lower import ops
from bpfmodel.lower.combine import arithmetic, casts, chains, memory, shifts
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import Op


def combine(graph: Graph) -> None:
    """Predicts DAGCombiner::Run."""
    work = Worklist(graph)
    while (op := work.next_visit()) is not None:
        graph.order = op.order
        new = _visit(work, op)
        if new is not None and new is not op:
            work.replace(op, new, new, True)
    graph.remove_unused()


def _visit(work: Worklist, op: Op) -> Op | None:
    """The node to use instead, `op` if a rule has done the replacing itself, or None."""
    kind = op.kind
    if kind == ops.STORE:
        return memory.visit_store(work, op)
    if kind == ops.LOAD:
        return memory.visit_load(work, op)
    if kind == ops.TOKEN_FACTOR:
        return chains.visit_token_factor(work, op)
    if kind <= ops.OR:
        return arithmetic.visit_commutative(work, op)
    if kind <= ops.SRL:
        return shifts.visit_shift(work, op)
    if kind == ops.TRUNCATE:
        return casts.visit_truncate(work, op)
    if kind <= ops.ANY_EXTEND:
        return casts.visit_extend(work, op)
    return None
