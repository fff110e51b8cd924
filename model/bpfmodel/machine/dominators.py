"""Dominator and post-dominator trees."""

from bpfmodel.machine.code import Block
from bpfmodel.machine.flow import Edges, predecessors, successors, walk
from bpfmodel.machine.function import MachineFunction


class Tree:
    """A node's children are in the order that a depth-first search meets them, as in LLVM."""

    def __init__(self, root: Block, forward: Edges, backward: Edges, count: int) -> None:
        self.root = root
        entered, left = walk(root, forward, set())
        self._parents: list[Block | None] = [None] * count
        for block, dominator in immediate_dominators(left, backward).items():
            self._parents[block.number] = dominator
        self._children: list[list[Block]] = [[] for _ in range(count)]
        for block in entered:
            parent = self._parents[block.number]
            if parent is not None:
                self._children[parent.number].append(block)
        # A subtree is a run of the pre-order. A block that can't be reached has no place in it.
        self.pre_order, self.post_order = walk(root, self.children, set())
        self._places = [-1] * count
        self._sizes = [1] * count
        for place, block in enumerate(self.pre_order):
            self._places[block.number] = place
        for block in self.post_order:
            parent = self._parents[block.number]
            if parent is not None:
                self._sizes[parent.number] += self._sizes[block.number]

    def parent(self, block: Block) -> Block | None:
        return self._parents[block.number]

    def children(self, block: Block) -> list[Block]:
        return self._children[block.number]

    def place(self, block: Block) -> int:
        """Its position in the pre-order."""
        return self._places[block.number]

    def is_reachable(self, block: Block) -> bool:
        return self._places[block.number] >= 0

    def dominates(self, above: Block, below: Block) -> bool:
        """Every block dominates itself, and those that can't be reached."""
        start, place = self._places[above.number], self._places[below.number]
        return place < 0 or 0 <= start <= place < start + self._sizes[above.number]

    def common(self, first: Block, second: Block) -> Block:
        """The nearest block that dominates both."""
        while not self.dominates(first, second):
            first = self._parents[first.number] or self.root
        return first


class Dominators(Tree):
    def __init__(self, function: MachineFunction) -> None:
        super().__init__(function.blocks[0], successors, predecessors, function.block_count)


class PostDominators(Tree):
    """Its root is no block of the function, but one that every exit is taken to lead to."""

    def __init__(self, function: MachineFunction) -> None:
        root = Block(function.block_count)
        root.predecessors = _exits(function)
        exits = set(root.predecessors)

        def onward(block: Block) -> list[Block]:
            return [*block.successors, root] if block in exits else block.successors

        super().__init__(root, predecessors, onward, function.block_count + 1)


def _exits(function: MachineFunction) -> list[Block]:
    """An endless loop counts as left at the last block that a search into it finds."""
    exits = [block for block in function.blocks if not block.successors]
    seen: set[Block] = set()
    for block in exits:
        walk(block, predecessors, seen)
    places = {block: place for place, block in enumerate(function.blocks)}

    def last_in_layout_first(block: Block) -> list[Block]:
        return sorted(block.successors, key=lambda successor: -places[successor])

    endless = []
    for block in function.blocks:
        if block not in seen:
            endless.append(walk(block, last_in_layout_first, set(seen))[0][-1])
            walk(endless[-1], predecessors, seen)
    for block in list(endless):
        if any(other in endless for other in walk(block, successors, set())[0][1:]):
            endless.remove(block)
    return exits + endless


def immediate_dominators(post_order: list[Block], backward: Edges) -> dict[Block, Block]:
    """Narrows a guess until it holds, over places in the post-order, where a dominator is later."""
    places = {block: place for place, block in enumerate(post_order)}
    # Deepest first, so that the many ways into one exit take one climb between them.
    sources = [sorted([places.get(source, -1) for source in backward(b)]) for b in post_order]
    root = len(post_order) - 1
    guesses = [-1] * root + [root]
    changed = True
    while changed:
        changed = False
        for place in range(root - 1, -1, -1):
            guess = -1
            for source in sources[place]:
                if source >= 0 and guesses[source] >= 0:
                    guess = source if guess < 0 else _meet(guesses, guess, source)
            changed = changed or guess != guesses[place]
            guesses[place] = guess
    return {post_order[place]: post_order[guesses[place]] for place in range(root)}


def _meet(parents: list[int], first: int, second: int) -> int:
    while first != second:
        if first < second:
            first = parents[first]
        else:
            second = parents[second]
    return first
