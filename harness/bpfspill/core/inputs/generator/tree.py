"""A generated program.

Expressions have no side effects, so the order in which C evaluates them doesn't matter. Each
node is defined for all values of its operands: any expression may replace another of its type.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from bpfspill.core.inputs.generator.integers import Int


class Field(NamedTuple):
    # Empty for a view of the whole object as an array of this type.
    name: str
    type: Int
    offset: int
    # The length of an array, a power of two. 0 for a scalar.
    length: int = 0
    # A bitfield's width, and how many bits of its unit are declared before it.
    bits: int = 0
    bits_before: int = 0


class Layout(NamedTuple):
    """A struct with no padding or, with no tag, one bare scalar or array."""

    tag: str
    fields: tuple[Field, ...]
    size: int
    align: int
    packed: bool = False


class Storage(Enum):
    """The value is how C declares it."""

    POINTER = "*"
    LOCAL = ""
    GLOBAL = "extern"
    STATIC = "static"
    WEAK = "__attribute__((weak))"
    CONSTANT = "static const"
    WEAK_CONSTANT = "__attribute__((weak)) const"
    # How a program declares what its loader may set.
    VOLATILE_CONSTANT = "const volatile"


class Object(NamedTuple):
    name: str
    layout: Layout
    storage: Storage
    # The elements of each field. Empty means zeros.
    initial: tuple[tuple[int, ...], ...] = ()

    @property
    def writable(self) -> bool:
        return "const" not in self.storage.value


class Constant(NamedTuple):
    type: Int
    value: int


class Variable(NamedTuple):
    type: Int
    name: str


class Place(NamedTuple):
    """A field of an object. As an expression, it is a load."""

    type: Int
    object: Object
    field: Field
    # Taken modulo the array's length.
    element: Expression | None = None
    volatile: bool = False


class Cast(NamedTuple):
    type: Int
    operand: Expression


class Unary(NamedTuple):
    type: Int
    # "-", "~", "bswap", "popcount", "clz" or "ctz". The last two give the width for 0.
    operator: str
    operand: Expression


class Binary(NamedTuple):
    """Arithmetic that wraps, on two operands of its own type.

    A shift count is taken modulo the width. A division or remainder by 0, or by -1, gives the
    left operand.
    """

    type: Int
    operator: str
    left: Expression
    right: Expression


class Condition(NamedTuple):
    """A comparison of two operands of one type, or "&&" or "||". It gives an s32.

    With "add", "sub" or "mul", it holds if that operation overflows the operands' type.
    """

    type: Int
    operator: str
    left: Expression
    right: Expression


class Select(NamedTuple):
    type: Int
    condition: Expression
    then: Expression
    otherwise: Expression


Expression = Constant | Variable | Place | Cast | Unary | Binary | Condition | Select


def cast(kind: Int, value: Expression) -> Expression:
    if isinstance(value, Constant):
        return Constant(kind, kind.wrap(value.value))
    return value if value.type is kind else Cast(kind, value)


class External(NamedTuple):
    """A helper, which has a number, or an extern function."""

    name: str
    # None stands for a pointer. A pointer parameter is followed by its object's size.
    result: Int | None
    parameters: tuple[Int | None, ...]
    number: int = 0
    # The compiler keeps values in the registers that it has no argument in, and saves them late.
    is_fastcall: bool = False


class Assign(NamedTuple):
    """Converts the value to the target's type."""

    target: Variable | Place
    value: Expression
    declares: bool = False


class Define(NamedTuple):
    """Brings a local object into scope."""

    object: Object


class Point(NamedTuple):
    """Declares a pointer to one of two objects."""

    pointer: Object
    condition: Expression
    then: Object
    otherwise: Object


class Copy(NamedTuple):
    target: Object
    source: Object


class Call(NamedTuple):
    # The variable that it declares.
    result: Variable | None
    callee: External | Function
    arguments: tuple[Expression | Object, ...]


class Lookup(NamedTuple):
    """Calls a helper that returns a pointer, and runs the body unless that is null."""

    pointer: Object
    call: Call
    body: Body


class Atomic(NamedTuple):
    # The variable that it declares, which gets the old value.
    result: Variable | None
    # "fetch_add" and the like, "exchange_n", "compare_exchange_n", "load_n" or "store_n".
    operation: str
    # As in __ATOMIC_RELAXED. Empty for the __sync builtin.
    ordering: str
    place: Place
    # The new value comes last.
    operands: tuple[Expression, ...]


class Barrier(NamedTuple):
    variable: Variable
    # "r" for a 64-bit register, and "w" for a 32-bit one.
    constraint: str = "r"


class If(NamedTuple):
    condition: Expression
    then: Body
    otherwise: Body = ()


class Loop(NamedTuple):
    """Counts from 0 up to below `trips`, or from `trips` down to 1, while the guard holds."""

    counter: Variable
    # Evaluated once, and taken modulo TRIP_LIMIT.
    trips: Expression
    downwards: bool
    guard: Expression | None
    may_unroll: bool
    body: Body


TRIP_LIMIT = 8


class Arm(NamedTuple):
    """It falls through to the next arm unless its body breaks."""

    # None for the default.
    value: int | None
    body: Body


class Switch(NamedTuple):
    value: Expression
    arms: tuple[Arm, ...]


class Block(NamedTuple):
    """A scope, with a label after it."""

    label: str
    body: Body


class Jump(NamedTuple):
    # "break", "continue", or the label of a block that it is in.
    target: str


class Return(NamedTuple):
    value: Expression


Statement = (
    Assign | Define | Point | Copy | Call | Lookup | Atomic | Barrier
    | If | Loop | Switch | Block | Jump | Return
)  # fmt: skip
Body = tuple[Statement, ...]


class Function(NamedTuple):
    name: str
    result: Int
    parameters: tuple[Variable | Object, ...]
    body: Body
    # What C writes before it, such as "static".
    specifiers: str = ""


class Program(NamedTuple):
    """One function with all that it needs. Every name in it begins with the function's."""

    entry: Function
    # Each calls only those before it.
    callees: tuple[Function, ...]
    globals: tuple[Object, ...]
    # What every pointer points to.
    record: Layout


# These hold no statement or expression.
LEAVES = (Constant, Variable, Object, Field, Layout, External)


def nodes(root: tuple[object, ...]) -> Iterator[tuple[object, ...]]:
    """Every node and every tuple of nodes. A callee is not among those of its call."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, LEAVES):
            callee = node.callee if isinstance(node, Call) else None
            pending += [each for each in node if isinstance(each, tuple) and each is not callee]
