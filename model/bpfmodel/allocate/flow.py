"""The shape of a function's control flow."""

from bpfmodel.mir import Block, Function


def predecessors(function: Function) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {block.number: [] for block in function.blocks}
    for block in function.blocks:
        for successor in block.successors:
            found[successor].append(block.number)
    return found


def depth_first(function: Function) -> list[Block]:
    """The blocks that can be reached, each before those first found through it."""
    unvisited = {block.number: block for block in function.blocks}
    order = []
    pending = [function.blocks[0].number]
    while pending:
        block = unvisited.pop(pending.pop(), None)
        if block is not None:
            order.append(block)
            pending.extend(reversed(block.successors))
    return order
