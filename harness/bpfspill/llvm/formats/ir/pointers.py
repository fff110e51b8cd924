"""Follows a pointer back to what it is based on, and works out how it is aligned."""

from typing import NamedTuple

from bpfmodel.pairs import Alignment
from bpfspill.llvm.formats.ir.instructions import Instruction, Operand
from bpfspill.llvm.formats.ir.module import Function
from bpfspill.llvm.formats.ir.tokens import Cursor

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
    """A getelementptr or a bitcast, which derives one pointer from another."""

    instruction: Instruction
    offset: int = 0
    # The size of the element that each variable index counts.
    strides: tuple[int, ...] = ()


def follow(function: Function, pointer: str) -> tuple[str, list[Step]]:
    """The value that a pointer is based on, and the steps from there to the pointer."""
    steps: list[Step] = []
    while len(steps) < _MAX_STEPS:
        source = function.definition(pointer)
        if not source or source.opcode not in ("getelementptr", "bitcast"):
            break
        steps.insert(0, read_step(source))
        pointer = source.operands[0].value
    return pointer, steps


def trace(function: Function, operand: Operand) -> Pointer:
    base, steps = follow(function, operand.value)
    offset = sum(step.offset for step in steps)
    anchor, distance = base, 0
    for step in steps:
        distance += step.offset
        if step.strides:
            anchor, distance = step.instruction.result or operand.value, 0
    kind, align = _identify(function, base)
    modulus = min([align, *(each & -each for step in steps for each in step.strides if each)])
    return Pointer(
        text=operand.value,
        type=operand.type.text,
        address_space=operand.type.address_space,
        kind=kind,
        base=base,
        offset=offset if anchor == base else None,
        anchor=(anchor, distance),
        declared=operand.align,
        known=Alignment(modulus).plus(offset).best(Alignment(operand.align)),
    )


def read_step(instruction: Instruction) -> Step:
    inside, offset, strides = instruction.element, 0, []
    for position, operand in enumerate(instruction.operands[1:]):
        index = operand.integer
        if position and inside.kind == "struct":
            if index is None:
                raise Cursor(instruction.text).error("the number of a field")
            outer, inside = inside, inside.member(index)
            offset += outer.offsets[index]
            continue
        inside = inside.member(0) if position else inside
        if index is None:
            strides.append(inside.size)
        else:
            offset += index * inside.size
    return Step(instruction, offset, tuple(strides))


def _identify(function: Function, base: str) -> tuple[str, int]:
    if variable := function.module.variable(base):
        return "constant" if "constant" in variable.keywords else "global", variable.align
    if base in function.parameters:
        return "parameter", function.parameters[base].align
    source = function.definition(base)
    if source and source.opcode == "alloca":
        return "local", source.align or 1
    return "other", 1
