"""Types, with the size and alignment that BPF's data layout gives them."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from bpfspill.llvm.formats.ir.tokens import Cursor, IrError

_INTEGER_TYPE = re.compile(r"i([1-9][0-9]{0,6})")
_FLOAT_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "fp128": 16, "x86_fp80": 16}
_MAX_NESTING = 100


class Type(NamedTuple):
    # "integer", "float", "pointer", "array", "vector", "struct"; or, with no size, "function",
    # "void", "opaque", "metadata" or "token".
    kind: str
    size: int = 0
    align: int = 1
    # A struct's fields, the one element type of an array or a vector, or a function's result.
    parts: tuple["Type", ...] = ()
    offsets: tuple[int, ...] = ()
    # Of a pointer.
    address_space: int = 0
    # Of an integer.
    bits: int = 0
    # The number of elements of an array or a vector.
    length: int = 0
    # As the IR spells it.
    text: str = ""

    def __str__(self) -> str:
        return self.text

    @property
    def is_scalar(self) -> bool:
        """Whether it is a pointer or an integer that one register holds."""
        return self.kind == "pointer" or (self.kind == "integer" and self.bits <= 64)

    def member(self, index: int) -> "Type":
        """The type of a field or an element."""
        index = index if self.kind == "struct" else 0
        if not 0 <= index < len(self.parts):
            raise IrError(f"can't read the IR: {self.text[:120]!r} has no member {index}")
        return self.parts[index]


VOID = Type("void", text="void")
POINTER = Type("pointer", 8, 8, text="ptr")


class Layout:
    def __init__(self, definitions: Mapping[str, str], data_layout: str) -> None:
        self._definitions = definitions
        self._types: dict[str, Type] = {"void": VOID, "ptr": POINTER}
        self._widest_integer_align = 16 if "i128:128" in data_layout else 8
        self.byte_order: Literal["big", "little"] = "big" if data_layout[:1] == "E" else "little"

    def parse(self, text: str, depth: int = 0) -> Type:
        return self.read(Cursor(text), depth)

    def read(self, cursor: Cursor, depth: int = 0) -> Type:
        """Takes one type from the cursor."""
        if depth > _MAX_NESTING:
            raise cursor.error(f"types nested at most {_MAX_NESTING} deep")
        start = cursor.position
        cursor.skip()
        # What a typed pointer points to is never laid out: it may be the struct that holds it.
        space, result, is_pointer = 0, "", False
        while (suffix := cursor.peek()) in ("*", "addrspace", "("):
            is_pointer = suffix != "("
            if is_pointer:
                space = read_address_space(cursor)
                cursor.accept("*")
            else:
                result = cursor.since(start)
                cursor.skip()
        text = cursor.since(start)
        if text not in self._types:
            if is_pointer:
                found = POINTER._replace(address_space=space)
            elif result:
                found = Type("function", parts=(self.parse(result, depth + 1),))
            else:
                found = self._plain(Cursor(text), depth)
            self._types[text] = found._replace(text=text)
        return self._types[text]

    def _plain(self, cursor: Cursor, depth: int) -> Type:
        token = cursor.take()
        if token in self._definitions:
            return self.parse(self._definitions[token], depth + 1)
        if match := _INTEGER_TYPE.fullmatch(token):
            stored = (int(match[1]) + 7) // 8
            align = min(_power_of_two(stored), self._widest_integer_align)
            return Type("integer", _rounded(stored, align), align, bits=int(match[1]))
        if token in _FLOAT_BYTES:
            return Type("float", _FLOAT_BYTES[token], _FLOAT_BYTES[token])
        if token == "{" or (token == "<" and cursor.accept("{")):
            return self._struct(cursor, depth, packed=token == "<")
        if token in ("[", "<"):
            return self._sequence(cursor, depth, is_vector=token == "<")
        if token in ("opaque", "metadata", "token"):
            return Type(token)
        raise cursor.error("a type")

    def _sequence(self, cursor: Cursor, depth: int, is_vector: bool) -> Type:
        count = cursor.count()
        cursor.expect("x")
        element = self.read(cursor, depth + 1)
        cursor.expect(">" if is_vector else "]")
        if not is_vector:
            return Type("array", count * element.size, element.align, (element,), length=count)
        size = _power_of_two((count * (element.bits or 8 * element.size) + 7) // 8)
        return Type("vector", size, size, (element,), length=count)

    def _struct(self, cursor: Cursor, depth: int, packed: bool) -> Type:
        fields: list[Type] = []
        offsets, end, align = [], 0, 1
        while not cursor.accept("}"):
            if fields:
                cursor.expect(",")
            field = self.read(cursor, depth + 1)
            field_align = 1 if packed else field.align
            fields.append(field)
            offsets.append(_rounded(end, field_align))
            end, align = offsets[-1] + field.size, max(align, field_align)
        return Type("struct", _rounded(end, align), align, tuple(fields), tuple(offsets))


def read_address_space(cursor: Cursor) -> int:
    if not cursor.accept("addrspace"):
        return 0
    cursor.expect("(")
    space = cursor.count()
    cursor.expect(")")
    return space


def _rounded(size: int, align: int) -> int:
    return -(-size // align) * align


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
