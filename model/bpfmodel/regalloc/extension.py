"""Predicts LiveRangeCalc: makes an interval reach a point from the values that lead there.

Search backwards from the point until every path has met a value. If they all met the same one,
it is live through the blocks searched. Otherwise each of those blocks inherits the value of its
immediate dominator, unless a value from below that dominator arrives too: then it needs a phi
value. Phi values are numbered as they are found, so the order of the search is LLVM's.
"""

from typing import Final

from bpfmodel.machine.code import Block
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.points import BASE_SLOT, Point
from bpfmodel.regalloc.ranges import Interval, Value

# Up to this many blocks stay in the order that the search met them; more are sorted by number.
_FEW_BLOCKS: Final = 4


class _Entered:
    """A block that an interval must be live into, up to `kill` or else all the way through."""

    def __init__(self, interval: Interval, block: Block, kill: Point | None) -> None:
        self.interval = interval
        self.block = block
        self.kill = kill
        self.value: Value | None = None
        self.has_phi = False


class Extender:
    """It remembers what leaves each block, so it must be reset between overlapping intervals."""

    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        # By block number. None where the value comes from above and isn't known yet.
        self.leaving: dict[int, Value | None] = {}
        self.entered: list[_Entered] = []

    def reset(self) -> None:
        if self.leaving:
            self.leaving = {}
        if self.entered:
            self.entered = []

    def set_live_out(self, block: Block, value: Value | None) -> None:
        self.leaving[block.number] = value

    def add_live_in(self, interval: Interval, block: Block, kill: Point | None = None) -> None:
        self.entered.append(_Entered(interval, block, kill))

    def extend(self, interval: Interval, use: Point) -> None:
        home = block_ending_at(use)
        if interval.extend_in_block(home.start, use) is not None:
            return
        blocks, reaching = self._search(interval, home)
        kill = None if self.leaving.get(home.number, _UNSEEN) is None else use
        if len(blocks) > _FEW_BLOCKS:
            blocks.sort(key=_number)
        if len(reaching) > 1:
            self.entered = [_Entered(interval, b, kill if b is home else None) for b in blocks]
            self.calculate_values()
        elif reaching:
            for block in blocks:
                self._fill(interval, block, kill if block is home else None, reaching[0])

    def _search(self, interval: Interval, home: Block) -> tuple[list[Block], list[Value]]:
        """The blocks with no value of their own that lead to `home`, and up to two values met."""
        leaving = self.leaving
        blocks = [home]
        reaching: list[Value] = []
        for block in blocks:
            for source in block.predecessors:
                if source.number in leaving:
                    value = leaving[source.number]
                else:
                    value = interval.extend_in_block(source.start, source.end)
                    leaving[source.number] = value
                    if value is None and source is not home:
                        blocks.append(source)
                if value is not None and len(reaching) < 2 and value not in reaching:
                    reaching.append(value)
        return blocks, reaching

    def calculate_values(self) -> None:
        """Finds the value for each block given to `add_live_in`, and makes it live there."""
        if not self.entered:
            return
        dominators = self.function.analysis(Dominators)
        unsettled = True
        while unsettled:
            unsettled = False
            for entered in self.entered:
                if not entered.has_phi and self._inherit(entered, dominators):
                    unsettled = True
        for entered in self.entered:
            if entered.value is not None:
                self._fill(entered.interval, entered.block, entered.kill, entered.value)
        self.entered = []

    def _inherit(self, entered: _Entered, dominators: Dominators) -> bool:
        """Whether the block now has a phi value, or passes on another value than it did."""
        block, leaving = entered.block, self.leaving
        parent = dominators.parent(block)
        if (
            parent is None
            or parent.number not in leaving
            or self._merges(block, parent, dominators)
        ):
            entered.value, entered.has_phi = entered.interval.new_value(block.start), True
        elif leaving[parent.number] is not None:
            entered.value = leaving[parent.number]
        else:
            return False
        if entered.kill is not None or leaving.get(block.number) is entered.value:
            return entered.has_phi
        leaving[block.number] = entered.value
        return True

    def _merges(self, block: Block, parent: Block, dominators: Dominators) -> bool:
        inherited = self.leaving[parent.number]
        for source in block.predecessors:
            value = self.leaving.get(source.number)
            if value is None or value is inherited:
                continue
            if dominators.dominates(parent, value.point.block):
                return True
        return False

    def _fill(self, interval: Interval, block: Block, kill: Point | None, value: Value) -> None:
        interval.add_segment(block.start, block.end if kill is None else kill, value)
        if kill is None:
            self.leaving[block.number] = value


_UNSEEN: Final = Value(-1, Point(0))


def block_ending_at(end: Point) -> Block:
    """The block that a segment with this end stops in."""
    if end.n & 3 == BASE_SLOT and end.previous is not None:
        return end.previous.owner
    return end.block


def _number(block: Block) -> int:
    return block.number
