"""Splits a module into its parts. Each part is parsed only when it is asked for."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from bpfspill.llvm.formats.ir.layout import Layout, Type
from bpfspill.llvm.formats.ir.tokens import NAME, Cursor, IrError, plain_name

# Each starts with a literal line end, which the matcher finds far faster than it does `^`.
_TYPE = re.compile(rf"\n(%{NAME}) = type (.*)")
_GLOBAL = re.compile(rf"\n(@{NAME}) = (.*)")
_HEADER = re.compile(rf"\n(define|declare) [^@\n]*(@{NAME})\(.*")
_DATA_LAYOUT = re.compile(r'\ntarget datalayout = "(.*)"')
_ATTRIBUTES = re.compile(r"\nattributes (#[0-9]+) = (.*)")
_RESULT = re.compile(rf"\n  (%{NAME}) = (.*)")


class Variable(NamedTuple):
    """A global variable."""

    type: Type
    align: int
    # Its linkage and the like, as written: "internal", "external", "constant", "section".
    keywords: frozenset[str]
    # Empty if it is only declared.
    initialiser: str


class Function:
    def __init__(self, name: str, header: str, text: str, start: int) -> None:
        self.name = name
        self.header = header
        # From "define" to the line end before the closing brace, and its place in the module.
        self.text = text
        self.start = start

    @cached_property
    def results(self) -> dict[str, str]:
        """The instruction that gives each value, by the value's name."""
        return dict(_RESULT.findall(self.text))

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The type and attributes of each parameter, by its name."""
        cursor = Cursor(self.header)
        while not cursor.take().startswith("@"):
            pass
        cursor.expect("(")
        found: dict[str, str] = {}
        while not cursor.accept(")", "..."):
            text = cursor.skip_item()
            named = re.search(rf" (%{NAME})$", text)
            # Release 9 leaves out the names that are numbers.
            found[named[1] if named else f"%{_numbered(found)}"] = text
            cursor.accept(",")
        return found

    @property
    def unnamed_entry(self) -> str:
        """What the first block is called when it has no label."""
        return f"%{_numbered(self.parameters)}"


def _numbered(names: dict[str, str]) -> int:
    return sum(name[1:].isdigit() for name in names)


class Module:
    def __init__(self, text: str) -> None:
        # With a line end in front, the first line is found like any other.
        self.text = "\n" + text.replace("\r\n", "\n")
        self._variables: dict[str, Variable | None] = {}

    @cached_property
    def layout(self) -> Layout:
        data_layout = _DATA_LAYOUT.search(self.text)
        return Layout(dict(_TYPE.findall(self.text)), data_layout[1] if data_layout else "")

    @cached_property
    def functions(self) -> dict[str, Function]:
        """The functions that it defines."""
        return {function.name: function for function in self._definitions()}

    @cached_property
    def declarations(self) -> dict[str, str]:
        """The line of each function that it only declares."""
        return {plain_name(h[2]): h[0][1:] for h in self._headers if h[1] == "declare"}

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The text of each attribute group, such as "#0"."""
        return dict(_ATTRIBUTES.findall(self.text))

    def variable(self, name: str) -> Variable | None:
        """The variable spelled `name`, with its @. None for a function or an alias."""
        if name not in self._variables:
            line = self._globals.get(name)
            self._variables[name] = self._read_variable(Cursor(line)) if line else None
        return self._variables[name]

    @cached_property
    def _headers(self) -> list[re.Match[str]]:
        return list(_HEADER.finditer(self.text))

    @cached_property
    def _globals(self) -> dict[str, str]:
        return dict(_GLOBAL.findall(self.text))

    def _definitions(self) -> Iterator[Function]:
        headers = [header for header in self._headers if header[1] == "define"]
        if len(headers) != self.text.count("\ndefine"):
            raise IrError("can't read the IR: a definition has no name")
        limits = [*(header.start() for header in headers[1:]), len(self.text)]
        for header, limit in zip(headers, limits, strict=False):
            name, start = plain_name(header[2]), header.start() + 1
            end = self.text.find("\n}", start, limit)
            if end < 0:
                raise IrError(f"can't read the IR: the function {name} doesn't end")
            yield Function(name, header[0][1:], self.text[start : end + 1], start)

    def _read_variable(self, cursor: Cursor) -> Variable | None:
        keywords: set[str] = set()
        while not keywords & {"global", "constant"}:
            if cursor.peek() in ("alias", "ifunc"):
                return None
            keywords.add(cursor.take())
        held = self.layout.read(cursor)
        initialiser = "" if cursor.peek() in ("", ",") else cursor.skip_item()
        align = 1
        while cursor.peek():
            if cursor.accept("align"):
                align = cursor.alignment()
            else:
                keywords.add(cursor.take())
        return Variable(held, align, frozenset(keywords), initialiser)
