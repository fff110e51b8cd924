"""Turns the program into a first DAG for each block. Predicts SelectionDAGBuilder."""

from bpfmodel.lower import ops
from bpfmodel.lower.block import Block
from bpfmodel.lower.expand import expand
from bpfmodel.lower.fold import truncate
from bpfmodel.lower.inline import repeated
from bpfmodel.lower.ops import Access, Op
from bpfmodel.lower.program import Intrinsic, Marker, Move, Program, Step
from bpfmodel.lower.target import Target
from bpfmodel.mir import Slot


def build(program: Program, target: Target, may_leave_gap: bool) -> list[Block]:
    if not program.backward:
        only = _filled(Block(program, target, may_leave_gap), program.steps)
        only.end(ops.RETURN, [])
        return [only]
    test, up, down, done = [Block(program, target, may_leave_gap) for _ in range(4)]
    _filled(up, program.steps)
    _filled(down, program.backward)
    pointers = [test.base(buffer) for buffer in program.buffers]
    test.end(ops.BRANCH_IF, [*pointers, test.graph.label("%bb.2")])
    test.end(ops.BRANCH, [test.graph.label("%bb.1")])
    up.end(ops.BRANCH, [up.graph.label("%bb.3")])
    done.end(ops.RETURN, [])
    test.successors, up.successors, down.successors = (1, 2), (3,), (3,)
    return [test, up, down, done]


def _filled(block: Block, steps: list[Step]) -> Block:
    for step in steps:
        block.graph.order += 1
        if isinstance(step, Marker):
            _marker(block, step)
        elif isinstance(step, Intrinsic):
            expand(block, step)
        else:
            _move(block, step)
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
    flags = ("volatile",) if move.volatile else ()
    value = _moved_value(block, move, flags)
    access = Access(move.size, move.dst.align, 0, flags)
    graph.set_root(graph.store(graph.root, value, block.pointer(move.dst), access))


def _moved_value(block: Block, move: Move, flags: tuple[str, ...]) -> Op:
    graph, width = block.graph, move.size * 8
    if move.src is not None:
        access = Access(move.size, move.src.align, 0, flags + move.src.buffer.load_flags())
        if move.volatile:  # Their chain fixes the order, so they needn't wait to be widened.
            width = max(width, graph.target.narrowest)
        graph.set_root(graph.load(width, graph.root, block.pointer(move.src), access))
        return graph.root
    if move.value is not None:
        return graph.constant(move.value, width)
    return truncate(graph, repeated(graph, block.fill_byte(None), move.widest), width)
