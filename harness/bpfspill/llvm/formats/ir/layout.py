"""Types, with the size and alignment that BPF's data layout gives them."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from bpfspill.llvm.formats.ir.tokens import Cursor

_INTEGER_TYPE = re.compile(r"i([1-9][0-9]{0,6})")
_FLOAT_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "fp128": 16}
_SUFFIXES = ("*", "addrspace", "(")
_MAX_NESTING = 100


class Type(NamedTuple):
    # "integer", "float", "pointer", "array", "vector", "struct", or "unsized" for the rest.
    kind: str
    size: int = 0
    align: int = 1
    # A struct's fields, or the one element type of an array or a vector.
    parts: tuple["Type", ...] = ()
    offsets: tuple[int, ...] = ()
    # Of a pointer.
    address_space: int = 0
    # Of an integer.
    bits: int = 0


_UNSIZED = Type("unsized")


class Layout:
    def __init__(self, definitions: Mapping[str, str], data_layout: str) -> None:
        self._definitions = definitions
        self._named: dict[str, Type] = {}
        self._widest_integer_align = 16 if "i128:128" in data_layout else 8
        self.byte_order: Literal["big", "little"] = "big" if data_layout[:1] == "E" else "little"

    def read(self, cursor: Cursor, depth: int = 0) -> Type:
        """Takes one type from the cursor."""
        if depth > _MAX_NESTING:
            raise cursor.error(f"types nested at most {_MAX_NESTING} deep")
        # What a typed pointer points to is never laid out: it may be the struct that holds it.
        start = cursor.position
        is_opaque_pointer = cursor.peek() == "ptr"
        cursor.skip()
        if is_opaque_pointer or cursor.peek() not in _SUFFIXES:
            cursor.position = start
            return self._plain(cursor, depth)
        found = _UNSIZED
        while cursor.peek() in _SUFFIXES:
            if cursor.peek() == "(":
                cursor.skip()
                found = _UNSIZED
            else:
                found = _pointer(cursor)
                cursor.expect("*")
        return found

    def _plain(self, cursor: Cursor, depth: int) -> Type:
        token = cursor.take()
        if token in self._definitions:
            if token not in self._named:
                self._named[token] = self.read(Cursor(self._definitions[token]), depth + 1)
            return self._named[token]
        if token == "ptr":
            return _pointer(cursor)
        if match := _INTEGER_TYPE.fullmatch(token):
            stored = (int(match[1]) + 7) // 8
            align = min(_power_of_two(stored), self._widest_integer_align)
            return Type("integer", _rounded(stored, align), align, bits=int(match[1]))
        if token in _FLOAT_BYTES:
            return Type("float", _FLOAT_BYTES[token], _FLOAT_BYTES[token])
        if token == "{":
            return self._struct(cursor, depth, packed=False)
        if token == "<" and cursor.accept("{"):
            packed = self._struct(cursor, depth, packed=True)
            cursor.expect(">")
            return packed
        if token in ("[", "<"):
            return self._sequence(cursor, depth, is_vector=token == "<")
        if token in ("void", "opaque", "metadata"):
            return _UNSIZED
        raise cursor.error("a type")

    def _sequence(self, cursor: Cursor, depth: int, is_vector: bool) -> Type:
        count = cursor.count()
        cursor.expect("x")
        element = self.read(cursor, depth + 1)
        cursor.expect(">" if is_vector else "]")
        if not is_vector:
            return Type("array", count * element.size, element.align, (element,))
        size = _power_of_two((count * (element.bits or 8 * element.size) + 7) // 8)
        return Type("vector", size, size, (element,))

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


def _pointer(cursor: Cursor) -> Type:
    space = 0
    if cursor.accept("addrspace"):
        cursor.expect("(")
        space = cursor.count()
        cursor.expect(")")
    return Type("pointer", 8, 8, address_space=space)


def _rounded(size: int, align: int) -> int:
    return -(-size // align) * align


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
