"""Programs past the single call: several operations on the fields of structs, in one function."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bpfmodel.case import FILL_BYTE
from bpfspill.core.inputs.case_source import PRELUDE

_ELEMENTS = {1: "char", 2: "short", 4: "int", 8: "long"}
# Keeps the optimiser from seeing a held value as one more copy.
HELD_MASK = 0x55


class Record(NamedTuple):
    """A struct: `lead` bytes, and then the fields that the program uses of it."""

    name: str
    # "ptr", "global" or "stack", as in a case.
    kind: str
    align: int
    lead: int


class Field(NamedTuple):
    """A struct type around an array of `length` integers of `width` bytes."""

    name: str
    width: int
    length: int

    @property
    def size(self) -> int:
        return self.width * self.length


class Member(NamedTuple):
    record: Record
    field: Field


class Step(NamedTuple):
    """An operation of a case, or "assign". A memset ignores `src`, and `skip` with it."""

    op: str
    dst: Member
    src: Member
    # The bytes of the source that are left out at its start; if negative, of the destination.
    skip: int = 0

    @property
    def size(self) -> int:
        if self.op == "memset":
            return self.dst.field.size
        return min(
            self.dst.field.size - max(0, -self.skip), self.src.field.size - max(0, self.skip)
        )

    @property
    def is_valid(self) -> bool:
        if self.op == "assign":
            return self.dst.field == self.src.field and self.dst != self.src and not self.skip
        return self.size > 0 and not (self.op == "memcpy" and self.dst == self.src)


class Layout(NamedTuple):
    size: int
    align: int
    offsets: dict[Field, int]


class Program(NamedTuple):
    """Each local goes to use() before and after the steps, and `held` values live across them."""

    steps: tuple[Step, ...]
    held: int = 0

    @property
    def members(self) -> list[Member]:
        read = (step.src for step in self.steps if step.op != "memset")
        return sorted({*read, *(step.dst for step in self.steps)})

    @property
    def records(self) -> list[Record]:
        return sorted({member.record for member in self.members})

    @property
    def fields(self) -> list[Field]:
        return sorted({member.field for member in self.members})

    def layout(self, record: Record) -> Layout:
        end, align, offsets = record.lead, record.align, {}
        for field in (member.field for member in self.members if member.record == record):
            offsets[field] = end + -end % field.width
            end, align = offsets[field] + field.size, max(align, field.width)
        return Layout(end + -end % align, align, offsets)


def programs_source(named: Iterable[tuple[str, Program]]) -> str:
    """One C file with a function for each program. Each one's globals start with its name."""
    return PRELUDE + "".join(f"{line}\n" for name, each in named for line in _lines(each, name))


def _lines(program: Program, name: str) -> Iterator[str]:
    for field in program.fields:
        array = f"unsigned {_ELEMENTS[field.width]} e[{field.length}]"
        yield f"typedef struct {{ {array}; }} {name}_{field.name}_t;"
    parameters, declarations, uses = [], [], []
    for record in program.records:
        variable = f"{name}_{record.name}"
        members = [f"char lead[{record.lead}];"] * bool(record.lead)
        members += [f"{name}_{f.name}_t {f.name};" for f in program.layout(record).offsets]
        aligned = f"__attribute__((aligned({record.align})))"
        yield f"typedef struct {aligned} {{ {' '.join(members)} }} {variable}_t;"
        if record.kind == "ptr":
            parameters.append(f"{variable}_t *{variable}")
        elif record.kind == "global":
            yield f"{variable}_t {variable};"
        else:
            declarations.append(f"{variable}_t {variable};")
            uses.append(f"use(&{variable});")
    parameters += ["volatile unsigned long *held"] * bool(program.held)
    loads = [f"unsigned long v{index} = held[{index}];" for index in range(program.held)]
    stores = [f"held[{index}] = v{index} ^ {HELD_MASK:#x};" for index in range(program.held)]
    steps = [_statement(step, name) for step in program.steps]
    yield f"void {name}({', '.join(parameters) or 'void'}) {{"
    yield from (f"  {line}" for line in (*declarations, *uses, *loads, *steps, *stores, *uses))
    yield "}"


def _statement(step: Step, name: str) -> str:
    def lvalue(member: Member) -> str:
        access = "->" if member.record.kind == "ptr" else "."
        return f"{name}_{member.record.name}{access}{member.field.name}"

    def address(member: Member, skip: int) -> str:
        return f"(char *)&{lvalue(member)} + {skip}" if skip > 0 else f"&{lvalue(member)}"

    if step.op == "assign":
        return f"{lvalue(step.dst)} = {lvalue(step.src)};"
    if step.op == "memset":
        return f"__builtin_memset(&{lvalue(step.dst)}, {FILL_BYTE:#x}, {step.size});"
    dst, src = address(step.dst, -step.skip), address(step.src, step.skip)
    return f"__builtin_{step.op}({dst}, {src}, {step.size});"
