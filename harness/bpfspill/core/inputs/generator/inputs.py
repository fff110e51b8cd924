"""What one run of a generated program is given, and what it gives back."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from random import Random
from typing import Literal, NamedTuple, TypeVar

from bpfspill.core.inputs.generator.integers import S64, UNSIGNED, Int, draw_integer
from bpfspill.core.inputs.generator.tree import Arm, Constant, Object, Program, nodes

Value = TypeVar("Value")

_ANSWERS = 7
_STOCK = 2048
_NEAR_CONSTANTS = 16


class Inputs(NamedTuple):
    # An integer for each integer parameter, and the bytes behind each pointer.
    arguments: tuple[int | bytes, ...]
    # What a lookup finds.
    map_value: bytes
    # The results of helpers and extern functions, used in turn.
    answers: tuple[int, ...]

    def answer(self, call: int) -> int:
        """The result of the call with this number, counted from 0."""
        return self.answers[call % len(self.answers)]

    def finds(self, call: int) -> bool:
        """Whether that call, if it is a lookup, gives the map's value and not null."""
        return self.answer(call) % 5 != 0

    def filling(self, call: int, size: int) -> bytes:
        """What that call, if it gets a pointer, writes there."""
        words = (self.answer(call + 1 + word) for word in range((size + 7) // 8))
        return b"".join(word.to_bytes(8, "little", signed=True) for word in words)[:size]


class Outcome(NamedTuple):
    result: int
    # The bytes behind each pointer argument, and then the map's value.
    buffers: tuple[bytes, ...]
    # Those that aren't static, and changed.
    globals: dict[str, bytes]
    # Each external's name with its arguments: integers unsigned, and pointers as their bytes.
    calls: tuple[tuple[str, tuple[int | bytes, ...]], ...]


def draw_inputs(rng: Random, program: Program, count: int, big_endian: bool) -> list[Inputs]:
    """Integers are small, at the limit of a width, random, or near the program's constants.

    Each argument and each element of a struct is a column, with a value for every run. A column
    is cut whole from a list that was drawn before, which is far faster than a draw for each value.
    """
    constants = _constants(program)
    near = [rng.choice(constants) + rng.randrange(-1, 2) for _ in range(_NEAR_CONSTANTS)]
    near *= 1 + count // _NEAR_CONSTANTS
    order: Literal["big", "little"] = "big" if big_endian else "little"
    units = {field.offset: field for field in program.record.fields}.values()
    near_bytes = {
        kind: [(value & kind.mask).to_bytes(kind.size, order) for value in near]
        for kind in dict.fromkeys(UNSIGNED[field.type.bits] for field in units)
    }

    def column(stock: list[Value], special: list[Value], length: int) -> list[Value]:
        start = rng.randrange(len(stock))
        values = stock[start : start + length]
        while len(values) < length:
            values += stock[: length - len(values)]
        places = range(start % 4, length, 4)
        first = start // 4 % _NEAR_CONSTANTS
        values[start % 4 :: 4] = (special * 3)[first : first + len(places)]
        return values

    def integers(kind: Int, length: int) -> list[int]:
        return column(_stock(kind), [kind.wrap(value) for value in near], length)

    pointers = 1 + sum(isinstance(each, Object) for each in program.entry.parameters)
    elements = [
        column(_stock_bytes(kind, order), near_bytes[kind], pointers * count)
        for field in units
        for kind in [UNSIGNED[field.type.bits]] * (field.length or 1)
    ]
    records = map(b"".join, zip(*elements, strict=True))
    columns: list[Sequence[int | bytes]] = [
        list(islice(records, count)) if isinstance(each, Object) else integers(each.type, count)
        for each in program.entry.parameters
    ]
    answers = zip(*[integers(S64, count) for _ in range(_ANSWERS)], strict=True)
    return list(map(Inputs, zip(*columns, strict=True), records, answers))


@cache
def _stock(kind: Int) -> list[int]:
    rng = Random(kind.name)
    return [draw_integer(rng, kind) for _ in range(_STOCK)]


@cache
def _stock_bytes(kind: Int, order: Literal["big", "little"]) -> list[bytes]:
    return [value.to_bytes(kind.size, order) for value in _stock(kind)]


def _constants(program: Program) -> list[int]:
    found = {0}
    for node in nodes((*program.callees, program.entry)):
        if isinstance(node, Constant | Arm) and node.value is not None:
            found.add(node.value)
    return sorted(found)
