"""Predicts SplitEditor::hoistCopies: which copies of one value back to the remainder are needed.

Each will probably become a store, and one store does for all that it dominates. So none is needed
if the remainder holds the value's own definition, and one is if it dominates the others. Failing
that, they are all replaced by one at the end of their nearest common dominator, taken out of as
many loops as possible, unless that block runs more often than they do.
"""

from bpfmodel.machine.code import Block
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.loops import Loops
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.ranges import Interval, Value


class Plan:
    def __init__(self, needless: list[Value], hoist_to: Block | None = None) -> None:
        self.needless = needless
        # The block that gets a new copy.
        self.hoist_to = hoist_to


def plan_back_copies(state: State, parent: Interval, value: Value, copies: list[Value]) -> Plan:
    """`copies` are in the order that they were made, with the value's own definition last."""
    if copies[-1].point is value.point:
        return Plan(copies[:-1])
    tree = state.function.analysis(Dominators)
    common, saving = copies[0].point.block, 0
    for copy in copies:
        # LLVM leaves out a copy in the common dominator of those before it, and so the first.
        if copy.point.block is not common:
            saving += state.blocks.frequency[copy.point.block.number]
            common = tree.common(common, copy.point.block)
    dominated = _dominated(copies, tree)
    if len(dominated) == len(copies) - 1:
        return Plan(dominated)
    target = _out_of_loops(common, value.point.block, tree, state.function.analysis(Loops))
    is_too_early = state.is_too_early(state.blocks.last_insert_point(parent, target), value)
    if is_too_early or state.blocks.frequency[target.number] > saving:
        return Plan(dominated)
    return Plan(list(copies), target)


def _dominated(copies: list[Value], tree: Dominators) -> list[Value]:
    """In the tree's pre-order, only the latest copy that was kept can dominate the next."""
    found: list[Value] = []
    kept: Block | None = None
    for copy in sorted(copies, key=lambda copy: (tree.place(copy.point.block), copy.point.n)):
        if kept is not None and tree.dominates(kept, copy.point.block):
            found.append(copy)
        else:
            kept = copy.point.block
    return found


def _out_of_loops(block: Block, home: Block, tree: Dominators, loops: Loops) -> Block:
    """Steps to the dominator of each loop's header, as far as the value's own block and loop."""
    steps = [block]
    while (loop := loops.loop_of(steps[-1])) is not None and loop is not loops.loop_of(home):
        outside = tree.parent(loop.header)
        if outside is None or not tree.dominates(home, outside):
            return min(steps, key=loops.depth)
        steps.append(outside)
    return steps[-1]
