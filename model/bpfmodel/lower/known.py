"""What can be told of a value without running the program."""

from typing import Final

from bpfmodel.lower.bits import active_bits, common_alignment, low, shift_left, shift_right
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import (
    ADD,
    AND,
    ANY_EXTEND,
    CONSTANT,
    FRAME,
    GLOBAL,
    LOAD,
    MUL,
    OPAQUE,
    OR,
    SHL,
    SRL,
    TRUNCATE,
    ZERO_EXTEND,
    Op,
)

MAX_DEPTH: Final = 6


def known_bits(graph: Graph, op: Op, depth: int = 0) -> tuple[int, int]:
    """Predicts computeKnownBits: the bits that are surely 0, and those that are surely 1."""
    kind = op.kind
    if CONSTANT <= kind <= OPAQUE:
        return ~op.number & low(op.width), op.number
    if depth >= MAX_DEPTH:
        return 0, 0
    if kind == LOAD:
        return (low(op.width) & ~low(op.access.size * 8) if op.number else 0), 0
    if kind == FRAME:
        return graph.frame[op.number].align - 1, 0
    if kind < MUL or kind > ANY_EXTEND:
        return 0, 0
    stamp = graph.value_edits * MAX_DEPTH + depth
    if op.known_stamp != stamp:
        op.known, op.known_stamp = _known_from_operands(graph, op, depth + 1), stamp
    return op.known


def _known_from_operands(graph: Graph, op: Op, depth: int) -> tuple[int, int]:
    kind = op.kind
    zeros, ones = known_bits(graph, op.operand(0), depth)
    if kind >= SHL:
        return _known_through(op, zeros, ones)
    right_zeros, right_ones = known_bits(graph, op.operand(1), depth)
    if kind == OR:
        return zeros & right_zeros, ones | right_ones
    if kind == AND:
        return zeros | right_zeros, ones & right_ones
    most = (~zeros & low(op.width)) * (~right_zeros & low(op.width))
    return low(op.width) & ~low(active_bits(most)), 0


def _known_through(op: Op, zeros: int, ones: int) -> tuple[int, int]:
    """The known bits of a shift or a cast, from those of its input."""
    kind, width = op.kind, op.width
    if kind == SHL:
        count = op.operand(1).number
        return shift_left(zeros, count, width) | low(count), shift_left(ones, count, width)
    if kind == SRL:
        count = op.operand(1).number
        vacated = low(width) & ~low(width - count)
        return shift_right(zeros, count) | vacated, shift_right(ones, count)
    if kind == TRUNCATE:
        return zeros & low(width), ones & low(width)
    if kind == ZERO_EXTEND:
        return zeros | (low(width) & ~low(op.operand(0).width)), ones
    return zeros, ones


def is_zero_in(graph: Graph, op: Op, mask: int) -> bool:
    """Predicts MaskedValueIsZero."""
    zeros, _ = known_bits(graph, op)
    return mask & ~zeros == 0


def sign_bits(graph: Graph, op: Op, depth: int) -> int:
    """Predicts ComputeNumSignBits, for values that nothing has sign-extended."""
    zeros, ones = known_bits(graph, op, depth)
    unsure = min(active_bits(~zeros & low(op.width)), active_bits(~ones & low(op.width)))
    return max(1, op.width - unsure)


def adds_constant(graph: Graph, op: Op) -> bool:
    """Predicts isBaseWithConstantOffset."""
    if (op.kind != ADD and op.kind != OR) or op.operand(1).kind != CONSTANT:
        return False
    return op.kind == ADD or is_zero_in(graph, op.operand(0), op.operand(1).number)


def base_and_offset(graph: Graph, pointer: Op) -> tuple[Op, int]:
    """Predicts BaseIndexOffset::match."""
    offset = 0
    while pointer.edges and adds_constant(graph, pointer):
        offset += pointer.operand(1).number
        pointer = pointer.operand(0)
    return pointer, offset


def inferred_alignment(graph: Graph, pointer: Op) -> int:
    """Predicts InferPtrAlign. Only a local or a global has one; for the rest it gives 0."""
    base, offset = base_and_offset(graph, pointer)
    if base.kind == GLOBAL:
        align = graph.globals[base.number].align
        return common_alignment(align, offset) if align > 1 else 0
    if base.kind == FRAME and (pointer is base or pointer.operand(0) is base):
        return common_alignment(graph.frame[base.number].align, offset)
    return 0
