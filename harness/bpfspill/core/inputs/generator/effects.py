"""Draws the statements that write memory or call something."""

from collections.abc import Sequence

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.expressions import Expressions
from bpfspill.core.inputs.generator.externals import EXTERNS, FASTCALLS, HELPERS
from bpfspill.core.inputs.generator.integers import U32, Int
from bpfspill.core.inputs.generator.operators import UPDATES
from bpfspill.core.inputs.generator.options import Feature
from bpfspill.core.inputs.generator.tree import Body, Expression, Object, Place, Storage, Variable

_UPDATES = (*UPDATES, "exchange_n")
_ORDERINGS = ("", "ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST")
_MOST_FILLED = 1024


class Effects:
    """Each method gives no statement if nothing in scope suits it."""

    def __init__(self, values: Expressions, callees: Sequence[tree.Function]) -> None:
        self.values, self.objects, self.rng = values, values.objects, values.rng
        self.callees = callees

    def new_variable(self, kind: Int) -> Variable:
        variable = Variable(kind, self.objects.name("v"))
        self.values.variables.append(variable)
        return variable

    def _writable(self) -> list[Object]:
        return [item for item in self.values.memory if item.writable]

    def _fillable(self) -> Object:
        return self.rng.choice([i for i in self._writable() if i.layout.size <= _MOST_FILLED])

    def store(self) -> Body:
        return self.store_to(self.rng.choice(self._writable()))

    def store_to(self, item: Object) -> Body:
        place = self.values.place(item, True)
        return (tree.Assign(place, self.values.operand(place.type, 2)),)

    def copy(self) -> Body:
        pairs = [
            tree.Copy(target, source)
            for target in self._writable()
            for source in self.values.memory
            if source is not target and source.layout is target.layout and source.layout.tag
        ]
        return (self.rng.choice(pairs),) if pairs else ()

    def call_helper(self) -> Body:
        return self._call_external(self.rng.choice(HELPERS), self._fillable())

    def call_extern(self) -> Body:
        return self._call_external(self.rng.choice(EXTERNS), self._fillable())

    def call_fast(self) -> Body:
        return self._call_external(self.rng.choice(FASTCALLS), self._fillable())

    def fill(self, item: Object) -> Body:
        """Hands the object's address to a call, which keeps it in memory."""
        callees = [
            callee
            for feature, group in ((Feature.HELPERS, HELPERS), (Feature.EXTERNS, EXTERNS))
            for callee in group
            if feature in self.objects.features and None in callee.parameters
        ]
        return self._call_external(self.rng.choice(callees), item) if callees else ()

    def _call_external(self, callee: tree.External, item: Object) -> Body:
        arguments: list[Expression | Object] = []
        for kind in callee.parameters:
            if kind is None:
                arguments.append(item)
            elif arguments and arguments[-1] is item:
                arguments.append(tree.Constant(U32, item.layout.size))
            else:
                arguments.append(self.values.operand(kind, 1))
        is_used = self.rng.randrange(4) > 0
        result = self.new_variable(callee.result) if callee.result and is_used else None
        return (tree.Call(result, callee, tuple(arguments)),)

    def call_static(self) -> Body:
        callee = self.rng.choice(self.callees)
        pointers = [item for item in self.values.memory if item.storage is Storage.POINTER]
        arguments = tuple(
            self.rng.choice(pointers)
            if isinstance(parameter, Object)
            else self.values.value(parameter.type, 1)
            for parameter in callee.parameters
        )
        return (tree.Call(self.new_variable(callee.result), callee, arguments),)

    def atomic_add(self) -> Body:
        return self._atomic("fetch_add", "", 1, fetches=False)

    def atomic_update(self) -> Body:
        is_relaxed = self.objects.sometimes(Feature.RELAXED_ATOMICS, 4)
        ordering = "RELAXED" if is_relaxed else self.rng.choice(_ORDERINGS)
        least_bits = 32 if Feature.ATOMICS in self.objects.features else 64
        if self.rng.randrange(6) == 5:
            return self._atomic("compare_exchange_n", ordering, 2, True, least_bits)
        fetches = self.rng.randrange(4) > 0
        return self._atomic(self.rng.choice(_UPDATES), ordering, 1, fetches, least_bits)

    def atomic_access(self) -> Body:
        """The backend refuses a sequentially consistent load or store."""
        if self.rng.randrange(2):
            return self._atomic("load_n", self.rng.choice(("RELAXED", "ACQUIRE")), 0, True, 8)
        return self._atomic("store_n", self.rng.choice(("RELAXED", "RELEASE")), 1, False, 8)

    def _atomic(
        self, operation: str, ordering: str, operands: int, fetches: bool, least_bits: int = 32
    ) -> Body:
        fields = [
            (item, field)
            for item in self._writable()
            for field in item.layout.fields
            if field.type.bits >= least_bits and not field.bits and not item.layout.packed
        ]
        if not fields:
            return ()
        item, field = self.rng.choice(fields)
        place = Place(field.type, item, field, self.values.element(field))
        values = [self.values.operand(field.type, 1) for _ in range(operands)]
        if operands == 2 and self.rng.randrange(2):  # An exchange that succeeds.
            values[0] = place
        if operation == "fetch_add" and not fetches:
            # The optimiser turns an add of 0 into an atomic or, which not every CPU has.
            values[0] = tree.Binary(field.type, "|", values[0], tree.Constant(field.type, 1))
        result = self.new_variable(field.type) if fetches else None
        return (tree.Atomic(result, operation, ordering, place, tuple(values)),)
