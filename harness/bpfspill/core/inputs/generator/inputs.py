"""What one run of a generated program is given, and what it gives back."""

from random import Random
from typing import NamedTuple

from bpfspill.core.inputs.generator.integers import S64, UNSIGNED, Int, draw_integer
from bpfspill.core.inputs.generator.tree import Constant, Layout, Object, Program

_ANSWERS = 7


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
    """Integers are small, at the limit of a width, random, or near the program's constants."""
    constants = sorted(_constants((*program.callees, program.entry))) or [0]

    def integer(kind: Int) -> int:
        if rng.randrange(4):
            return draw_integer(rng, kind)
        return kind.wrap(rng.choice(constants) + rng.randrange(-1, 2))

    pools = {
        kind.size: [
            integer(kind).to_bytes(kind.size, "big" if big_endian else "little") for _ in range(32)
        ]
        for kind in UNSIGNED.values()
    }
    units = {field.offset: field for field in program.record.fields}.values()
    elements = [pools[field.type.size] for field in units for _ in range(field.length or 1)]

    def record() -> bytes:
        picks = rng.randbytes(len(elements))
        return b"".join(pool[pick % len(pool)] for pool, pick in zip(elements, picks, strict=True))

    return [
        Inputs(
            tuple(
                record() if isinstance(parameter, Object) else integer(parameter.type)
                for parameter in program.entry.parameters
            ),
            record(),
            tuple(integer(S64) for _ in range(_ANSWERS)),
        )
        for _ in range(count)
    ]


def _constants(node: object) -> set[int]:
    if isinstance(node, Constant):
        return {node.value}
    if isinstance(node, tuple) and not isinstance(node, Layout):
        return set().union(*map(_constants, node))
    return set()
