"""The selected DAG of a block. A real isel dump parses into these same types."""

from typing import NamedTuple

from bpfmodel.mir import Instr, Local, Operand, Reg


class Node:
    """A machine instruction, or a node such as TokenFactor or CopyToReg that selection keeps.

    Leaves that the scheduler passes over (constants, registers, frame indices, symbols) are not
    nodes: they stand among the operands as MIR operands. Opcodes and the order of operands are
    those of a dump. A call's register mask is no operand.
    """

    __slots__ = ("memory", "opcode", "operands", "order", "preserved", "types")

    def __init__(
        self,
        opcode: str,
        types: tuple[str, ...],
        operands: "list[Value | Operand]",
        order: int = 0,
        memory: tuple[str, ...] = (),
    ) -> None:
        self.opcode = opcode
        self.types = types  # One for each result: "i64", "i32", "ch" or "glue".
        self.operands = operands
        self.order = order  # The position of the IR instruction that it came from; 0 for none.
        self.memory = memory
        self.preserved: tuple[Reg, ...] = ()  # As in Instr.


class Value:
    """One result of a node."""

    __slots__ = ("node", "result")

    def __init__(self, node: Node, result: int = 0) -> None:
        self.node = node
        self.result = result


class Dag(NamedTuple):
    block: int
    nodes: list[Node]  # Oldest first.
    root: Node
    successors: tuple[int, ...] = ()
    phis: tuple[Instr, ...] = ()  # They are in the block before selection starts.
    # Where one value is copied to several registers, the copy that heads its list of uses.
    first_copies: tuple[Node, ...] = ()


class SelectedFunction(NamedTuple):
    name: str
    dags: list[Dag]
    # Each argument's physical register and the virtual one that CopyFromReg reads it from.
    live_ins: list[tuple[Reg, Reg]]
    locals: dict[int, Local]
    # The number and class of each virtual register in a phi.
    phi_classes: tuple[tuple[int, str], ...] = ()
