"""Rewrites what BPF can't do: misaligned accesses become halves, until they are aligned."""

from bpfmodel.lower.fold import binary, offset_by, shift
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import ADDRESS, GLOBAL, LOAD, OR, SHL, SRL, STORE, Access, Op


def legalise(graph: Graph) -> None:
    """Predicts SelectionDAG::Legalize: sweeps from the newest node, then over what that made."""
    graph.sort()
    start = 0
    while start < len(graph.ops):
        end = len(graph.ops)
        for index in range(end - 1, start - 1, -1):
            op = graph.ops[index]
            if op.deleted or op is graph.entry:
                continue
            if op.uses:
                _legalise_op(graph, op)
            if not op.uses:
                graph.delete(op)
        start = end
    graph.remove_unused()


def _legalise_op(graph: Graph, op: Op) -> None:
    graph.order = op.order
    if op.kind == GLOBAL:
        symbol = graph.label(graph.labels[op.number])
        graph.replace(op, graph.node(ADDRESS, 64, [symbol]), None)
    elif op.kind == LOAD and not graph.target.allows(op.access):
        _split_load(graph, op)
    elif op.kind == STORE and not graph.target.allows(op.access):
        _split_store(graph, op)


def _halves(access: Access) -> tuple[Access, Access]:
    size = access.size // 2
    return access.part(0, size), access.part(size, size)


def _split_load(graph: Graph, load: Op) -> None:
    """Predicts expandUnalignedLoad."""
    chain, pointer, width = load.operand(0), load.pointer(), load.width
    first, second = _halves(load.access)
    big_endian = graph.target.big_endian
    # The low half is always zero-extended. The high half is if the whole load was.
    all_zeroed = load.number == 1 or load.access.size * 8 == width
    one = graph.load(width, chain, pointer, first, all_zeroed or not big_endian)
    two = graph.load(
        width, chain, offset_by(graph, pointer, first.size), second, all_zeroed or big_endian
    )
    high, lower = (one, two) if big_endian else (two, one)
    value = binary(graph, OR, shift(graph, SHL, high, first.size * 8), lower)
    done = graph.token_factor([lower, high])
    graph.replace(load, value, None)
    graph.replace(load, None, done)


def _split_store(graph: Graph, store: Op) -> None:
    """Predicts expandUnalignedStore."""
    chain, value, pointer = store.operand(0), store.operand(1), store.pointer()
    first, second = _halves(store.access)
    high = shift(graph, SRL, value, first.size * 8)
    early, late = (high, value) if graph.target.big_endian else (value, high)
    one = graph.store(chain, early, pointer, first)
    two = graph.store(chain, late, offset_by(graph, pointer, first.size), second)
    graph.replace(store, None, graph.token_factor([one, two]))
