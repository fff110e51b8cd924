"""Simplifies a value of which only some bits are needed."""

from bpfmodel import behaviours
from bpfmodel.lower.bits import fits, low, shift_left, shift_right
from bpfmodel.lower.combine.bypass import bypass, deciding_operand, shifts_only_sign_bits
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import binary, cast, shift, truncate, with_constant
from bpfmodel.lower.known import MAX_DEPTH, known_bits, known_through
from bpfmodel.lower.ops import (
    AND,
    ANY_EXTEND,
    CONSTANT,
    LOAD,
    OPAQUE,
    OR,
    SHL,
    SRL,
    TRUNCATE,
    UNDEF,
    ZERO_EXTEND,
    Op,
)


def simplify(work: Worklist, op: Op, demanded: int) -> bool:
    """Predicts DAGCombiner::SimplifyDemandedBits: makes the first change found, if any."""
    if op.kind == LOAD and op.uses > 1:
        return False
    search = _Search(work, op)
    if not search.visit(op, demanded, 0):
        return False
    work.push(op)
    work.commit(search.old, search.new)
    return True


class _Search:
    """Predicts TargetLowering::SimplifyDemandedBits.

    Each method tells whether it has found a change, `old` to `new`. If it hasn't, `zeros` and
    `ones` are the known bits of the node that it looked at.
    """

    def __init__(self, work: Worklist, start: Op) -> None:
        self.graph = work.graph
        self.target = work.graph.target
        self.old = start
        self.new = start
        self.zeros = 0
        self.ones = 0

    def found(self, old: Op, new: Op) -> bool:
        self.old, self.new = old, new
        return True

    def know(self, op: Op, depth: int) -> bool:
        self.zeros, self.ones = known_bits(self.graph, op, depth)
        return False

    def visit(self, op: Op, demanded: int, depth: int) -> bool:
        kind = op.kind
        if kind == UNDEF or op.is_constant():
            return self.know(op, depth)
        if op.uses != 1:
            if depth and not self.target.has(behaviours.DEMAND_ENTERS_SHARED_NODES):
                return self.know(op, depth)
            demanded = low(op.width)
        elif demanded == 0:
            return self.found(op, self.graph.undef(op.width))
        if depth >= MAX_DEPTH:
            return self.know(op, depth)
        if self.visit_kind(op, demanded, depth):
            return True
        if demanded & ~(self.zeros | self.ones):
            return False
        if kind == LOAD:
            return False
        for edge in op.edges:
            if edge.source.kind == OPAQUE:
                return False
        return self.found(op, self.graph.constant(self.ones, op.width))

    def visit_kind(self, op: Op, demanded: int, depth: int) -> bool:
        kind = op.kind
        if kind in (OR, AND):
            return self.logic(op, demanded, depth)
        if kind in (SHL, SRL):
            return self.shift(op, demanded, depth)
        if TRUNCATE <= kind <= ANY_EXTEND:
            return self.cast(op, demanded, depth)
        return self.know(op, depth)

    def logic(self, op: Op, demanded: int, depth: int) -> bool:
        graph = self.graph
        left, right = op.operand(0), op.operand(1)
        is_and = op.kind == AND
        if is_and and right.is_constant():
            zeros, _ = known_bits(graph, left, depth)
            if zeros & demanded == ~right.number & demanded:
                return self.found(op, left)
            if self.shrink_constant(op, demanded & ~zeros):
                return True
        if self.visit(right, demanded, depth + 1):
            return True
        right_zeros, right_ones = self.zeros, self.ones
        if self.visit(left, demanded & ~(right_zeros if is_and else right_ones), depth + 1):
            return True
        zeros, ones = self.zeros, self.ones
        only = deciding_operand(op, demanded, zeros, ones, right_zeros, right_ones)
        if only is not None:
            return self.found(op, only)
        if is_and and demanded & ~(zeros | right_zeros) == 0:
            return self.found(op, graph.constant(0, op.width))
        if self.shrink_constant(op, demanded & ~zeros if is_and else demanded):
            return True
        if self.narrow(op, demanded):
            return True
        if demanded != low(op.width):
            new_left = bypass(graph, left, demanded, depth + 1)
            new_right = bypass(graph, right, demanded, depth + 1)
            if new_left is not None or new_right is not None:
                return self.found(op, binary(graph, op.kind, new_left or left, new_right or right))
        self.zeros = zeros | right_zeros if is_and else zeros & right_zeros
        self.ones = ones & right_ones if is_and else ones | right_ones
        return False

    def shrink_constant(self, op: Op, demanded: int) -> bool:
        """Predicts ShrinkDemandedConstant."""
        right = op.operand(1)
        if right.kind != CONSTANT or right.number & ~demanded == 0:
            return False
        kept = right.number & demanded
        return self.found(op, with_constant(self.graph, op.kind, op.operand(0), kept))

    def narrow(self, op: Op, demanded: int) -> bool:
        """Predicts ShrinkDemandedOp. The only free extension is from 32 to 64 bits."""
        if not (self.target.alu32 and self.target.free_casts):
            return False
        if op.uses != 1 or op.width != 64 or not fits(demanded, 32):
            return False
        right = truncate(self.graph, op.operand(1), 32)
        left = truncate(self.graph, op.operand(0), 32)
        narrow = binary(self.graph, op.kind, left, right)
        return self.found(op, cast(self.graph, ANY_EXTEND, narrow, 64))

    def shift(self, op: Op, demanded: int, depth: int) -> bool:
        graph = self.graph
        kind, width, value, count = op.kind, op.width, op.operand(0), op.operand(1).number
        is_left = kind == SHL
        vacated = low(count) if is_left else ~low(width - count)
        if value.kind == (SRL if is_left else SHL) and demanded & vacated == 0:
            net = count - value.operand(1).number
            single = shift(graph, kind if net >= 0 else value.kind, value.operand(0), abs(net))
            return self.found(op, single)
        if is_left and value.kind == ANY_EXTEND:
            inner = value.operand(0)
            is_legal = inner.width >= self.target.narrowest
            if is_legal and count < inner.width and fits(demanded, inner.width):
                return self.found(op, cast(graph, ANY_EXTEND, shift(graph, SHL, inner, count), 64))
        needed = shift_right(demanded, count) if is_left else shift_left(demanded, count, width)
        if self.visit(value, needed, depth + 1):
            return True
        self.zeros, self.ones = known_through(op, self.zeros, self.ones)
        if is_left or self.target.has(behaviours.RIGHT_SHIFT_BYPASSES):
            shorter = bypass(graph, value, needed, depth + 1)
            if shorter is not None:
                return self.found(op, binary(graph, kind, shorter, op.operand(1)))
        return shifts_only_sign_bits(graph, op, demanded, depth) and self.found(op, value)

    def cast(self, op: Op, demanded: int, depth: int) -> bool:
        graph = self.graph
        kind, value = op.kind, op.operand(0)
        if kind == ZERO_EXTEND and fits(demanded, value.width):
            return self.found(op, cast(graph, ANY_EXTEND, value, op.width))
        needed = demanded & low(value.width)
        if self.visit(value, needed, depth + 1):
            return True
        self.zeros, self.ones = known_through(op, self.zeros, self.ones)
        shorter = bypass(graph, value, needed, depth + 1)
        return shorter is not None and self.found(op, cast(graph, kind, shorter, op.width))
