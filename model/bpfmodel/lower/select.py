"""Chooses a machine instruction for each node. Predicts BPFDAGToDAGISel and BPFInstrInfo.td."""

from typing import Final

from bpfmodel import behaviours
from bpfmodel.dag import Dag, Node, Value
from bpfmodel.lower import ops
from bpfmodel.lower.bits import fits, signed
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import adds_constant
from bpfmodel.lower.ops import Op
from bpfmodel.lower.target import MAX_OFFSET
from bpfmodel.mir import Operand, Slot

_SIZES: Final = {1: "B", 2: "H", 4: "W", 8: "D"}
_ALU: Final = {
    ops.ADD: "ADD",
    ops.MUL: "MUL",
    ops.AND: "AND",
    ops.OR: "OR",
    ops.SHL: "SLL",
    ops.SRL: "SRL",
}
_I32: Final = ("i32",)
_I64: Final = ("i64",)
_CHAIN: Final = ("ch",)
_GLUED: Final = ("ch", "glue")
_SUB_32: Final = 1

Operands = list[Value | Operand]


def select(graph: Graph, block: int, successors: tuple[int, ...]) -> Dag:
    selector = _Selector(graph)
    graph.sort()
    for op in graph.ops:
        if op.kind >= ops.TOKEN_FACTOR:
            selector.chosen[op] = selector.chained(op)
    return Dag(block, selector.nodes, selector.chosen[graph.root], successors, ())


class _Selector:
    """Nodes with a chain are selected in order; arithmetic when something needs its value."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.target = graph.target
        self.nodes: list[Node] = []
        self.low_halves: dict[Op, Value] = {}
        self.undefined: Value | None = None
        self.chosen: dict[Op, Node] = {
            graph.entry: self.node("EntryToken", _GLUED, [], graph.entry)
        }

    def node(self, opcode: str, types: tuple[str, ...], operands: Operands, op: Op) -> Node:
        node = Node(opcode, types, operands, op.order, ())
        self.nodes.append(node)
        return node

    def value(self, op: Op) -> Value:
        node = self.chosen.get(op)
        if node is None:
            node = self.chosen[op] = self.computed(op)
        return Value(node, 0)

    def chain(self, op: Op) -> Value:
        if op.is_constant():  # What is left of a folded load.
            return self.value(op)
        node = self.chosen[op]
        return Value(node, 0 if node.types[0] == "ch" else 1)

    def glue(self, op: Op) -> Value:
        node = self.chosen[op]
        return Value(node, len(node.types) - 1)

    def label(self, op: Op) -> Operand:
        return self.graph.labels[op.number]

    def low_half(self, op: Op, user: Op) -> Value:
        half = self.low_halves.get(op)
        if half is None:
            node = self.node("EXTRACT_SUBREG", _I32, [self.value(op), _SUB_32], user)
            half = self.low_halves[op] = Value(node, 0)
        return half

    def computed(self, op: Op) -> Node:
        kind, wide = op.kind, op.width == 64
        if op.is_constant():
            number = signed(op.number, op.width)
            if not wide:
                return self.node("MOV_ri_32", _I32, [number], op)
            return self.node("MOV_ri" if _is_immediate(op) else "LD_imm64", _I64, [number], op)
        if kind == ops.FRAME:
            return self.node("MOV_rr", _I64, [Slot(op.number)], op)
        if kind == ops.ADDRESS:
            opcode = "LDIMM64" if self.target.has(behaviours.ADDRESS_PSEUDO) else "LD_imm64"
            return self.node(opcode, _I64, [self.label(op.operand(0))], op)
        if kind == ops.UNDEF:
            return self.node("IMPLICIT_DEF", _I64 if wide else _I32, [], op)
        if kind == ops.TRUNCATE:
            return self.low_half(op.operand(0), op).node
        if kind == ops.ANY_EXTEND:
            self.undefined = self.undefined or Value(self.node("IMPLICIT_DEF", _I64, [], op), 0)
            return self.node(
                "INSERT_SUBREG", _I64, [self.undefined, self.value(op.operand(0)), _SUB_32], op
            )
        if kind == ops.ZERO_EXTEND:
            return self.node("MOV_32_64", _I64, [self.value(op.operand(0))], op)
        return self.arithmetic(op)

    def arithmetic(self, op: Op) -> Node:
        left, right = op.operand(0), op.operand(1)
        if left.kind == ops.FRAME and self.is_offset(op):
            return self.node("FI_ri", _I64, [Slot(left.number), right.number], op)
        suffix, types = ("", _I64) if op.width == 64 else ("_32", _I32)
        if _is_immediate(right):
            operands: Operands = [self.value(left), signed(right.number, right.width)]
            return self.node(f"{_ALU[op.kind]}_ri{suffix}", types, operands, op)
        return self.node(
            f"{_ALU[op.kind]}_rr{suffix}", types, [self.value(left), self.value(right)], op
        )

    def is_offset(self, pointer: Op) -> bool:
        return adds_constant(self.graph, pointer) and pointer.operand(1).number <= MAX_OFFSET

    def address(self, pointer: Op) -> Operands:
        """Predicts SelectAddr."""
        offset = 0
        if self.is_offset(pointer):
            pointer, offset = pointer.operand(0), pointer.operand(1).number
        return [Slot(pointer.number) if pointer.kind == ops.FRAME else self.value(pointer), offset]

    def chained(self, op: Op) -> Node:
        kind = op.kind
        if kind == ops.TOKEN_FACTOR:
            return self.node("TokenFactor", _CHAIN, [self.chain(e.source) for e in op.edges], op)
        if kind == ops.LOAD:
            return self.load(op)
        if kind == ops.STORE:
            return self.store(op)
        return self.control(op)

    def load(self, op: Op) -> Node:
        operands = self.address(op.pointer())
        operands.append(self.chain(op.operand(0)))
        narrow = self.target.alu32 and op.access.size < 8
        opcode = "LD" + _SIZES[op.access.size] + ("32" if narrow else "")
        load = self.node(opcode, ("i32", "ch") if narrow else ("i64", "ch"), operands, op)
        load.memory = op.access.flags
        if not narrow or op.width == 32:
            return load
        operands = [Value(load, 0), _SUB_32, Value(load, 1)]
        if self.target.has(behaviours.SUBREG_TO_REG_IMMEDIATE):
            operands.insert(0, 0)
        return self.node("SUBREG_TO_REG", ("i64", "ch"), operands, op)

    def store(self, op: Op) -> Node:
        value, size = op.operand(1), op.access.size
        opcode = "ST" + _SIZES[size]
        stored: Value | Operand
        fits_store = (
            _is_immediate(value) if size == 8 else value.is_constant() and fits(value.number, 32)
        )
        if self.target.profile.cpu == "v4" and fits_store:
            opcode, stored = opcode + "_imm", value.number
        elif self.target.alu32 and size < 8:
            opcode += "32"
            stored = self.value(value) if value.width == 32 else self.low_half(value, op)
        else:
            stored = self.value(value)
        store = self.node(
            opcode, _CHAIN, [stored, *self.address(op.pointer()), self.chain(op.operand(0))], op
        )
        store.memory = op.access.flags
        return store

    def control(self, op: Op) -> Node:
        kind, before = op.kind, op.operand(0)
        chain = self.chain(before)
        glue: Operands = [self.glue(before)] if before.kind in _GLUED_TO.get(kind, ()) else []
        if kind == ops.COPY_FROM:
            types = (f"i{op.width}", "ch", "glue") if glue else (f"i{op.width}", "ch")
            return self.node("CopyFromReg", types, [chain, self.label(op.operand(1)), *glue], op)
        if kind == ops.COPY_TO:
            operands: Operands = [chain, self.label(op.operand(1)), self.value(op.operand(2))]
            return self.node("CopyToReg", _GLUED, operands + glue, op)
        if kind == ops.LIFETIME_START or kind == ops.LIFETIME_END:
            opcode = "lifetime.start" if kind == ops.LIFETIME_START else "lifetime.end"
            return self.node(opcode, _CHAIN, [chain, self.label(op.operand(1))], op)
        if kind == ops.CALL_START or kind == ops.CALL_END:
            opcode = "ADJCALLSTACKDOWN" if kind == ops.CALL_START else "ADJCALLSTACKUP"
            return self.node(opcode, ("i64", "ch", "glue"), [0, 0, chain, *glue], op)
        if kind == ops.CALL:
            operands = [self.label(operand) for operand in op.operands()[1:]]
            return self.node("JAL", _GLUED, [*operands, chain, *glue], op)
        if kind == ops.MEMCPY:
            operands = [self.value(op.operand(1)), self.value(op.operand(2))]
            return self.node(
                "MEMCPY", _CHAIN, [*operands, op.operand(3).number, op.operand(4).number, chain], op
            )
        if kind == ops.BRANCH_IF:
            operands = [self.value(op.operand(1)), self.value(op.operand(2))]
            return self.node("JUGT_rr", _CHAIN, [*operands, self.label(op.operand(3)), chain], op)
        if kind == ops.BRANCH:
            return self.node("JMP", _CHAIN, [self.label(op.operand(1)), chain], op)
        return self.node("RET", _CHAIN, [chain], op)


_GLUED_TO: Final = {
    ops.COPY_TO: (ops.COPY_TO,),
    ops.CALL: (ops.COPY_TO,),
    ops.CALL_END: (ops.CALL,),
    ops.COPY_FROM: (ops.CALL_END,),
}


def _is_immediate(op: Op) -> bool:
    return op.is_constant() and (op.width < 64 or -(1 << 31) <= op.number < 1 << 31)
