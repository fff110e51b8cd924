"""Follows a pointer back to what it is based on, and works out how it is aligned."""

import re
from typing import NamedTuple

from bpfmodel.pairs import Alignment
from bpfspill.llvm.formats.ir.layout import Layout
from bpfspill.llvm.formats.ir.module import Function, Module
from bpfspill.llvm.formats.ir.tokens import Cursor, integer

_STEPS = ("getelementptr", "bitcast")
_STEP_FLAGS = ("inbounds", "nuw", "nusw")
_ALIGN = re.compile(r"\balign ([0-9]{1,10})\b")
# Unreachable code may define a pointer in terms of itself.
_MAX_STEPS = 64
_UNRELATED = ({"local", "global"}, {"local", "parameter"})


class Pointer(NamedTuple):
    """One side of a memory operation."""

    # The operand and its type, as the IR spells them.
    text: str
    type: str
    address_space: int
    # "global", "constant" (a constant global), "local", "parameter" or "other".
    kind: str
    # That object or value, as the IR spells it.
    base: str
    # From the base, or None if an index isn't constant.
    offset: int | None
    # The nearest value that it is a constant distance from, and that distance.
    anchor: tuple[str, int]
    # The alignment written on the call, which is the one that the backend goes by.
    declared: int
    known: Alignment

    @property
    def align(self) -> int:
        """The provable alignment."""
        return self.known.bytes

    def distance_to(self, other: "Pointer") -> int | None:
        """The other's address less this one's, if that is a constant."""
        return other.anchor[1] - self.anchor[1] if self.anchor[0] == other.anchor[0] else None

    def is_apart_from(self, other: "Pointer") -> bool:
        """Whether the two provably point into different objects."""
        kinds = {self.kind, other.kind}
        if self.base == other.base:
            return False
        # What is written is never a constant, and no parameter points into this call's frame.
        return "constant" in kinds or kinds in ({"global"}, {"local"}, *_UNRELATED)


class Step(NamedTuple):
    source: str
    offset: int = 0
    # The size of the element that each variable index counts.
    strides: tuple[int, ...] = ()


def trace(
    module: Module, function: Function, text: str, type_text: str, space: int, declared: int
) -> Pointer:
    base, offset = text, 0
    anchor = None
    strides: list[int] = []
    for _ in range(_MAX_STEPS):
        step = read_step(module.layout, function.results.get(base, base))
        if step is None:
            break
        if step.strides and anchor is None:
            anchor = (base, offset)
        base, offset = step.source, offset + step.offset
        strides += step.strides
    kind, align = _identify(module, function, base)
    modulus = min([align, *(stride & -stride for stride in strides if stride)])
    known = Alignment(modulus).plus(offset).best(Alignment(declared))
    fixed = None if anchor else offset
    return Pointer(
        text, type_text, space, kind, base, fixed, anchor or (base, offset), declared, known
    )


def read_step(layout: Layout, definition: str) -> Step | None:
    """Reads an instruction or a constant expression that derives one pointer from another."""
    if not definition.startswith(_STEPS):
        return None
    cursor = Cursor(definition)
    is_cast = cursor.take() == "bitcast"
    while cursor.accept(*_STEP_FLAGS):
        pass
    if cursor.accept("inrange"):
        cursor.skip()
    cursor.accept("(")
    if not is_cast:
        return _indexed(layout, cursor)
    layout.read(cursor)
    start = cursor.position
    while cursor.peek() != "to":
        cursor.skip()
    return Step(cursor.since(start))


def _indexed(layout: Layout, cursor: Cursor) -> Step:
    inside = layout.read(cursor)
    cursor.expect(",")
    layout.read(cursor)
    source = cursor.skip_item()
    offset, strides, is_first = 0, [], True
    while cursor.accept(",") and not cursor.peek().startswith("!"):
        cursor.accept("inrange")
        layout.read(cursor)
        index = integer(cursor.skip_item())
        if inside.kind == "struct" and not is_first:
            if index is None or not 0 <= index < len(inside.parts):
                raise cursor.error("the number of a field")
            offset += inside.offsets[index]
            inside = inside.parts[index]
            continue
        if not is_first:
            if not inside.parts:
                raise cursor.error("a type that can be indexed")
            inside = inside.parts[0]
        is_first = False
        if index is None:
            strides.append(inside.size)
        else:
            offset += index * inside.size
    return Step(source, offset, tuple(strides))


def _identify(module: Module, function: Function, base: str) -> tuple[str, int]:
    if variable := module.variable(base):
        return "constant" if "constant" in variable.keywords else "global", variable.align
    if base in function.parameters:
        return "parameter", _written_alignment(function.parameters[base])
    definition = function.results.get(base, "")
    if definition.startswith("alloca "):
        return "local", _written_alignment(definition)
    return "other", 1


def _written_alignment(text: str) -> int:
    match = _ALIGN.search(text)
    return Cursor(match[1]).alignment() if match else 1
