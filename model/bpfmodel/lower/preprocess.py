"""Replaces loads from a global by its initial bytes. Predicts BPFDAGToDAGISel::PreprocessLoad.

The constant also takes the place of the load's chain, so it is put in a register even where an
immediate would do.
"""

from bpfmodel.lower import behaviours
from bpfmodel.lower.block import Block
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import ADD, ADDRESS, LOAD, STORE, Op
from bpfmodel.lower.optimise import constant_value
from bpfmodel.lower.program import Buffer


def fold_initial_values(block: Block) -> None:
    graph = block.graph
    folded = {
        symbol: buffer for symbol, buffer in block.globals.items() if _is_folded(graph, buffer)
    }
    if not folded:
        return
    for load in [op for op in graph.ops if op.kind == LOAD]:
        base, offset = load.pointer(), 0
        if base.kind == ADD:
            base, offset = base.operand(0), base.operand(1).number
        buffer = folded.get(base.operand(0).number) if base.kind == ADDRESS else None
        if buffer is None or load.deleted:
            continue
        if load.access.volatile and graph.target.has(behaviours.VOLATILE_LOADS_STAY):
            continue
        if buffer.kind == "const":
            value = constant_value(offset, load.access.size, graph.target.big_endian)
        else:
            value = 0
            block.add_fault("miscompile")
        _replace(block, load, value)
    graph.remove_unused()


def _is_folded(graph: Graph, buffer: Buffer) -> bool:
    """It takes a struct with fields. Zeros with no padding are one constant instead."""
    if buffer.kind == "const":
        return True
    return buffer.is_padded and graph.target.has(behaviours.FOLDS_WRITABLE_GLOBALS)


def _replace(block: Block, load: Op, value: int) -> None:
    graph = block.graph
    width = 64 if graph.target.has(behaviours.FOLDED_LOADS_ARE_64_BITS) else load.width
    for user in load.users():
        stores_all = user.kind == STORE and user.access.size * 8 == load.width
        if stores_all and user.operand(1) is load and width > load.width:
            user.number = 1
            block.add_fault("miscompile")
    constant = graph.constant(value, width)
    graph.replace(load, constant, constant)
    graph.delete(load)
