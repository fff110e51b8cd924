"""Runs a program's tree, which gives the right outcome with no compiler involved."""

from collections.abc import Sequence
from typing import Literal

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.inputs import Inputs, Outcome
from bpfspill.core.inputs.generator.objects import value_type
from bpfspill.core.inputs.generator.operators import COMPARISONS, OVERFLOWS, UPDATES, binary, unary
from bpfspill.core.inputs.generator.tree import Body, Expression, Field, Object, Place, Storage

_RETURN = "return"


def evaluate(program: tree.Program, inputs: Inputs, big_endian: bool) -> Outcome:
    return Evaluator(program, big_endian).run(inputs)


class Evaluator:
    """No name occurs twice in a program and nothing recurses, so there are no frames."""

    def __init__(self, program: tree.Program, big_endian: bool) -> None:
        self.program = program
        self.order: Literal["big", "little"] = "big" if big_endian else "little"
        self.variables: dict[str, int] = {}
        # A pointer shares the bytes of what it points to.
        self.memory: dict[str, bytearray] = {}
        # The bytes that each object starts with.
        self.initial: dict[str, bytearray] = {}
        self.visible = [item.name for item in program.globals if item.storage is not Storage.STATIC]
        self.inputs = Inputs((), b"", ())
        self.map_value = bytearray()
        self.calls: list[tuple[str, tuple[int | bytes, ...]]] = []
        self.returned = 0

    def run(self, inputs: Inputs) -> Outcome:
        self.inputs, self.map_value, self.calls = inputs, bytearray(inputs.map_value), []
        for item in self.program.globals:
            self._define(item)
        arguments = [
            each if isinstance(each, int) else bytearray(each) for each in inputs.arguments
        ]
        result = self._enter(self.program.entry, arguments)
        buffers = [bytes(each) for each in arguments if isinstance(each, bytearray)]
        changed = {
            name: bytes(self.memory[name])
            for name in self.visible
            if self.memory[name] != self.initial[name]
        }
        return Outcome(result, (*buffers, bytes(self.map_value)), changed, tuple(self.calls))

    def _define(self, item: Object) -> None:
        if item.name not in self.initial:
            data = self.initial[item.name] = bytearray(item.layout.size)
            for field, values in zip(item.layout.fields, item.initial, strict=False):
                for index, value in enumerate(values):
                    self._write(data, field, field.offset + index * field.type.size, value)
        self.memory[item.name] = self.initial[item.name].copy()

    def _enter(self, function: tree.Function, arguments: Sequence[int | bytearray]) -> int:
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            if isinstance(argument, int):
                self.variables[parameter.name] = argument
            else:
                self.memory[parameter.name] = argument
        self._body(function.body)
        return self.returned

    def _value(self, node: Expression) -> int:
        if isinstance(node, tree.Variable):
            return self.variables[node.name]
        if isinstance(node, tree.Cast):
            return node.type.wrap(self._value(node.operand))
        if isinstance(node, tree.Binary):
            left, right = self._value(node.left), self._value(node.right)
            return node.type.wrap(binary(node.type, node.operator, left, right))
        if isinstance(node, tree.Constant):
            return node.value
        if isinstance(node, tree.Condition):
            left, right = self._value(node.left), self._value(node.right)
            if node.operator in COMPARISONS:
                return int(COMPARISONS[node.operator](left, right))
            if node.operator in OVERFLOWS:
                exact = binary(node.left.type, OVERFLOWS[node.operator], left, right)
                return int(exact != node.left.type.wrap(exact))
            return int(bool((left and right) if node.operator == "&&" else (left or right)))
        if isinstance(node, Place):
            return self._load(node)
        if isinstance(node, tree.Unary):
            return node.type.wrap(unary(node.type, node.operator, self._value(node.operand)))
        return self._value(node.then if self._value(node.condition) else node.otherwise)

    def _offset(self, place: Place) -> int:
        index = 0 if place.element is None else self._value(place.element) % place.field.length
        return place.field.offset + index * place.type.size

    def _shift(self, field: Field) -> int:
        """Bitfields fill their unit from the end that comes first in memory."""
        before = field.bits_before
        return field.type.bits - before - field.bits if self.order == "big" else before

    def _load(self, place: Place) -> int:
        field, start = place.field, self._offset(place)
        data = self.memory[place.object.name]
        unit = int.from_bytes(data[start : start + field.type.size], self.order)
        return value_type(field).wrap(unit >> self._shift(field) if field.bits else unit)

    def _store(self, place: Place, value: int) -> None:
        self._write(self.memory[place.object.name], place.field, self._offset(place), value)

    def _write(self, data: bytearray, field: Field, start: int, value: int) -> None:
        size = field.type.size
        if field.bits:
            shift = self._shift(field)
            mask = (1 << field.bits) - 1 << shift
            unit = int.from_bytes(data[start : start + size], self.order)
            value = unit & ~mask | value << shift & mask
        data[start : start + size] = (value & field.type.mask).to_bytes(size, self.order)

    def _assign(self, variable: tree.Variable | None, value: int) -> None:
        if variable is not None:
            self.variables[variable.name] = variable.type.wrap(value)

    def _body(self, body: Body) -> str:
        """Gives the target of the jump that left it, or "" if it ran to its end."""
        for statement in body:
            if jump := self._statement(statement):
                return jump
        return ""

    def _statement(self, node: tree.Statement) -> str:
        if isinstance(node, tree.Assign):
            if isinstance(node.target, Place):
                self._store(node.target, self._value(node.value))
            else:
                self._assign(node.target, self._value(node.value))
        elif isinstance(node, tree.Call):
            self._assign(node.result, self._call(node))
        elif isinstance(node, tree.If):
            return self._body(node.then if self._value(node.condition) else node.otherwise)
        elif isinstance(node, tree.Loop):
            return self._loop(node)
        elif isinstance(node, tree.Switch):
            return self._switch(node)
        elif isinstance(node, tree.Block):
            jump = self._body(node.body)
            return "" if jump == node.label else jump
        elif isinstance(node, tree.Jump):
            return node.target
        elif isinstance(node, tree.Return):
            self.returned = self._value(node.value)
            return _RETURN
        elif isinstance(node, tree.Lookup):
            self._call(node.call)
            self.memory[node.pointer.name] = self.map_value
            return self._body(node.body) if self.inputs.finds(len(self.calls) - 1) else ""
        elif isinstance(node, tree.Define):
            self._define(node.object)
        elif isinstance(node, tree.Point):
            chosen = node.then if self._value(node.condition) else node.otherwise
            self.memory[node.pointer.name] = self.memory[chosen.name]
        elif isinstance(node, tree.Copy):
            self.memory[node.target.name][:] = self.memory[node.source.name]
        elif isinstance(node, tree.Atomic):
            self._atomic(node)
        return ""

    def _loop(self, node: tree.Loop) -> str:
        trips = self._value(node.trips) % tree.TRIP_LIMIT
        for count in range(trips, 0, -1) if node.downwards else range(trips):
            self.variables[node.counter.name] = count
            if node.guard is not None and not self._value(node.guard):
                break
            jump = self._body(node.body)
            if jump not in ("", "continue"):
                return "" if jump == "break" else jump
        return ""

    def _switch(self, node: tree.Switch) -> str:
        labels = [arm.value for arm in node.arms]
        value = self._value(node.value)
        label = value if value in labels else None
        for arm in node.arms[labels.index(label) :] if label in labels else ():
            if jump := self._body(arm.body):
                return "" if jump == "break" else jump
        return ""

    def _call(self, node: tree.Call) -> int:
        callee, number = node.callee, len(self.calls)
        arguments = [
            self.memory[argument.name] if isinstance(argument, Object) else self._value(argument)
            for argument in node.arguments
        ]
        if isinstance(callee, tree.Function):
            return self._enter(callee, arguments)
        recorded: list[int | bytes] = []
        for kind, argument in zip(callee.parameters, arguments, strict=True):
            if isinstance(argument, bytearray):
                recorded.append(bytes(argument))
                argument[:] = self.inputs.filling(number, len(argument))
            elif kind is not None:
                recorded.append(argument & kind.mask)
        self.calls.append((callee.name, tuple(recorded)))
        return self.inputs.answer(number)

    def _atomic(self, node: tree.Atomic) -> None:
        old, operands = self._load(node.place), [self._value(each) for each in node.operands]
        if node.operation in UPDATES:
            self._store(
                node.place, binary(node.place.type, UPDATES[node.operation], old, *operands)
            )
        elif operands and (node.operation != "compare_exchange_n" or operands[0] == old):
            self._store(node.place, operands[-1])
        self._assign(node.result, old)
