"""Draws the body of one function."""

from collections.abc import Callable, Sequence

from bpfspill.core.inputs.generator import idioms, tree
from bpfspill.core.inputs.generator.effects import Effects
from bpfspill.core.inputs.generator.expressions import Expressions
from bpfspill.core.inputs.generator.externals import LOOKUP
from bpfspill.core.inputs.generator.integers import S32, U32, U64, Int
from bpfspill.core.inputs.generator.operators import ORDERINGS
from bpfspill.core.inputs.generator.options import Feature
from bpfspill.core.inputs.generator.tree import Body, Expression, Object, Storage, Variable, cast

_MAX_NESTING = 4
_MAX_LOOP_NESTING = 3
# It leaves room for spills in a 512-byte frame.
_LOCAL_BYTES = 128


class Statements:
    def __init__(
        self, values: Expressions, result: Int, callees: Sequence[tree.Function], size: int
    ) -> None:
        self.values, self.objects, self.rng = values, values.objects, values.rng
        self.effects = effects = Effects(values, callees)
        self.result, self.statements_left = result, size
        self.nesting = self.local_bytes = 0
        self.counters: list[Variable] = []
        # Where a jump may go from here.
        self.targets: list[str] = []
        simple: list[tuple[Feature | None, int, Callable[[], Body]]] = [
            (None, 6, self._declare),
            (None, 8, self._update),
            (None, 5, effects.store),
            (Feature.HELPERS, 3, effects.call_helper),
            (Feature.EXTERNS, 2, effects.call_extern),
            (None, 2 * bool(callees), effects.call_static),
            (Feature.FASTCALLS, 1, effects.call_fast),
            (Feature.LOCALS, 2, self._define),
            (Feature.SELECTS, 1, self._point),
            (Feature.BARRIERS, 1, self._barrier),
            (Feature.COPIES, 2, effects.copy),
            (Feature.ATOMIC_ADD, 1, effects.atomic_add),
            (Feature.ATOMICS, 2, effects.atomic_update),
            (Feature.WIDE_ATOMICS, 1, effects.atomic_update),
            (Feature.SUBREGISTER_BARRIERS, 1, self._subregister_barrier),
            (Feature.EXTENSIONS, 3, self._merge),
            (Feature.FOLDED_LOADS, 3, self._widened_constant),
            (Feature.ATOMIC_LOADS_AND_STORES, 2, effects.atomic_access),
            (Feature.BRANCHES, 2, self._leave),
        ]
        nested: list[tuple[Feature | None, int, Callable[[], Body]]] = [
            (Feature.BRANCHES, 6, self._if),
            (Feature.LOOPS, 3, self._loop),
            (Feature.SWITCHES, 1, self._switch),
            (Feature.EXITS, 1, self._block),
            (Feature.HELPERS, 1, self._lookup),
            (Feature.LOOP_BOUNDS, 2, self._bounded_loop),
            (Feature.RANGE_CHECKS, 2, self._checked_index),
        ]
        self._simple, self._any = (
            [
                shape
                for feature, weight, shape in shapes
                if feature is None or feature in self.objects.features
                for _ in range(weight)
            ]
            for shapes in (simple, simple + nested)
        )

    def function_body(self, pressure: int) -> Body:
        """The result depends on the first `pressure` variables, so they live to the end."""
        body: list[tree.Statement] = []
        first = len(self.values.variables)
        for _ in range(pressure):
            body += self._declare()
        while self.statements_left > 0:
            body += self._statement()
        variables = self.values.variables
        kept = variables[first : first + pressure] + variables[first + pressure :][-2:]
        return (*body, tree.Return(self._mix(self.result, kept or variables)))

    def _statement(self) -> Body:
        self.statements_left -= 1
        may_nest = self.nesting < _MAX_NESTING and self.statements_left > 0
        return self.rng.choice(self._any if may_nest else self._simple)()

    def _scope(self, most: int, *targets: str) -> Body:
        """Up to `most` statements, within which jumps may also go to `targets`."""
        values = self.values
        variables, memory, outer = len(values.variables), len(values.memory), self.targets
        self.targets = [*outer, *targets]
        self.nesting += 1
        body = list(self._statement())
        for _ in range(self.rng.randrange(most)):
            if targets and self.rng.randrange(4) == 3:
                body += self._leave_by(tree.Jump(self.rng.choice(targets)))
            body += self._statement() if self.statements_left > 0 else ()
        inner = values.variables[variables:]
        del values.variables[variables:], values.memory[memory:]
        self.targets = outer
        self.nesting -= 1
        if inner:  # Otherwise the optimiser would remove most of the scope.
            target = self._assignable()
            body.append(tree.Assign(target, self._mix(target.type, [target, *inner[-3:]])))
        return tuple(body)

    def _mix(self, kind: Int, variables: Sequence[Variable]) -> Expression:
        """A value that depends on each of them. Operators alternate, to stop reassociation."""
        mixed = cast(kind, variables[0])
        for index, variable in enumerate(variables[1:]):
            value: Expression = variable
            if variable.type.bits > 64:
                high = tree.Binary(value.type, ">>", value, tree.Constant(value.type, 64))
                value = tree.Binary(value.type, "^", value, high)
            mixed = tree.Binary(kind, "+^"[index % 2], mixed, cast(kind, value))
        return mixed

    def _assignable(self) -> Variable:
        return self.rng.choice([v for v in self.values.variables if v not in self.counters])

    def _declare(self) -> Body:
        values = self.values
        kind = self.objects.type(True)
        if self.rng.randrange(2):
            value: Expression = values.place(self.rng.choice(values.memory), True)
            kind = value.type if self.rng.randrange(3) else kind
        else:
            value = values.value(kind)
        return (tree.Assign(self.effects.new_variable(kind), value, declares=True),)

    def _update(self) -> Body:
        target = self._assignable()
        value = self.values.value(target.type)
        if self.rng.randrange(3):
            value = tree.Binary(target.type, self.rng.choice("+-^|"), target, value)
        return (tree.Assign(target, value),)

    def _barrier(self) -> Body:
        variable = self._assignable()
        return (tree.Barrier(variable),) if variable.type.bits in (32, 64) else ()

    def _subregister_barrier(self) -> Body:
        kind = self.objects.type_of(32)
        value = self.values.value(kind, 1)
        variable = self.effects.new_variable(kind)
        return tree.Assign(variable, value, declares=True), tree.Barrier(variable, "w")

    def _widened_constant(self) -> Body:
        constants = [item for item in self.values.memory if not item.writable]
        if not constants:
            return ()
        load = self.values.place(constants[-1])
        return (tree.Assign(self.effects.new_variable(self.objects.type_of(64)), load, True),)

    def _merge(self) -> Body:
        """Narrow values of different origins meet in a phi, and the result is extended."""
        values = self.values
        kind = self.objects.type_of(min(self.rng.choice(self.objects.widths), 32))
        first, conditions = idioms.narrow(values, kind), [values.condition(0) for _ in range(2)]
        others = [idioms.narrow(values, kind) for _ in conditions[self.rng.randrange(2) :]]
        # A store keeps the optimiser from making a select of the branch.
        stores = [self.effects.store() * self.rng.randrange(2) for _ in others]
        variable = self.effects.new_variable(kind)
        branches = (
            tree.If(condition, (*store, tree.Assign(variable, other)))
            for condition, other, store in zip(conditions, others, stores, strict=False)
        )
        wide = self.effects.new_variable(self.objects.type_of(64))
        extension = tree.Assign(wide, cast(wide.type, variable), declares=True)
        return tree.Assign(variable, first, declares=True), *branches, extension

    def _bounded_loop(self) -> Body:
        """A minimum or a maximum is taken before a loop, and compared with inside it."""
        values, total = self.values, self._assignable()
        extreme = values.extreme(self.objects.type())
        bound = self.effects.new_variable(extreme.type)
        loops = self._loop()
        for loop in loops:
            assert isinstance(loop, tree.Loop)
            kind = self.objects.type()
            moving = cast(kind, self.rng.choice((loop.counter, total)))
            sides = self.rng.sample((moving, cast(kind, bound)), 2)
            test = tree.Condition(S32, self.rng.choice(ORDERINGS), *sides)
            step = tree.Binary(total.type, "+", total, values.operand(total.type, 0))
            then = self.rng.choice((tree.Assign(total, step), tree.Jump("break")))
            loops = (loop._replace(body=(tree.If(test, (then,)), *loop.body)),)
        return tree.Assign(bound, extreme, declares=True), *loops

    def _checked_index(self) -> Body:
        """A loaded value is checked, and only then extended or used as an index."""
        values = self.values
        loaded = values.place(self.rng.choice(values.memory), True)
        index = self.effects.new_variable(loaded.type)
        check = tree.If(idioms.range_check(values, index), self._scope(2))
        return tree.Assign(index, loaded, declares=True), check

    def _define(self) -> Body:
        memory = self.values.memory
        if self.objects.sometimes(Feature.COPIES, 2):
            layout = self.rng.choice(memory).layout
        else:
            layout = self.objects.layout()
        if self.local_bytes + layout.size > _LOCAL_BYTES:
            return ()
        self.local_bytes += layout.size
        local = self.objects.object(self.objects.name("a"), layout, Storage.LOCAL)
        memory.append(local)
        return (tree.Define(local), *self.effects.store_to(local), *self.effects.fill(local))

    def _pointers(self) -> list[Object]:
        return [item for item in self.values.memory if item.storage is Storage.POINTER]

    def _point(self) -> Body:
        pointers = self._pointers()
        if len(pointers) < 2:
            return ()
        pointer = pointers[0]._replace(name=self.objects.name("p"))
        point = tree.Point(pointer, self.values.condition(0), *self.rng.sample(pointers, 2))
        self.values.memory.append(pointer)
        return (point,)

    def _lookup(self) -> Body:
        call = tree.Call(None, LOOKUP, (self.values.value(U64, 1),))
        pointer = self._pointers()[0]._replace(name=self.objects.name("p"))
        self.values.memory.append(pointer)
        body = (*self._scope(5), *self.effects.store_to(pointer))
        self.values.memory.pop()
        return (tree.Lookup(pointer, call, body),)

    def _leave(self) -> Body:
        if self.targets and self.rng.randrange(5) < 4:
            return self._leave_by(tree.Jump(self.rng.choice(self.targets)))
        if Feature.EXITS in self.objects.features:
            return self._leave_by(tree.Return(self.values.operand(self.result, 1)))
        return ()

    def _leave_by(self, way_out: tree.Statement) -> Body:
        if self.rng.randrange(2):
            return (tree.If(self.values.condition(), (way_out,)),)
        # Taken seldom, so that most runs reach the rest of the function.
        value = cast(U32, self.values.variable())
        low_bits = tree.Binary(U32, "&", value, tree.Constant(U32, self.rng.choice((3, 7, 15))))
        rare = tree.Condition(S32, "==", low_bits, tree.Constant(U32, self.rng.randrange(4)))
        return (tree.If(rare, (way_out,)),)

    def _if(self) -> Body:
        condition, then = self.values.condition(), self._scope(5)
        return (tree.If(condition, then, self._scope(4) if self.rng.randrange(2) else ()),)

    def _block(self) -> Body:
        label = self.objects.name("out")
        return (tree.Block(label, self._scope(8, label)),)

    def _loop(self) -> Body:
        if len(self.counters) == _MAX_LOOP_NESTING:
            return ()
        kind = self.objects.type()
        if self.rng.randrange(3):
            trips = self.values.value(kind, 1)
        else:
            trips = tree.Constant(kind, self.rng.randrange(2, tree.TRIP_LIMIT))
        counter = self.effects.new_variable(kind)
        self.counters.append(counter)
        guard = self.values.condition(0) if self.rng.randrange(4) == 3 else None
        body = self._scope(7, "break", "continue")
        self.counters.pop()
        self.values.variables.pop()
        downwards = self.rng.randrange(4) == 3
        may_unroll = not self.counters and self.rng.randrange(3) == 2
        return (tree.Loop(counter, trips, downwards, guard, may_unroll, body),)

    def _switch(self) -> Body:
        kind = self.objects.type()
        value = self.values.value(kind, 1)
        count = self.rng.choice((2, 3, 3, 4, 5, 7, 14))
        labels: list[int | None]
        if self.rng.randrange(3):  # Dense enough for a jump table.
            span = 1 << count.bit_length()
            value = tree.Binary(kind, "&", value, tree.Constant(kind, span - 1))
            labels = [*self.rng.sample(range(span), count)]
        else:
            labels = [*dict.fromkeys(self.objects.integer(kind) for _ in range(count))]
        labels += [None] * self.rng.randrange(2)
        arms = tuple(
            tree.Arm(label, self._scope(2) + (tree.Jump("break"),) * (self.rng.randrange(6) < 5))
            for label in labels
        )
        return (tree.Switch(value, arms),)
