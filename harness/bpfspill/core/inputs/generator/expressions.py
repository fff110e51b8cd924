"""Draws expressions over what is in scope.

Most shapes are aimed at a part of the backend: its removal of extensions and truncations, its
custom select and compare, its folding of loads from constants, and the IR passes that undo the
optimiser's rewriting of comparisons, bit tests, minimums and maximums.
"""

from collections.abc import Callable

from bpfspill.core.inputs.generator import idioms
from bpfspill.core.inputs.generator.integers import S32, SIGNED, U32, UNSIGNED, Int
from bpfspill.core.inputs.generator.objects import Objects
from bpfspill.core.inputs.generator.operators import ORDERINGS
from bpfspill.core.inputs.generator.options import Feature
from bpfspill.core.inputs.generator.tree import (
    Binary,
    Condition,
    Constant,
    Expression,
    Field,
    Object,
    Place,
    Select,
    Storage,
    Unary,
    Variable,
    cast,
)


class Expressions:
    def __init__(self, objects: Objects) -> None:
        self.objects, self.rng = objects, objects.rng
        # What is in scope. There is always a variable and a pointer.
        self.variables: list[Variable] = []
        self.memory: list[Object] = []
        shapes: tuple[tuple[Feature | None, int, Callable[[Int, int], Expression]], ...] = (
            (None, 10, self._arithmetic),
            (None, 3, self._conversion),
            (None, 1, self._negation),
            (None, 1, lambda kind, depth: cast(kind, self.condition(depth))),
            (Feature.SELECTS, 2, self._select),
            (Feature.MIN_MAX, 1, self._min_or_max),
            (Feature.SHIFTS, 4, self._shift),
            (Feature.DIVISION, 1, self._division),
            (Feature.SIGNED_DIVISION, 1, self._signed_division),
            (Feature.BYTE_SWAPS, 1, self._byte_swap),
            (Feature.BIT_COUNTS, 1, self._bit_count),
            (Feature.EXTENSIONS, 3, lambda kind, depth: cast(kind, idioms.extension(self))),
            (Feature.IDIOMS, 4, lambda kind, depth: cast(kind, idioms.idiom(self, depth))),
        )
        self._shapes = [
            shape
            for feature, weight, shape in shapes
            if feature is None or feature in objects.features
            for _ in range(weight)
        ]

    def value(self, kind: Int, depth: int = 2) -> Expression:
        if depth <= 0 or self.rng.randrange(4) == 0:
            return cast(kind, self.leaf())
        return self.rng.choice(self._shapes)(kind, depth - 1)

    def leaf(self) -> Expression:
        if self.rng.randrange(5) < 4:
            return self.variable()
        # C doesn't order two volatile reads in one expression.
        plain = [item for item in self.memory if item.storage is not Storage.VOLATILE_CONSTANT]
        return self.place(self.rng.choice(plain))

    def variable(self) -> Variable:
        return self.rng.choice(self.variables[-4:] if self.rng.randrange(3) else self.variables)

    def constant(self, kind: Int) -> Constant:
        return Constant(kind, self.objects.integer(kind))

    def operand(self, kind: Int, depth: int) -> Expression:
        return self.value(kind, depth) if self.rng.randrange(5) > 1 else self.constant(kind)

    def place(self, item: Object, may_be_volatile: bool = False) -> Place:
        layout = item.layout
        field = self.rng.choice(layout.fields)
        if item.storage is not Storage.VOLATILE_CONSTANT and self.objects.sometimes(
            Feature.PUNNING, 3
        ):
            kind = self.objects.type()
            if kind.size <= layout.align:
                field = Field("", kind, 0, 1 << (layout.size // kind.size).bit_length() - 1)
        addressable = not field.bits and not layout.packed
        volatile = may_be_volatile and addressable and self.objects.sometimes(Feature.VOLATILE, 4)
        return Place(field.type, item, field, self.element(field), volatile)

    def element(self, field: Field) -> Expression | None:
        if not field.length:
            return None
        if self.rng.randrange(2):
            return cast(U32, self.variable())
        return Constant(U32, self.rng.randrange(field.length))

    def condition(self, depth: int = 1) -> Expression:
        if depth > 0 and self.rng.randrange(5) == 4:
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return Condition(S32, self.rng.choice(("&&", "||")), left, right)
        if self.objects.sometimes(Feature.MIN_MAX, 6):
            return self._bounded()
        if self.objects.sometimes(Feature.RANGE_CHECKS, 4):
            return idioms.range_check(self, self.leaf())
        if self.objects.sometimes(Feature.IDIOMS, 8):
            return idioms.overflow_check(self)
        left = self.leaf() if self.rng.randrange(2) else self.value(self.objects.type(True), depth)
        kind = left.type
        if self.objects.sometimes(Feature.BIT_TESTS, 4):
            bit = Constant(kind, kind.wrap(1 << self.rng.randrange(kind.bits)))
            masked = Binary(
                kind, "&", left, bit if self.rng.randrange(2) else self.operand(kind, 0)
            )
            return Condition(S32, self.rng.choice(("!=", "==")), masked, Constant(kind, 0))
        operator = self.rng.choice((*ORDERINGS, "==", "!="))
        return Condition(S32, operator, left, self.operand(kind, depth - 1))

    def _bounded(self) -> Expression:
        """A comparison with two bounds, which in a loop often don't change."""
        kind, operator = self.objects.type(), self.rng.choice(ORDERINGS)
        value = cast(kind, self.variable())
        bounds = self.objects.type() if self.rng.randrange(2) else kind
        first, second = (cast(bounds, self.rng.choice(self.variables)) for _ in range(2))
        if self.rng.randrange(2):
            return Condition(S32, operator, value, cast(kind, self._extreme(first, second)))
        left, right = (Condition(S32, operator, value, cast(kind, end)) for end in (first, second))
        return Condition(S32, self.rng.choice(("&&", "||")), left, right)

    def extreme(self, kind: Int) -> Expression:
        return self._extreme(self.value(kind, 0), self.operand(kind, 0))

    def _extreme(self, left: Expression, right: Expression) -> Expression:
        return Select(left.type, Condition(S32, self.rng.choice("<>"), left, right), left, right)

    def _min_or_max(self, kind: Int, depth: int) -> Expression:
        inner = self.objects.type()
        return cast(kind, self._extreme(self.value(inner, 0), self.operand(inner, depth - 1)))

    def _arithmetic(self, kind: Int, depth: int) -> Expression:
        # A 128-bit product is a library call.
        operator = self.rng.choice("++-^^&|" + "*" * (kind.bits < 128))
        return Binary(kind, operator, self.value(kind, depth), self.operand(kind, depth))

    def _conversion(self, kind: Int, depth: int) -> Expression:
        return cast(kind, self.value(self.objects.type(True), depth + self.rng.randrange(2)))

    def _negation(self, kind: Int, depth: int) -> Expression:
        return Unary(kind, self.rng.choice("-~"), self.value(kind, depth))

    def _select(self, kind: Int, depth: int) -> Expression:
        condition = self.condition(depth)
        return Select(kind, condition, self.operand(kind, depth), self.operand(kind, depth))

    def _shift(self, kind: Int, depth: int) -> Expression:
        value, operator = self.value(kind, depth), self.rng.choice(("<<", ">>"))
        shape = self.rng.randrange(6)
        if shape == 5 and kind.bits < 128:
            return Binary(kind, operator, value, self.value(kind, 0))
        # Shifts by half the width are how BPF extends, and what its peepholes look for.
        count = kind.bits // 2 if self.rng.randrange(3) == 2 else self.rng.randrange(1, kind.bits)
        shifted = Binary(kind, operator, value, Constant(kind, count))
        if shape == 4:
            opposite = "<<" if operator == ">>" else ">>"
            rest = Binary(kind, opposite, value, Constant(kind, kind.bits - count))
            return Binary(kind, "|", shifted, rest)
        return shifted

    def _divide(self, kind: Int, inner: Int, depth: int) -> Expression:
        left, right = self.value(inner, depth), self.operand(inner, 0)
        return cast(kind, Binary(inner, self.rng.choice("/%"), left, right))

    def _division(self, kind: Int, depth: int) -> Expression:
        return self._divide(kind, UNSIGNED[min(kind.bits, 64)], depth)

    def _signed_division(self, kind: Int, depth: int) -> Expression:
        return self._divide(kind, SIGNED[min(kind.bits, 64)], depth)

    def _byte_swap(self, kind: Int, depth: int) -> Expression:
        inner = UNSIGNED[self.rng.choice((16, 32, 64))]
        return cast(kind, Unary(inner, "bswap", self.value(inner, depth)))

    def _bit_count(self, kind: Int, depth: int) -> Expression:
        inner = UNSIGNED[self.rng.choice((32, 64))]
        operator = self.rng.choice(("popcount", "clz", "ctz"))
        return cast(kind, Unary(inner, operator, self.value(inner, depth)))
