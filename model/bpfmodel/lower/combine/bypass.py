"""Lets a user that needs only some bits of a shared node read one of its operands instead."""

from bpfmodel import behaviours
from bpfmodel.lower.bits import low, shift_left, trailing_zeros
from bpfmodel.lower.fold import binary
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import MAX_DEPTH, known_bits, sign_bits
from bpfmodel.lower.ops import AND, OR, SHL, SRL, UNDEF, Op


def bypass(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    """Predicts SimplifyMultipleUseDemandedBits: an existing value with the same bits there."""
    kind = op.kind
    if depth >= MAX_DEPTH or kind == UNDEF:
        return None
    if demanded == 0:
        return graph.undef(op.width)
    if kind in (OR, AND):
        return deciding_operand(graph, op, demanded, depth + 1)
    return (
        op.operand(0) if kind == SHL and shifts_only_sign_bits(graph, op, demanded, depth) else None
    )


def deciding_operand(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    """The operand of an AND or an OR that the other one can't change in the demanded bits."""
    left_zeros, left_ones = known_bits(graph, op.operand(0), depth)
    right_zeros, right_ones = known_bits(graph, op.operand(1), depth)
    keeps_left, keeps_right = left_ones | right_zeros, right_ones | left_zeros
    if op.kind == AND:
        keeps_left, keeps_right = keeps_right, keeps_left
    if demanded & ~keeps_left == 0:
        return op.operand(0)
    return op.operand(1) if demanded & ~keeps_right == 0 else None


def shifts_only_sign_bits(graph: Graph, op: Op, demanded: int, depth: int) -> bool:
    """Whether the demanded bits of a left shift are copies of the sign, before it and after."""
    if demanded & low(op.operand(1).number + 1):
        return False
    needed = op.width - trailing_zeros(demanded) + op.operand(1).number
    return sign_bits(graph, op.operand(0), depth + 1) >= needed


def bypass_early(graph: Graph, op: Op, demanded: int) -> Op | None:
    """Predicts SelectionDAG::GetDemandedBits, which older releases use in place of `bypass`."""
    kind = op.kind
    if op.is_constant():
        kept = op.number & demanded
        return graph.constant(kept, op.width) if kept != op.number else None
    if kind == SRL:
        if op.uses != 1:
            return None
        count = op.operand(1)
        needed = shift_left(demanded, count.number, op.width)
        if graph.target.has(behaviours.EARLY_BYPASS_RECURSES):
            inner = bypass_early(graph, op.operand(0), needed)
        else:
            inner = bypass(graph, op.operand(0), needed, 0)
        return None if inner is None else binary(graph, SRL, inner, count)
    return bypass(graph, op, demanded, 0)
