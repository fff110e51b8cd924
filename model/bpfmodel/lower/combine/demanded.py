"""Simplifies a value of which only some bits are needed.

A mask of demanded bits is carried down through ANDs, ORs, shifts and casts, to a depth of
MAX_DEPTH. A node with other uses must keep all of its bits. At each node, three things are tried:

1. the early rules, which look at the node's shape;
2. its operands, the right one first, each with the bits that the node needs of it;
3. the late rules, which use what is known of the operands' bits.

Only the first rewrite found is made. The combiner then visits the node again.
"""

from bpfmodel import behaviours
from bpfmodel.lower.bits import fits, low, shift_left, shift_right
from bpfmodel.lower.combine.bypass import bypass, deciding_operand, shifts_only_sign_bits
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import binary, cast, shift, truncate, with_constant
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import MAX_DEPTH, known_bits
from bpfmodel.lower.ops import (
    AND,
    ANY_EXTEND,
    CONSTANT,
    LOAD,
    OPAQUE,
    OR,
    SHL,
    SRL,
    UNDEF,
    ZERO_EXTEND,
    Op,
)

Rewrite = tuple[Op, Op]  # A node and what replaces it.


def simplify(work: Worklist, op: Op, demanded: int) -> bool:
    """Predicts SimplifyDemandedBits, and tells whether it changed anything."""
    rewrite = _first_rewrite(work.graph, op, demanded, 0)
    if rewrite is None:
        return False
    old, new = rewrite
    work.push(op)
    work.replace(old, new, None, work.graph.target.has(behaviours.COMMIT_DELETES_RECURSIVELY))
    return True


def _first_rewrite(graph: Graph, op: Op, demanded: int, depth: int) -> Rewrite | None:
    kind = op.kind
    if UNDEF <= kind <= OPAQUE:
        return None
    if op.uses != 1:
        if depth and not graph.target.has(behaviours.DEMAND_ENTERS_SHARED_NODES):
            return None
        demanded = low(op.width)
    elif demanded == 0:
        return op, graph.undef(op.width)
    if kind == LOAD or depth >= MAX_DEPTH:
        return None
    new: Op | None = None
    if AND <= kind <= ANY_EXTEND:
        new = _early_rule(graph, op, demanded, depth)
        if new is None:
            deeper = _in_operands(graph, op, demanded, depth + 1)
            if deeper is not None:
                return deeper
            new = _late_rule(graph, op, demanded, depth)
    new = new or _as_constant(graph, op, demanded, depth)
    return None if new is None else (op, new)


def _in_operands(graph: Graph, op: Op, demanded: int, depth: int) -> Rewrite | None:
    if op.kind > OR:
        return _first_rewrite(graph, op.operand(0), _demanded_of_input(op, demanded), depth)
    in_right = _first_rewrite(graph, op.operand(1), demanded, depth)
    if in_right is not None:
        return in_right
    zeros, ones = known_bits(graph, op.operand(1), depth)
    settled = zeros if op.kind == AND else ones
    return _first_rewrite(graph, op.operand(0), demanded & ~settled, depth)


def _demanded_of_input(op: Op, demanded: int) -> int:
    """The bits of a shift's or a cast's input that end up among the demanded ones."""
    if op.kind == SHL:
        return shift_right(demanded, op.operand(1).number)
    if op.kind == SRL:
        return shift_left(demanded, op.operand(1).number, op.width)
    return demanded & low(op.operand(0).width)


def _early_rule(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    kind, value = op.kind, op.operand(0)
    if kind == AND and op.operand(1).is_constant():
        zeros, _ = known_bits(graph, value, depth)
        clears_known_zeros = (zeros ^ ~op.operand(1).number) & demanded == 0
        return value if clears_known_zeros else _with_smaller_constant(graph, op, demanded & ~zeros)
    if (kind == SHL and value.kind == SRL) or (kind == SRL and value.kind == SHL):
        return _as_one_shift(graph, op, demanded)
    if kind == SHL and value.kind == ANY_EXTEND:
        return _shifted_before_extension(graph, op, demanded)
    if kind == ZERO_EXTEND and fits(demanded, value.width):
        return cast(graph, ANY_EXTEND, value, op.width)
    return None


def _late_rule(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    kind = op.kind
    if kind <= OR:
        return _simpler_logic(graph, op, demanded, depth + 1)
    if kind != SRL or graph.target.has(behaviours.RIGHT_SHIFT_BYPASSES):
        value = bypass(graph, op.operand(0), _demanded_of_input(op, demanded), depth + 1)
        if value is not None and kind <= SRL:
            return binary(graph, kind, value, op.operand(1))
        if value is not None:
            return cast(graph, kind, value, op.width)
    return (
        op.operand(0) if kind == SHL and shifts_only_sign_bits(graph, op, demanded, depth) else None
    )


def _simpler_logic(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    """The late rules for an AND or an OR whose operands are at this depth."""
    only = deciding_operand(graph, op, demanded, depth)
    if only is not None:
        return only
    useful = demanded  # The bits in which the right operand matters.
    if op.kind == AND:
        useful &= ~known_bits(graph, op.operand(0), depth)[0]
        if useful & ~known_bits(graph, op.operand(1), depth)[0] == 0:
            return graph.constant(0, op.width)
    return (
        _with_smaller_constant(graph, op, useful)
        or _in_32_bits(graph, op, demanded)
        or _with_operands_bypassed(graph, op, demanded, depth)
    )


def _as_constant(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    """A value whose demanded bits are all known is a constant, unless an operand is opaque."""
    zeros, ones = known_bits(graph, op, depth)
    if demanded & ~(zeros | ones) or any(edge.source.kind == OPAQUE for edge in op.edges):
        return None
    return graph.constant(ones, op.width)


def _as_one_shift(graph: Graph, op: Op, demanded: int) -> Op | None:
    """(x >> a) << b, or the reverse, is one shift if the bits that `b` clears aren't demanded."""
    inner, count = op.operand(0), op.operand(1).number
    cleared = low(count) if op.kind == SHL else ~low(op.width - count)
    if demanded & cleared:
        return None
    net = count - inner.operand(1).number
    return shift(graph, op.kind if net >= 0 else inner.kind, inner.operand(0), abs(net))


def _shifted_before_extension(graph: Graph, op: Op, demanded: int) -> Op | None:
    """anyext(x) << a is anyext(x << a) if no bit above x's width is demanded."""
    narrow, count = op.operand(0).operand(0), op.operand(1).number
    is_legal = narrow.width >= graph.target.narrowest
    if is_legal and count < narrow.width and fits(demanded, narrow.width):
        return cast(graph, ANY_EXTEND, shift(graph, SHL, narrow, count), 64)
    return None


def _with_smaller_constant(graph: Graph, op: Op, useful: int) -> Op | None:
    """Predicts ShrinkDemandedConstant: a constant operand loses the bits that don't matter."""
    right = op.operand(1)
    if right.kind == CONSTANT and right.number & ~useful:
        return with_constant(graph, op.kind, op.operand(0), right.number & useful)
    return None


def _in_32_bits(graph: Graph, op: Op, demanded: int) -> Op | None:
    """Predicts ShrinkDemandedOp. The only free extension is from 32 to 64 bits."""
    is_free = graph.target.alu32 and graph.target.free_casts
    if not (is_free and op.uses == 1 and op.width == 64 and fits(demanded, 32)):
        return None
    right = truncate(graph, op.operand(1), 32)
    left = truncate(graph, op.operand(0), 32)
    return cast(graph, ANY_EXTEND, binary(graph, op.kind, left, right), 64)


def _with_operands_bypassed(graph: Graph, op: Op, demanded: int, depth: int) -> Op | None:
    if demanded == low(op.width):
        return None
    left = bypass(graph, op.operand(0), demanded, depth)
    right = bypass(graph, op.operand(1), demanded, depth)
    if left is None and right is None:
        return None
    return binary(graph, op.kind, left or op.operand(0), right or op.operand(1))
