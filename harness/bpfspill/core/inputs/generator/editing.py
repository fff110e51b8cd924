"""Replaces parts of a program, and repairs what depended on them, so that it is still defined."""

from collections.abc import Mapping
from typing import Any

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.tree import Body, Expression, Object, Place, Program, Variable

# By the id of a node, what takes its place: an expression of its type, or any statements. A node
# that occurs twice, as the operands of a minimum do, changes in both places.
Edits = Mapping[int, Any]


def edited(program: Program, edits: Edits) -> Program:
    """A value that is no longer declared reads as 1. Globals and callees that are unused go."""
    editor = _Editor(edits, {item.name for item in program.globals})
    callees = [editor.function(callee) for callee in program.callees]
    entry = editor.function(program.entry)
    used = names_in(entry)
    for callee in reversed(callees):
        used |= names_in(callee) if callee.name in used else set()
    return Program(
        entry,
        tuple(callee for callee in callees if callee.name in used),
        tuple(item for item in program.globals if item.name in used),
        program.record,
    )


def names_in(function: tree.Function) -> set[str]:
    """The variables, objects and callees that its body names."""
    return {
        node.callee.name if isinstance(node, tree.Call) else node.name
        for node in tree.nodes(function.body)
        if isinstance(node, Variable | Object | tree.Call)
    }


class _Editor:
    """Edits only remove code or move it outwards, so a name that was declared is still in scope."""

    def __init__(self, edits: Edits, declared: set[str]) -> None:
        self.edits, self.declared = edits, declared
        self.functions: dict[str, tree.Function] = {}

    def function(self, function: tree.Function) -> tree.Function:
        self.declared.update(parameter.name for parameter in function.parameters)
        body = self.body(function.body, ())
        if not body or not isinstance(body[-1], tree.Return):
            body += (tree.Return(tree.Constant(function.result, 0)),)
        self.functions[function.name] = function._replace(body=body)
        return self.functions[function.name]

    def body(self, body: Body, targets: tuple[str, ...]) -> Body:
        """`targets` are where a jump may go from here."""
        result: list[tree.Statement] = []
        for node in body:
            if id(node) in self.edits:
                result += self.body(self.edits[id(node)], targets)
            elif repaired := self.statement(node, targets):
                result.append(repaired)
        return tuple(result)

    def value(self, node: Expression) -> Expression:
        if id(node) in self.edits:
            return self.value(self.edits[id(node)])
        match node:
            case Variable() | Place() if not self.has(node):
                return tree.Constant(node.type, 1)
            case Place():
                return self.place(node)
            case tree.Cast(kind, operand):
                return tree.cast(kind, self.value(operand))
            case tree.Unary():
                return node._replace(operand=self.value(node.operand))
            case tree.Binary() | tree.Condition():
                return node._replace(left=self.value(node.left), right=self.value(node.right))
            case tree.Select(kind, condition, then, otherwise):
                return tree.Select(kind, *map(self.value, (condition, then, otherwise)))
        return node

    def place(self, node: Place) -> Place:
        return node._replace(element=node.element and self.value(node.element))

    def has(self, *nodes: Variable | Object | Place) -> bool:
        return all((n.object if isinstance(n, Place) else n).name in self.declared for n in nodes)

    def declare(self, named: Variable | Object | None) -> None:
        if named:
            self.declared.add(named.name)

    def statement(self, node: tree.Statement, targets: tuple[str, ...]) -> tree.Statement | None:
        match node:
            case tree.Assign(Variable() as target, value, declares) if declares or self.has(target):
                self.declare(target)
                return node._replace(value=self.value(value))
            case tree.Assign(Place() as place, value) if self.has(place):
                return tree.Assign(self.place(place), self.value(value))
            case tree.Define(item):
                self.declare(item)
                return node
            case tree.Point(pointer, condition, then, otherwise) if self.has(then, otherwise):
                self.declare(pointer)
                return node._replace(condition=self.value(condition))
            case tree.Copy(to, source) if self.has(to, source):
                return node
            case tree.Call():
                return self.call(node)
            case tree.Lookup(pointer, call, body) if lookup := self.call(call):
                self.declare(pointer)
                return tree.Lookup(pointer, lookup, self.body(body, targets))
            case tree.Atomic() if self.has(node.place):
                self.declare(node.result)
                operands = tuple(map(self.value, node.operands))
                return node._replace(place=self.place(node.place), operands=operands)
            case tree.Barrier(variable) if self.has(variable):
                return node
            case tree.If(condition, taken, not_taken):
                branches = self.body(taken, targets), self.body(not_taken, targets)
                return tree.If(self.value(condition), *branches)
            case tree.Loop():
                self.declare(node.counter)
                return node._replace(
                    trips=self.value(node.trips),
                    guard=node.guard and self.value(node.guard),
                    body=self.body(node.body, (*targets, "break", "continue")),
                )
            case tree.Switch(value, arms):
                inner = (*targets, "break")
                kept = (arm for arm in arms if id(arm) not in self.edits)
                arms = tuple(tree.Arm(arm.value, self.body(arm.body, inner)) for arm in kept)
                return tree.Switch(self.value(value), arms)
            case tree.Block(label, body):
                return tree.Block(label, self.body(body, (*targets, label)))
            case tree.Jump(name) if name in targets:
                return node
            case tree.Return(value):
                return tree.Return(self.value(value))
        return None

    def call(self, node: tree.Call) -> tree.Call | None:
        if not self.has(*(each for each in node.arguments if isinstance(each, Object))):
            return None
        self.declare(node.result)
        arguments = tuple(a if isinstance(a, Object) else self.value(a) for a in node.arguments)
        return tree.Call(node.result, self.functions.get(node.callee.name, node.callee), arguments)
