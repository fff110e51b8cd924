"""The bytes of a constant global."""

from bpfspill.llvm.formats.ir.layout import Layout, Type
from bpfspill.llvm.formats.ir.module import Module, Variable
from bpfspill.llvm.formats.ir.tokens import Cursor, integer, string_bytes

_MAX_BYTES = 1 << 20
_ZEROS = ("zeroinitializer", "null", "undef", "poison")


class _NotPlainData(Exception):
    """An address, a float or an expression: the program has to load it."""


def constant_bytes(module: Module, name: str) -> bytes | None:
    """What the global holds, if nothing can change that.

    A loader may patch a constant that is visible outside the file or has its own section.
    """
    variable = module.variable(name)
    if not variable or "constant" not in variable.keywords:
        return None
    is_private = variable.keywords & {"private", "internal"}
    if not is_private or variable.keywords & {"section", "externally_initialized"}:
        return None
    return initial_bytes(module, variable)


def initial_bytes(module: Module, variable: Variable) -> bytes | None:
    """None unless the initialiser is plain data of a modest size."""
    if variable.type.size > _MAX_BYTES:
        return None
    try:
        return _value(module.layout, Cursor(variable.initialiser), variable.type)
    except _NotPlainData:
        return None


def _value(layout: Layout, cursor: Cursor, held: Type) -> bytes:
    token = cursor.take()
    number = integer(token)
    if token in _ZEROS:
        return bytes(held.size)
    if number is not None and held.kind == "integer" and held.bits == 8 * held.size:
        return (number % (1 << held.bits)).to_bytes(held.size, layout.byte_order)
    if held.kind == "array" and token.startswith('c"'):
        data = string_bytes(token[2:-1])
    elif held.kind == "array" and held.size and token == "[":
        data = b"".join(_items(layout, cursor, held.parts * held.length, "]"))
    elif held.kind == "struct" and (token == "{" or (token == "<" and cursor.accept("{"))):
        ends = (*held.offsets[1:], held.size)
        items = zip(_items(layout, cursor, held.parts, "}"), held.offsets, ends, strict=False)
        data = b"".join(item.ljust(end - start, b"\0") for item, start, end in items)
        if token == "<":
            cursor.expect(">")
    else:
        raise _NotPlainData
    if len(data) != held.size:
        raise cursor.error(f"a constant of {held.size} bytes")
    return data


def _items(layout: Layout, cursor: Cursor, types: tuple[Type, ...], closing: str) -> list[bytes]:
    items: list[bytes] = []
    for held in types:
        if items:
            cursor.expect(",")
        layout.read(cursor)
        items.append(_value(layout, cursor, held))
    cursor.expect(closing)
    return items
