"""Natural loops, as in MachineLoopInfo, and cycles, as in MachineCycleInfo.

A loop's header dominates it. A cycle may have several entries, and its header is the one that a
depth-first search meets first. Where the flow is reducible they are the same.
"""

from bpfmodel.machine.branches import can_hoist_into
from bpfmodel.machine.code import Block
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.flow import reverse_post_order, walk
from bpfmodel.machine.function import MachineFunction


class Loop:
    def __init__(self, header: Block) -> None:
        self.header = header
        self.parent: Loop | None = None
        self.depth = 1
        # Both in reverse post-order. The blocks include those of the loops within.
        self.children: list[Loop] = []
        self.blocks: list[Block] = []
        self.members: set[Block] = set()

    def contains(self, block: Block) -> bool:
        return block in self.members

    def is_exiting(self, block: Block) -> bool:
        return any(successor not in self.members for successor in block.successors)

    def is_reducible(self) -> bool:
        others = [block for block in self.blocks if block is not self.header]
        return all(source in self.members for block in others for source in block.predecessors)

    def exits(self) -> list[Block]:
        return [to for block in self.blocks for to in block.successors if to not in self.members]

    def predecessor(self) -> Block | None:
        """The block from which it is entered, if there is only one."""
        outside = {block for block in self.header.predecessors if block not in self.members}
        return outside.pop() if len(outside) == 1 else None

    def preheader(self) -> Block | None:
        """That block, if it leads nowhere else and code may be hoisted into it."""
        source = self.predecessor()
        if source is None or len(source.successors) != 1 or not can_hoist_into(source):
            return None
        return source

    def outermost(self) -> "Loop":
        loop = self
        while loop.parent is not None:
            loop = loop.parent
        return loop


class Nest:
    def __init__(self, function: MachineFunction) -> None:
        self._innermost: list[Loop | None] = [None] * function.block_count
        # In post-order of their headers.
        self.top_level: list[Loop] = []

    def loop_of(self, block: Block) -> Loop | None:
        return self._innermost[block.number]

    def depth(self, block: Block) -> int:
        loop = self._innermost[block.number]
        return 0 if loop is None else loop.depth

    def is_header(self, block: Block) -> bool:
        loop = self._innermost[block.number]
        return loop is not None and loop.header is block

    def _gather(self, header: Block, places: list[int], sizes: list[int]) -> None:
        """Makes a loop of what leads back to the header from its own subtree. Inner loops first."""
        start = places[header.number]
        end = start + sizes[header.number]
        pending = [b for b in header.predecessors if start <= places[b.number] < end]
        if not pending:
            return
        loop = self._innermost[header.number] = Loop(header)
        seen = {header}
        while pending:
            block = pending.pop()
            if block in seen or not start <= places[block.number] < end:
                continue
            seen.add(block)
            pending += block.predecessors
            inner = self._innermost[block.number]
            if inner is None:
                self._innermost[block.number] = loop
            elif (top := inner.outermost()) is not loop:
                top.parent = loop

    def _find(self, function: MachineFunction, entered: list[Block], left: list[Block]) -> None:
        """`entered` and `left` are the pre-order and the post-order of a tree over the blocks."""
        places, sizes = [-1] * function.block_count, [0] * function.block_count
        for place, block in enumerate(entered):
            places[block.number] = place
        last_place = 0
        for block in left:
            last_place = max(last_place, places[block.number])
            sizes[block.number] = last_place + 1 - places[block.number]
        for block in left:
            self._gather(block, places, sizes)
        for block in reverse_post_order(function):
            self._enrol(block)
        self.top_level.reverse()

    def _enrol(self, block: Block) -> None:
        loop = self._innermost[block.number]
        if loop is not None and loop.header is block:
            (self.top_level if loop.parent is None else loop.parent.children).append(loop)
            outer = loop.parent
            while outer is not None:
                loop.depth, outer = loop.depth + 1, outer.parent
        while loop is not None:
            loop.blocks.append(block)
            loop.members.add(block)
            loop = loop.parent


class Loops(Nest):
    def __init__(self, function: MachineFunction) -> None:
        super().__init__(function)
        tree = function.analysis(Dominators)
        self._find(function, tree.pre_order, tree.post_order)


class Cycles(Nest):
    def __init__(self, function: MachineFunction) -> None:
        super().__init__(function)
        entered, left = walk(function.blocks[0], _last_successor_first, set())
        self._find(function, entered, left)


def _last_successor_first(block: Block) -> list[Block]:
    return block.successors[::-1]
