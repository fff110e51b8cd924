"""Reads the entries of DWARF 2 to 5.

pyelftools parses every entry that it passes, and a program built on vmlinux.h has tens of
thousands: that takes longer than the compile. Here most are stepped over by their size.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from bpfspill.llvm.formats.elf import BpfObject, relocated, string_at

# Forms
_FIXED = {
    **dict.fromkeys((0x19, 0x21), 0),  # flag_present, implicit_const
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), 1),  # data1, flag, ref1, strx1, addrx1
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), 2),
    **dict.fromkeys((0x27, 0x2B), 3),
    **dict.fromkeys((0x06, 0x0E, 0x10, 0x13, 0x17, 0x1F, 0x28, 0x2C), 4),
    **dict.fromkeys((0x01, 0x07, 0x14, 0x20), 8),
    0x1E: 16,
}
_BLOCK_LENGTH = {0x0A: 1, 0x03: 2, 0x04: 4, 0x09: 0, 0x18: 0}  # 0 for a LEB128.
_NUMBERS = (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23)
# References from the start of their own unit.
_WITHIN_UNIT = (0x11, 0x12, 0x13, 0x14, 0x15)
_STRING_INDEXES = (0x1A, 0x25, 0x26, 0x27, 0x28)
_STRING, _SIGNED, _LINE_STRP, _IMPLICIT, _LOCLISTX = 0x08, 0x0D, 0x1F, 0x21, 0x22
# Attributes of the unit
_LINE_TABLE, _STRING_BASE, _LOCLISTS_BASE = 0x10, 0x72, 0x8C
# By the kind of a location list's entry: the form of each of its operands.
_LIST_OPERANDS = {1: "n", 2: "nne", 3: "nne", 4: "nne", 5: "e", 6: "a", 7: "aae", 8: "ane"}

Value = int | bytes
# Each attribute's form and value.
Attributes = dict[int, tuple[int, Value]]


class Shape(NamedTuple):
    """An abbreviation."""

    tag: int
    has_children: bool
    # Each attribute, its form, and its value if that is implicit.
    fields: list[tuple[int, int, int]]
    # The bytes after the last attribute whose size varies.
    size: int
    # The form of each attribute whose size varies, after the bytes that come before it.
    varying: list[tuple[int, int]]


class Cursor:
    def __init__(self, data: bytes, order: Literal["big", "little"], at: int = 0) -> None:
        self.data, self.order, self.at = data, order, at

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise ValueError("it runs past its section")
        return self.data[self.at - size : self.at]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), self.order)

    def number(self, signed: bool = False) -> int:
        """A LEB128."""
        if (value := self.data[self.at]) < 64:
            self.at += 1
            return value
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                return value - (128 << shift) if signed and byte & 64 else value
        raise ValueError("a number has no end")

    def string(self) -> bytes:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1]

    def value(self, form: int) -> Value:
        if form in _FIXED:
            return self.fixed(_FIXED[form])
        if form in _NUMBERS:
            return self.number(form == _SIGNED)
        if form == _STRING:
            return self.string()
        length = _BLOCK_LENGTH[form]
        return self.take(self.fixed(length) if length else self.number())


# What reading damaged, compressed or split debug info raises.
UNREADABLE = (ValueError, LookupError, TypeError, OverflowError, struct.error)


class Dwarf:
    """An object's debug info. One that llvm-link has put together has a unit for each source."""

    def __init__(self, elf: BpfObject) -> None:
        self._elf = elf
        self._sections: dict[str, bytes] = {}
        self.units = [CompileUnit(self, 0)]
        while self.units[-1].end < len(self.cursor(".debug_info").data):
            self.units.append(CompileUnit(self, self.units[-1].end))

    def unit_at(self, offset: int) -> "CompileUnit":
        """The unit of an entry. Units may refer to each other's."""
        return self.units[bisect_right(self.units, offset, key=lambda unit: unit.end)]

    def cursor(self, section: str, at: int = 0) -> Cursor:
        if section not in self._sections:
            self._sections[section] = relocated(self._elf, section)
        return Cursor(self._sections[section], "big" if self._elf.big_endian else "little", at)


class CompileUnit:
    """Every offset of an entry, in references too, counts from the start of the section."""

    def __init__(self, dwarf: Dwarf, start: int) -> None:
        self._cursor, self._start = dwarf.cursor, start
        header = self._cursor(".debug_info", start)
        self.end, self._version = start + header.fixed(4) + 4, header.fixed(2)
        header.take(2 if self._version >= 5 else 0)
        self._shapes = dict(_shapes(self._cursor(".debug_abbrev", header.fixed(4))))
        self._first = header.at + (self._version < 5)
        self._unit = self.attributes(self._first)

    def entries(
        self, tags: tuple[int, ...], start: int = 0, having: tuple[int, ...] = ()
    ) -> Iterator[tuple[int, int, int]]:
        """The offset, tag and depth of each entry with such a tag, in the tree at `start`.

        With `having`, only those that have one of these attributes.
        """
        chosen = {
            code
            for code, shape in self._shapes.items()
            if shape.tag in tags and (not having or any(f[0] in having for f in shape.fields))
        }
        cursor = self._cursor(".debug_info")
        data, at, end, depth = cursor.data, start or self._first, self.end, 0
        while at < end:
            offset, code = at, data[at]
            at += 1
            if code >= 128:
                cursor.at = offset
                code, at = cursor.number(), cursor.at
            if code:
                tag, has_children, _, size, varying = self._shapes[code]
                if code in chosen:
                    yield offset, tag, depth
                depth += has_children
                for before, form in varying:
                    cursor.at = at + before
                    cursor.value(form)
                    at = cursor.at
                at += size
            else:
                depth -= 1
            if depth <= 0:
                return

    def tag(self, offset: int) -> int:
        return self._shapes[self._cursor(".debug_info", offset).number()].tag

    def attributes(self, offset: int) -> Attributes:
        cursor = self._cursor(".debug_info", offset)
        found: Attributes = {}
        for name, form, implicit in self._shapes[cursor.number()].fields:
            value = implicit if form == _IMPLICIT else cursor.value(form)
            found[name] = (form, int(value) + self._start if form in _WITHIN_UNIT else value)
        return found

    def text(self, form: int, value: Value) -> str:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if form in _STRING_INDEXES:
            at = int(self._unit[_STRING_BASE][1]) + 4 * value
            value = self._cursor(".debug_str_offsets", at).fixed(4)
        table = ".debug_line_str" if form == _LINE_STRP else ".debug_str"
        return string_at(self._cursor(table).data, value)

    def locations(self, form: int, value: Value) -> Iterator[bytes]:
        """Each expression that a location attribute holds, for whatever part of the code."""
        if isinstance(value, bytes):
            yield value
        elif self._version < 5:
            cursor = self._cursor(".debug_loc", value)
            while (bounds := cursor.take(16)) != bytes(16):
                if not bounds.startswith(b"\xff" * 8):
                    yield cursor.take(cursor.fixed(2))
        else:
            if form == _LOCLISTX:
                base = int(self._unit[_LOCLISTS_BASE][1])
                value = base + self._cursor(".debug_loclists", base + 4 * value).fixed(4)
            cursor = self._cursor(".debug_loclists", value)
            while kind := cursor.fixed(1):
                for operand in _LIST_OPERANDS[kind]:
                    number = cursor.fixed(8) if operand == "a" else cursor.number()
                    if operand == "e":
                        yield cursor.take(number)

    @cached_property
    def files(self) -> list[str]:
        """By the number that entries give, from the header of the line table."""
        cursor = self._cursor(".debug_line", int(self._unit[_LINE_TABLE][1]) + 4)
        version = cursor.fixed(2)
        cursor.take(11 if version >= 5 else 9 if version == 4 else 8)
        cursor.take(cursor.fixed(1) - 1)
        if version >= 5:
            folders = [name for name, _ in self._names(cursor)]
            named = list(self._names(cursor))
        else:
            folders = ["", *(self.text(_STRING, name) for name in iter(cursor.string, b""))]
            named = [("", 0)]
            for name in iter(cursor.string, b""):
                folder, _, _ = cursor.number(), cursor.number(), cursor.number()
                named.append((self.text(_STRING, name), folder))
        # Folder 0 is where the compiler ran.
        return [n if n[:1] == "/" or not f else f"{folders[f]}/{n}" for n, f in named]

    def _names(self, cursor: Cursor) -> Iterator[tuple[str, int]]:
        """A table of paths, each with the number of its folder."""
        columns = [(cursor.number(), cursor.number()) for _ in range(cursor.fixed(1))]
        for _ in range(min(cursor.number(), len(cursor.data))):
            row = {column: (form, cursor.value(form)) for column, form in columns}
            yield self.text(*row[1]), int(row.get(2, (0, 0))[1])


def _shapes(cursor: Cursor) -> Iterator[tuple[int, Shape]]:
    while code := cursor.number():
        tag, has_children, fields = cursor.number(), bool(cursor.fixed(1)), []
        while (field := (cursor.number(), cursor.number())) != (0, 0):
            fields.append((*field, cursor.number(True) if field[1] == _IMPLICIT else 0))
        size, varying = 0, []
        for _, form, _ in fields:
            if form in _FIXED:
                size += _FIXED[form]
            else:
                varying.append((size, form))
                size = 0
        yield code, Shape(tag, has_children, fields, size, varying)
