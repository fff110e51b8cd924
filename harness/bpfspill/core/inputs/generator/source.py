"""Prints programs as one C file, which needs no header."""

import re
from collections.abc import Iterable, Iterator

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.expression_source import (
    address,
    expression,
    literal,
    modulo,
    place,
)
from bpfspill.core.inputs.generator.externals import EXTERNALS
from bpfspill.core.inputs.generator.integers import SIGNED, UNSIGNED, Int
from bpfspill.core.inputs.generator.tree import Body, Layout, Object, Program, Storage, Variable

_C_TYPES = {8: "char", 16: "short", 32: "int", 64: "long", 128: "__int128"}
_SYNC_BUILTINS = {
    "exchange_n": "lock_test_and_set",
    "compare_exchange_n": "val_compare_and_swap",
}


def c_source(programs: Iterable[Program]) -> str:
    """The programs need different names. Only what they use is declared."""
    return with_declarations("\n".join(map(program_text, programs)))


def program_text(program: Program) -> str:
    return "\n".join(_Printer().program(program))


def with_declarations(text: str) -> str:
    """The text of programs, after the types and externals that it names."""
    externals = [_external(callee) for callee in EXTERNALS if f"{callee.name}(" in text]
    text = "\n".join([*externals, text])
    return "\n".join([*_typedefs(set(re.findall(r"(?:any_)?[us]\d+", text))), text, ""])


def _typedefs(used: set[str]) -> Iterator[str]:
    for kind in (*UNSIGNED.values(), *SIGNED.values()):
        spelling = f"{'signed' if kind.signed else 'unsigned'} {_C_TYPES[kind.bits]}"
        if kind.name in used:
            yield f"typedef {spelling} {kind.name};"
        if f"any_{kind.name}" in used:
            yield f"typedef {spelling} __attribute__((may_alias)) any_{kind.name};"


def _external(callee: tree.External) -> str:
    result, *parameters = (
        kind.name if kind else "void *" for kind in (callee.result, *callee.parameters)
    )
    listed = ", ".join(parameters) or "void"
    if callee.number:
        declared = f"static {result} (*const {callee.name})({listed})"
        attribute = " __attribute__((bpf_fastcall))" * callee.is_fastcall
        return f"{declared}{attribute} = (void *){callee.number};"
    return f"{result} {callee.name}({listed});"


def _declarator(kind: Int, name: str, length: int) -> str:
    return f"{kind.name} {name}[{length}]" if length else f"{kind.name} {name}"


def _struct(layout: Layout) -> str:
    members = " ".join(
        _declarator(field.type, field.name, field.length)
        + f" : {field.bits}" * bool(field.bits)
        + ";"
        for field in layout.fields
    )
    return f"struct {'__attribute__((packed)) ' * layout.packed}{layout.tag} {{ {members} }};"


def _initialiser(item: Object) -> str:
    fields = []
    for field, values in zip(item.layout.fields, item.initial, strict=False):
        listed = ", ".join(literal(field.type, value) for value in values)
        fields.append(f"{{{listed}}}" if field.length else listed)
    if not fields:
        return "{0}"
    return f"{{{', '.join(fields)}}}" if item.layout.tag else fields[0]


def _declared(variable: Variable | None) -> str:
    return f"{variable.type.name} {variable.name} = " if variable else ""


def _call(node: tree.Call) -> str:
    arguments = (address(a) if isinstance(a, Object) else expression(a) for a in node.arguments)
    return f"{node.callee.name}({', '.join(arguments)})"


def _atomic(node: tree.Atomic) -> str:
    result, operation, ordering = node.result, node.operation, node.ordering
    target, operands = f"&{place(node.place)}", [expression(value) for value in node.operands]
    if not ordering:
        builtin = _SYNC_BUILTINS.get(operation, operation.replace("_", "_and_"))
        return f"{_declared(result)}__sync_{builtin}({', '.join([target, *operands])});"
    if result and operation == "compare_exchange_n":
        return (
            f"{_declared(result)}{operands[0]}; __atomic_{operation}({target}, &{result.name},"
            f" {operands[1]}, 0, __ATOMIC_{ordering}, __ATOMIC_RELAXED);"
        )
    listed = ", ".join([target, *operands, f"__ATOMIC_{ordering}"])
    return f"{_declared(result)}__atomic_{operation}({listed});"


def _loop_header(node: tree.Loop) -> str:
    name, trips = node.counter.name, modulo(node.trips, tree.TRIP_LIMIT)
    guard = "" if node.guard is None else f" && {expression(node.guard)}"
    if node.downwards:
        return f"for ({_declared(node.counter)}{trips}; {name} > 0{guard}; {name}--)"
    start = f"{_declared(node.counter)}0, {name}_end = {trips}"
    return f"for ({start}; {name} < {name}_end{guard}; {name}++)"


class _Printer:
    def __init__(self) -> None:
        self.structs: dict[str, Layout] = {}
        self.lines: list[str] = []
        self.indent = ""

    def program(self, program: Program) -> list[str]:
        for item in program.globals:
            self._add(self._definition(item))
        for function in (*program.callees, program.entry):
            parameters = ", ".join(
                self._pointer(p) if isinstance(p, Object) else f"{p.type.name} {p.name}"
                for p in function.parameters
            )
            declarator = f"{function.name}({parameters or 'void'})"
            header = f"{function.specifiers} {function.result.name} {declarator}"
            self._braces(header.lstrip(), function.body)
        return ["", *map(_struct, self.structs.values()), *self.lines]

    def _add(self, line: str) -> None:
        self.lines.append(self.indent + line)

    def _pointer(self, item: Object) -> str:
        self.structs[item.layout.tag] = item.layout
        return f"struct {item.layout.tag} *{item.name}"

    def _definition(self, item: Object) -> str:
        layout = item.layout
        if layout.tag:
            self.structs[layout.tag] = layout
            declarator = f"struct {layout.tag} {item.name}"
        else:
            declarator = _declarator(layout.fields[0].type, item.name, layout.fields[0].length)
        specifiers = "" if item.storage is Storage.GLOBAL else item.storage.value
        return f"{specifiers} {declarator} = {_initialiser(item)};".lstrip()

    def _braces(self, header: str, body: Body, after: str = "") -> None:
        self._add(f"{header} {{".lstrip())
        self.indent += "\t"
        for statement in body:
            self._statement(statement)
        self.indent = self.indent[:-1]
        self._add("}" + after)

    def _statement(self, node: tree.Statement) -> None:
        match node:
            case tree.Assign(Variable() as target, value, declares):
                start = _declared(target) if declares else f"{target.name} = "
                self._add(f"{start}{expression(value)};")
            case tree.Assign(tree.Place() as stored, value):
                self._add(f"{place(stored)} = {expression(value)};")
            case tree.Define(item):
                self._add(self._definition(item))
            case tree.Point(pointer, condition, then, otherwise):
                choice = f"{expression(condition)} ? {address(then)} : {address(otherwise)}"
                self._add(f"{self._pointer(pointer)} = {choice};")
            case tree.Copy(to, source):
                self._add(f"*{address(to)} = *{address(source)};".replace("*&", ""))
            case tree.Call():
                self._add(f"{_declared(node.result)}{_call(node)};")
            case tree.Lookup(pointer, call, body):
                self._add(f"{self._pointer(pointer)} = {_call(call)};")
                self._braces(f"if ({pointer.name})", body)
            case tree.Atomic():
                self._add(_atomic(node))
            case tree.Barrier(variable, constraint):
                self._add(f'__asm__ volatile("" : "+{constraint}"({variable.name}));')
            case tree.If(condition, taken, not_taken):
                self._braces(f"if ({expression(condition)})", taken)
                if not_taken:
                    self.lines.pop()
                    self._braces("} else", not_taken)
            case tree.Loop():
                if not node.may_unroll:
                    self._add("#pragma nounroll")
                self._braces(_loop_header(node), node.body)
            case tree.Switch(value, arms):
                self._add(f"switch ({expression(value)}) {{")
                for label, body in arms:
                    case = "default" if label is None else f"case {literal(value.type, label)}"
                    self._braces(f"{case}:", body)
                self._add("}")
            case tree.Block(name, body):
                self._braces("", body, f" {name}:;")
            case tree.Jump(name):
                self._add(f"{name};" if name in ("break", "continue") else f"goto {name};")
            case tree.Return(value):
                self._add(f"return {expression(value)};")
