"""The combiner's worklist. Most of its rules depend on how many uses a node has at the moment
when it is visited, so the result depends on this order."""

from bpfmodel import behaviours
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.ops import COPY_FROM, LOAD, Op


class Worklist:
    """Predicts the worklist of DAGCombiner. Leaves are left off, as no rule applies to them."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.stack: list[Op] = []
        for op in graph.ops:
            op.combined = False
            self.push(op)

    def push(self, op: Op) -> None:
        """A node that is waiting already keeps its place."""
        if op.edges and not op.deleted and op is not self.graph.handle:
            self.graph.suspect(op)
            if not op.queued:
                op.queued = True
                self.stack.append(op)

    def push_users(self, op: Op) -> None:
        edge = op.newest_use
        while edge is not None:
            self.push(edge.user)
            edge = edge.older

    def push_with_users(self, op: Op) -> None:
        self.push_users(op)
        self.push(op)

    def pop(self) -> Op | None:
        """Predicts getNextWorklistEntry."""
        suspects = self.graph.suspects
        while suspects:
            op = suspects.pop()
            op.suspect = False
            if op.uses == 0 and not op.deleted:
                self.delete_unused(op)
        while self.stack:
            op = self.stack.pop()
            op.queued = False
            if not op.deleted:
                return op
        return None

    def delete_unused(self, first: Op) -> None:
        """Predicts recursivelyDeleteUnusedNodes: operands that survive are visited again."""
        if first.uses or first.deleted:
            return
        waiting = self.graph.new_mark()
        pending = [first]
        while pending:
            op = pending.pop()
            op.mark = 0
            if op.uses:
                self.push(op)
                continue
            for edge in self.graph.delete(op):
                operand = edge.source
                if operand.mark != waiting and operand.edges:
                    operand.mark = waiting
                    pending.append(operand)

    def delete_and_recombine(self, op: Op) -> None:
        if op.uses or op.deleted:
            return
        for edge in op.edges:
            operand = edge.source
            if operand.uses == 1 or operand.kind == LOAD or operand.kind == COPY_FROM:
                self.push(operand)
        self.graph.delete(op)

    def combine_to(self, op: Op, value: Op | None, chain: Op | None) -> Op:
        """Predicts CombineTo. It returns `op`, which tells the driver that all is done."""
        self.graph.replace(op, value, chain)
        if value is not None:
            self.push_with_users(value)
        if chain is not None:
            self.push_with_users(chain)
        self.delete_and_recombine(op)
        return op

    def commit(self, old: Op, new: Op) -> None:
        """Predicts CommitTargetLoweringOpt."""
        self.graph.replace(old, new, None)
        self.push_with_users(new)
        if self.graph.target.has(behaviours.COMMIT_DELETES_RECURSIVELY):
            self.delete_unused(old)
        else:
            self.delete_and_recombine(old)
