"""A shortcut, not a part of LLVM: most pieces of a long operation are copied, not lowered.

What it skips. `Inliner.leave_gap` keeps the first few pieces and the last few. Only those are
combined, legalised and selected. `fill_gap` then copies the selected nodes of the piece before the
gap, the template, once for each missing piece, with the offsets moved on. Scheduling and all later
stages see the whole DAG.

Why it is exact. The middle pieces have one size and the same alignments up to that size. They
share no node but the base addresses, constants and TokenFactors, so the same rules apply to each
in the same order. `leave_gap` leaves no gap where that could fail: where the values differ, where
an offset doesn't fit its instruction, or where a limit of the combiner falls among the pieces.
What remains is the order of each TokenFactor's operands, which is read off the template's two
neighbours. If they don't show it, `lower` starts again with every piece.

How it is tested. tests/model/lower/test_stretch.py compares the DAG with the one from
`lower(..., every_piece=True)`. Every comparison with a real compiler uses the shortcut too.
"""

from typing import NamedTuple

from bpfmodel.dag import Dag, Node, Value
from bpfmodel.lower.combine.chains import INLINE_LIMIT


class Gap(NamedTuple):
    """`missing` pieces of `size` bytes are left out after the one at these two offsets."""

    load_offset: int
    store_offset: int
    size: int
    missing: int


def fill_gap(dag: Dag, gap: Gap) -> bool:
    """Adds the missing pieces. False if the DAG doesn't show where their chains belong."""
    pieces = _pieces(dag, gap)
    template = [node for node in dag.nodes if pieces.get(node) == 0]
    position = {node: index for index, node in enumerate(template)}
    token_factors = [node for node in dag.nodes if node.opcode == "TokenFactor"]
    copies = _copies(template, position, gap)
    for token_factor in token_factors:
        chains = [operand for operand in token_factor.operands if isinstance(operand, Value)]
        filled = _filled(chains, [pieces.get(chain.node) for chain in chains], position, copies)
        if filled is None or len(filled) > INLINE_LIMIT:
            return False
        token_factor.operands = [*filled]
    for copy in copies:
        dag.nodes.extend(copy)
    return True


def _offset_index(node: Node) -> int:
    """Where a load or a store has its offset among its operands; 0 for other nodes."""
    if node.opcode.startswith("ST"):
        return 2
    return 1 if node.opcode.startswith("LD") and len(node.types) == 2 else 0


def _pieces(dag: Dag, gap: Gap) -> dict[Node, int]:
    """The piece of each access and of what is computed from it, counted from the template."""
    pieces: dict[Node, int] = {}
    for node in dag.nodes:
        index = _offset_index(node)
        offset = node.operands[index] if index else None
        if isinstance(offset, int):
            piece = (offset - (gap.load_offset if index == 1 else gap.store_offset)) // gap.size
            pieces[node] = piece - gap.missing if piece > 0 else piece
        elif node.opcode != "TokenFactor":
            for operand in node.operands:
                if isinstance(operand, Value) and operand.node in pieces:
                    pieces[node] = pieces[operand.node]
    return pieces


def _copies(template: list[Node], position: dict[Node, int], gap: Gap) -> list[list[Node]]:
    copies: list[list[Node]] = [[] for _ in range(gap.missing)]
    for node in template:
        inner = [
            (index, position[operand.node], operand.result)
            for index, operand in enumerate(node.operands)
            if isinstance(operand, Value) and operand.node in position
        ]
        at = _offset_index(node)
        offset = node.operands[at] if at else None
        distance = 0
        for copy in copies:
            operands = node.operands.copy()
            for index, source, result in inner:
                operands[index] = Value(copy[source], result)
            if isinstance(offset, int):
                distance += gap.size
                operands[at] = offset + distance
            copy.append(Node(node.opcode, node.types, operands, node.order, node.memory))
    return copies


def _filled(
    chains: list[Value],
    pieces: list[int | None],
    position: dict[Node, int],
    copies: list[list[Node]],
) -> list[Value] | None:
    """A TokenFactor's operands, with the copies' chains added beside the template's.

    Each run of the template's chains must lie between equally long runs of its two neighbours.
    The copies go on the side of the later neighbour. None if a run lies anywhere else.
    """
    filled: list[Value] = []
    start = 0
    while start < len(chains):
        end = start + 1
        while end < len(chains) and pieces[end] == pieces[start]:
            end += 1
        run = chains[start:end]
        if pieces[start] == 0:
            before, after = pieces[max(0, start - len(run)) : start], pieces[end : end + len(run)]
            places = [(position[chain.node], chain.result) for chain in run]
            earlier, later = [-1] * len(run), [1] * len(run)
            if before == earlier and after == later:
                run = run + _runs(copies, places)
            elif before == later and after == earlier:
                run = _runs(copies[::-1], places) + run
            else:
                return None
        filled += run
        start = end
    return filled


def _runs(copies: list[list[Node]], places: list[tuple[int, int]]) -> list[Value]:
    return [Value(copy[index], result) for copy in copies for index, result in places]
