"""Turns the program into its first DAG. Predicts SelectionDAGBuilder."""

from bpfmodel.lower import ops
from bpfmodel.lower.block import Block
from bpfmodel.lower.expand import expand
from bpfmodel.lower.ops import Access
from bpfmodel.lower.program import Address, Intrinsic, Marker, Move, Program
from bpfmodel.lower.target import Target
from bpfmodel.mir import Slot


def build(program: Program, target: Target) -> Block:
    block = Block(program, target)
    graph = block.graph
    for step in program.steps:
        graph.order += 1
        if isinstance(step, Marker):
            _marker(block, step)
        elif isinstance(step, Intrinsic):
            expand(block, step)
        else:
            _move(block, step)
    graph.order += 1
    graph.set_root(graph.node(ops.RETURN, 0, [graph.root]))
    return block


def _marker(block: Block, marker: Marker) -> None:
    graph = block.graph
    address = block.base(marker.buffer)
    if marker.event == "use":
        block.call("@use", [address], False)
        return
    kind = ops.LIFETIME_START if marker.event == "start" else ops.LIFETIME_END
    graph.set_root(graph.node(kind, 0, [graph.root, graph.label(Slot(address.number))]))


def _move(block: Block, move: Move) -> None:
    graph = block.graph
    words = ("volatile",) if move.volatile else ()
    if move.src is None:
        value = graph.constant(move.value, move.size * 8)
    else:
        known = ("dereferenceable",) if _is_dereferenceable(move.src, move.size) else ()
        access = Access(move.size, move.src.align, 0, words + known)
        value = graph.load(move.size * 8, graph.root, block.pointer(move.src), access)
        graph.set_root(value)
        graph.order += 1
    access = Access(move.size, move.dst.align, 0, words)
    graph.set_root(graph.store(graph.root, value, block.pointer(move.dst), access))


def _is_dereferenceable(address: Address, size: int) -> bool:
    return address.buffer.kind != "ptr"
