"""The code that a function repeats, with its callees, and where the values in it come from.

It reads IR from before inlining as text, since parsing that would slow every build.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from typing import TypeVar

from bpfspill.system.graphs import closure

_NAME = r'(?:[-\w.$]+|"[^"\n]*")'
# What these make of a counter also changes by the same amount in each round.
_LINEAR = {"add", "sub", "or", "xor", "mul", "shl", "getelementptr", "freeze"}
_LINEAR |= {"sext", "zext", "trunc", "ptrtoint", "inttoptr"}
# Offsets wrap, so that a recursion that moves a pointer comes to an end.
_OFFSETS = 4096
# Beyond so many visits of values, another run of the optimiser is the quicker way to an answer.
_MOST_VISITS = 25_000
_Node = TypeVar("_Node")


class TooTangled(Exception):
    pass


class Code:
    """One function, from after the word `define`."""

    def __init__(self, text: str) -> None:
        self.text = text[text.find("\n") :]
        self.name, _, self._header = text[text.find("@") : text.find("\n")].partition("(")

    @cached_property
    def parameters(self) -> list[str]:
        return _operands(self._header)

    @cached_property
    def calls_itself(self) -> bool:
        return f" {self.name}(" in self.text

    @cached_property
    def repeated(self) -> str:
        """Its text from the first block that a jump goes back to, up to the last such jump."""
        if self.calls_itself:
            return self.text  # The optimiser may make a loop of that.
        blocks = [*re.finditer(rf"\n\n({_NAME}): +; preds = (.*)", self.text)]
        starts = {f"%{block[1]}": block.start() for block in blocks}
        jumps = [(starts.get(p, 0), each.start()) for each in blocks for p in each[2].split(", ")]
        back = [(source, target) for source, target in jumps if target <= source]
        return self.text[back[0][1] : self.text.find("\n\n", max(back)[0] + 1)] if back else ""

    @cached_property
    def repeated_results(self) -> set[str]:
        return {*re.findall(rf"\n  (%{_NAME}) = ", self.repeated)}

    @cached_property
    def definitions(self) -> dict[str, str]:
        return dict(re.findall(rf"\n  (%{_NAME}) = (?:tail )?(.*)", self.text))

    def block_of(self, name: str) -> int:
        return self.text.rfind("\n\n", 0, self.text.find(f"\n  {name} = "))


# A parameter, a result or a global, as a function names it. A number has no name.
Value = tuple[Code, str]
# A pointer's base and its offset from that.
Cell = tuple[Value, int]


class LoopCode:
    def __init__(self, function: Code, functions: dict[str, Code]) -> None:
        self.function, self._functions = function, functions
        self._parts = {function: function.repeated}
        self._calls: dict[Code, list[tuple[Code, str]]] = {}
        self._visits = 0
        self._cells = cache(self._cells_of)
        pending = [function]
        while pending:
            caller = pending.pop()
            for name, arguments in re.findall(rf" (@{_NAME})\((.*)", self._parts[caller]):
                if callee := functions.get(name):
                    self._calls.setdefault(callee, []).append((caller, arguments))
                    if callee not in self._parts:
                        self._parts[callee] = callee.text
                        pending.append(callee)

    def follow(self, starts: Iterable[_Node], on: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
        """All that they lead to. Raises TooTangled once that has taken too long."""

        def visit(node: _Node) -> Iterable[_Node]:
            following = [*on(node)]
            self._visits += 1 + len(following)
            if self._visits > _MOST_VISITS:
                raise TooTangled
            return following

        return closure(starts, visit)

    def operands_of(self, opcode: str) -> Iterator[list[Value]]:
        """Those of each instruction that starts with the pattern."""
        for code, text in self._parts.items():
            for rest in re.findall(rf" {opcode} (.*)", text):
                yield [(code, name) for name in _operands(rest)]

    def may_change(self, source: Value) -> bool:
        code, name = source
        return code is not self.function or code.calls_itself or name in code.repeated_results

    def chain(self, *values: Value) -> set[Value]:
        """The values, and all that they are sums of, through casts and calls."""
        return self.follow(values, self._terms)

    def sources(self, *values: Value) -> set[Value]:
        """Where their chains end, other than in a constant."""
        return {
            each for each in self.chain(*values) if each[1][:1] == "%" and not self._terms(each)
        }

    def choices(self, value: Value) -> list[Value]:
        """What a phi or a select picks among, or what the loops store where a load reads."""
        stored = [each for cell in self.loaded_from(value) for each in self._stores.get(cell, [])]
        return stored or self._picked(value)

    def loaded_from(self, value: Value) -> set[Cell]:
        text = definition(value)
        is_plain = text.startswith("load ") and not text.startswith("load volatile ")
        return self._cells((value[0], _operands(text)[1])) if is_plain else set()

    def _picked(self, value: Value) -> list[Value]:
        code, text = value[0], definition(value)
        if not text and code is self.function:
            return self._arguments(value)  # Those of its calls of itself.
        if text.startswith("phi "):
            return [(code, name) for name in re.findall(r"\[ ([^,]+),", text)]
        return [(code, name) for name in _operands(text)[1:3]] if text.startswith("select ") else []

    def _cells_of(self, pointer: Value) -> set[Cell]:
        """Where it may point. All loaded pointers count as one base, and a global as one cell."""
        found = set()
        for base, offset in self.follow([(pointer, 0)], self._bases):
            if base[1][:1] == "@":
                found.add(((self.function, base[1]), 0))
            elif definition(base).startswith("load "):
                found.add(((self.function, ""), offset))
            elif not self._bases((base, offset)):
                found.add((base, offset))
        return found

    def _bases(self, cell: Cell) -> list[Cell]:
        (pointer, offset), text = cell, definition(cell[0])
        if not text.startswith("getelementptr "):
            return [(each, offset) for each in self._handed(pointer) or self._picked(pointer)]
        added = re.search(r" i8, ptr [^,]+, i64 (-?\d+)", text)
        offset += int(added[1]) if added else 0
        return [((pointer[0], _operands(text)[1]), offset % _OFFSETS)]

    def _terms(self, value: Value) -> list[Value]:
        opcode, _, rest = definition(value).partition(" ")
        if opcode not in _LINEAR:
            return self._handed(value)
        return [(value[0], name) for name in _operands(rest)[opcode == "getelementptr" :]]

    def _handed(self, value: Value) -> list[Value]:
        """The arguments behind a callee's parameter, or what is returned as a call's result."""
        text = definition(value)
        if not text and value[0] is not self.function:
            return self._arguments(value)
        called = re.match(rf"call [^@]*(@{_NAME})\(", text)
        callee = self._functions.get(called[1]) if called else None
        if not callee or callee not in self._calls:
            return []
        return [(callee, _operands(each)[0]) for each in re.findall(r"\n  ret (.*)", callee.text)]

    def _arguments(self, parameter: Value) -> list[Value]:
        code, name = parameter
        if not name or name not in code.parameters:
            return []
        place, calls = code.parameters.index(name), self._calls.get(code, [])
        return [(caller, each) for caller, given in calls for each in _operands(given)[place:][:1]]

    @cached_property
    def _stores(self) -> dict[Cell, list[Value]]:
        found: dict[Cell, list[Value]] = {}
        for stored, pointer, *_ in self.operands_of("store"):
            for cell in self._cells(pointer) if stored[1] else ():
                found.setdefault(cell, []).append(stored)
        return found


def definition(value: Value) -> str:
    return value[0].definitions.get(value[1], "")


@lru_cache(maxsize=4096)
def _operands(text: str) -> list[str]:
    """The last name before each comma, or "" if there is none."""
    if "(" in text:
        text = re.sub(r"\(([^()]*)\)", lambda inner: " " + inner[1].replace(",", ""), text)
    parts = text.partition(")")[0].split(",")
    return ["".join(re.findall(f"[%@]{_NAME}", each)[-1:]) for each in parts]
