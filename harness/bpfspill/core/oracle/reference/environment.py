"""What a run asks of the world around the program."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from bpfspill.core.oracle.reference.promises import NO_PROMISE, Promise
from bpfspill.core.oracle.reference.storage import Source, Storage
from bpfspill.core.oracle.reference.values import Value
from bpfspill.llvm.formats.ir import Function, Instruction, Type

if TYPE_CHECKING:
    from bpfspill.core.oracle.reference.routine import Block


class Site:
    """A place where a value enters the program: a parameter, a load or a call."""

    def __init__(
        self, function: Function, name: str, held: Type, promise: Promise = NO_PROMISE
    ) -> None:
        # `name` is that of the value in the IR.
        self.function, self.name, self.type, self.promise = function, name, held, promise


class Argument(NamedTuple):
    type: Type
    attributes: tuple[str, ...] = ()


class CallSite(NamedTuple):
    instruction: Instruction
    arguments: Sequence[Argument]
    result: Site
    # Those of the result.
    attributes: tuple[str, ...] = ()
    may_write: bool = True
    returns: bool = True


class Environment(Protocol):
    def read(self, site: Site, source: Source, offset: int, size: int) -> bytes:
        """The content of bytes that the program is the first to read."""

    def sets(self, variable: Storage) -> bool:
        """Whether a global that may hold anything is to hold something else than it starts with."""

    def call(self, site: CallSite, callee: int | str, arguments: Sequence[Value]) -> Value:
        """Stands for a helper, by its number, or for an extern function."""

    def leaves(self, block: "Block", frame: list[Value]) -> None:
        """Is told each time that a block has run, unless the block is settled."""
