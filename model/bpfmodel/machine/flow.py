"""Walks of the control flow in LLVM's orders, and changes to its edges."""

from collections.abc import Callable

from bpfmodel.machine.code import CERTAIN, Block
from bpfmodel.machine.function import MachineFunction

Edges = Callable[[Block], list[Block]]


def successors(block: Block) -> list[Block]:
    return block.successors


def predecessors(block: Block) -> list[Block]:
    return block.predecessors


def walk(root: Block, edges: Edges, seen: set[Block]) -> tuple[list[Block], list[Block]]:
    """The blocks not yet seen that a depth-first search finds, in pre-order and in post-order."""
    entered, left = [root], []
    seen.add(root)
    path, pending = [root], [edges(root)[::-1]]
    while path:
        if not pending[-1]:
            left.append(path.pop())
            pending.pop()
        elif (block := pending[-1].pop()) not in seen:
            seen.add(block)
            entered.append(block)
            path.append(block)
            pending.append(edges(block)[::-1])
    return entered, left


def depth_first(function: MachineFunction) -> list[Block]:
    return walk(function.blocks[0], successors, set())[0]


def post_order(function: MachineFunction) -> list[Block]:
    return walk(function.blocks[0], successors, set())[1]


def reverse_post_order(function: MachineFunction) -> list[Block]:
    return post_order(function)[::-1]


def probability(part: int, whole: int) -> int:
    """A fraction as a BranchProbability holds it."""
    return (part * CERTAIN + whole // 2) // whole


def edge_probability(source: Block, target: Block) -> int:
    return source.probabilities[source.successors.index(target)]


def add_edge(source: Block, target: Block, share: int) -> None:
    source.successors.append(target)
    source.probabilities.append(share)
    target.predecessors.append(source)


def remove_edge(source: Block, target: Block) -> int:
    """Returns its probability. The other edges keep theirs."""
    position = source.successors.index(target)
    del source.successors[position]
    target.predecessors.remove(source)
    return source.probabilities.pop(position)


def redirect_edge(source: Block, old: Block, new: Block) -> None:
    """Predicts replaceSuccessor: the edge keeps its place, or joins one that is already there."""
    if new in source.successors:
        share = remove_edge(source, old)
        position = source.successors.index(new)
        source.probabilities[position] = min(CERTAIN, source.probabilities[position] + share)
    else:
        source.successors[source.successors.index(old)] = new
        old.predecessors.remove(source)
        new.predecessors.append(source)
