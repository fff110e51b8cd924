"""Replaces loads from a constant by its bytes. Predicts BPFDAGToDAGISel::PreprocessLoad.

The constant also takes the place of the load's chain, so it is put in a register even where an
immediate would do.
"""

from bpfmodel.lower import behaviours
from bpfmodel.lower.block import Block
from bpfmodel.lower.known import base_and_offset
from bpfmodel.lower.ops import ADDRESS, LOAD, STORE, Op
from bpfmodel.lower.optimise import constant_value


def fold_constant_loads(block: Block) -> None:
    graph = block.graph
    constants = [symbol for symbol, buffer in graph.globals.items() if buffer.kind == "const"]
    if not constants:
        return
    for load in [op for op in graph.ops if op.kind == LOAD]:
        base, offset = base_and_offset(graph, load.pointer())
        if base.kind == ADDRESS and base.operand(0).number in constants:
            _replace(block, load, constant_value(offset, load.access.size, graph.target.big_endian))
    graph.remove_unused()


def _replace(block: Block, load: Op, value: int) -> None:
    graph = block.graph
    width = 64 if graph.target.has(behaviours.FOLDED_LOADS_ARE_64_BITS) else load.width
    for user in load.users():
        stores_all = user.kind == STORE and user.access.size * 8 == load.width
        if stores_all and user.operand(1) is load and width > load.width:
            user.access = user.access.part(0, 8)
            block.faults = ("miscompile",)
    constant = graph.constant(value, width)
    graph.replace(load, constant, constant)
    graph.delete(load)
