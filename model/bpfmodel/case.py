"""The case notation, OP:SIZE:DST:SRC, and the patterns that stand for many cases."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Final, NamedTuple

OPERATIONS: Final = ("memcpy", "memmove", "memset")
PLACES: Final = ("ptr", "global", "stack")
FILLS: Final = ("zero", "byte", "var")
ALIGNMENTS: Final = (1, 2, 4, 8, 16, 32, 64)
FILL_BYTE: Final = 0xAB
MAX_SIZE: Final = 65536
MAX_PATTERN_CASES: Final = 1_000_000


class CaseError(ValueError):
    """The text is no case or pattern; the message names the field at fault."""


class Place(NamedTuple):
    """An operand: one of PLACES or "const" with an alignment, "self" with a shift, or a fill."""

    kind: str
    align: int = 1
    shift: int = 0

    def __str__(self) -> str:
        if self.kind in FILLS:
            return self.kind
        return f"{self.kind}{self.shift if self.kind == 'self' else self.align}"


class Case(NamedTuple):
    """One constant-size memory operation, alone in a function."""

    op: str
    size: int
    dst: Place
    src: Place

    def __str__(self) -> str:
        return f"{self.op}:{self.size}:{self.dst}:{self.src}"


def constant_byte(index: int) -> int:
    """The byte at `index` of a `const` source."""
    return index * 7 % 251 + 1


def accepts(op: str, src: Place) -> bool:
    """Whether the operation can take this source."""
    if src.kind == "self":
        return op == "memmove"
    return (src.kind in FILLS) == (op == "memset")


def parse_case(text: str) -> Case:
    """The one case that `text` names."""
    cases = expand(text)
    first = next(cases)
    if next(cases, None) is not None:
        raise CaseError(f"{_shown(text)} is a pattern, but a single case is needed here")
    return first


def expand(pattern: str) -> Iterator[Case]:
    """Every case of a pattern, sizes varying fastest.

    An operation is paired only with the sources that it can take, so one pattern can mix
    memcpy and memset. An operation or a source that is left with no partner is an error.
    """
    try:
        fields = [[item.strip() for item in f.split(",")] for f in pattern.lower().split(":")]
        if len(fields) != 4:
            raise CaseError("expected OP:SIZE:DST:SRC, such as memcpy:512:ptr1:global4")
        ops = list(dict.fromkeys(_operation(item) for item in fields[0]))
        sizes = list(dict.fromkeys(size for item in fields[1] for size in _sizes(item)))
        dsts = list(dict.fromkeys(_destination(item) for item in fields[2]))
        srcs = list(dict.fromkeys(_source(item) for item in fields[3]))
        pairs = _pairings(ops, srcs)
        count = len(pairs) * len(dsts) * len(sizes)
        if count > MAX_PATTERN_CASES:
            raise CaseError(f"it stands for {count:,} cases; the limit is {MAX_PATTERN_CASES:,}")
    except CaseError as error:
        raise CaseError(f"bad case {_shown(pattern)}: {error}") from None
    return (Case(op, size, dst, src) for (op, src), dst, size in product(pairs, dsts, sizes))


def _shown(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _pairings(ops: list[str], srcs: list[Place]) -> list[tuple[str, Place]]:
    pairs = [(op, src) for op in ops for src in srcs if accepts(op, src)]
    for op in ops:
        if not any(accepts(op, src) for src in srcs):
            raise CaseError(f"{op} can't take the source {srcs[0]}")
    for src in srcs:
        if not any(accepts(op, src) for op in ops):
            raise CaseError(f"{ops[0]} can't take the source {src}")
    return pairs


def _operation(item: str) -> str:
    if item not in OPERATIONS:
        raise CaseError(f"the operation {_shown(item)} is not memcpy, memmove or memset")
    return item


def _sizes(item: str) -> range:
    match = re.fullmatch(r"([0-9]{1,18})(?:\.\.([0-9]{1,18})(?:/([0-9]{1,18}))?)?", item)
    if not match:
        raise CaseError(f"the size {_shown(item)} is not a number, A..B or A..B/STEP")
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or "1")
    if first < 1 or last > MAX_SIZE:
        raise CaseError(f"the size {item} is outside 1 to {MAX_SIZE}")
    if first > last or step < 1:
        raise CaseError(f"the size range {item} is empty")
    return range(first, last + 1, step)


def _aligned(item: str, kinds: tuple[str, ...], message: str) -> Place:
    match = re.fullmatch(r"([a-z]+)([0-9]{1,18})", item)
    if not match or match[1] not in kinds:
        raise CaseError(message)
    if int(match[2]) not in ALIGNMENTS:
        raise CaseError(f"the alignment in {item} is not 1, 2, 4, 8, 16, 32 or 64")
    return Place(match[1], int(match[2]))


def _destination(item: str) -> Place:
    return _aligned(item, PLACES, f"the destination {_shown(item)} is not ptrN, globalN or stackN")


def _source(item: str) -> Place:
    if item in FILLS:
        return Place(item)
    if match := re.fullmatch(r"self(-?[0-9]{1,18})", item):
        if abs(int(match[1])) > MAX_SIZE:
            raise CaseError(f"the shift in {item} is more than {MAX_SIZE} bytes")
        return Place("self", shift=int(match[1]))
    forms = "ptrN, globalN, stackN, constN, selfN, zero, byte or var"
    return _aligned(item, (*PLACES, "const"), f"the source {_shown(item)} is not {forms}")
