"""A case's function as the optimiser leaves it: the few kinds of IR that it can hold."""

from typing import NamedTuple


class Buffer:
    """An operand's memory. The optimiser may raise the alignment of a local or a global."""

    def __init__(self, role: str, kind: str, length: int, align: int) -> None:
        self.role = role  # "dst", "src" or "x".
        self.kind = kind  # "ptr", "global", "stack" or "const".
        self.length = length
        self.size = -(-length // align) * align
        self.align = align
        self.is_filled = role != "dst"  # Whether use() gets it first, if it is a local.

    def load_flags(self) -> tuple[str, ...]:
        return () if self.kind == "ptr" else ("dereferenceable",)


class Address(NamedTuple):
    buffer: Buffer
    offset: int
    align: int  # As written on the instruction.


class Marker(NamedTuple):
    """What happens to a local: "start" or "end" of its lifetime, or "use"."""

    event: str
    buffer: Buffer


class Intrinsic(NamedTuple):
    """A memcpy or a memmove from `src`, or a memset of `fill`, where None is the argument."""

    op: str
    size: int
    dst: Address
    src: Address | None
    fill: int | None


class Move(NamedTuple):
    """One store: of what a load from `src` gave, or else of `value`.

    With neither, it stores part of the argument's low byte repeated over `widest` bytes.
    """

    size: int
    dst: Address
    src: Address | None
    value: int | None
    widest: int
    volatile: bool


Step = Marker | Intrinsic | Move


class Program(NamedTuple):
    buffers: list[Buffer]
    takes_value: bool  # Whether an int follows the pointers among the parameters.
    steps: list[Step]
    # If there are any, they run in place of `steps` when the destination is above the source.
    backward: list[Step]
    mechanism: str  # What became of the operation, if it is no longer an intrinsic.
