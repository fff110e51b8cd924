"""Predicts HoistSpillHelper: once all is allocated, each value is stored as seldom as possible.

A store is needless if another store of the same value dominates it. Then, from the leaves of the
dominator tree up to the value's own block, the stores below a block are replaced by one at its end
if that runs less often than they do together, or at most a ninth more where they are several.
Some sibling must hold the value in a register there.
"""

from typing import Final

from bpfmodel.machine.code import Block, Instruction
from bpfmodel.machine.dominators import Dominators
from bpfmodel.machine.opcodes import KILL
from bpfmodel.regalloc.edit import Editor
from bpfmodel.regalloc.greedy.blocks import percent
from bpfmodel.regalloc.greedy.slots import StoredValue
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.ranges import Interval

_MERGE_SHARE: Final = 90


class _Site:
    """A store that is there already, or else a sibling to store at the end of the block."""

    def __init__(self, block: Block, store: Instruction | None, sibling: Interval | None) -> None:
        self.block = block
        self.store = store
        self.sibling = sibling


class StoreHoister(Editor):
    def __init__(self, state: State) -> None:
        super().__init__(state.intervals)
        self.state = state
        self.tree = state.function.analysis(Dominators)
        # By the number of the original register.
        self.siblings: dict[int, list[Interval]] = {}
        for register in state.function.virtuals:
            piece = self.intervals.of(register) if register.defs else None
            if piece is not None and piece.original is not None:
                self.siblings.setdefault(piece.original.reg.number, []).append(piece)

    def came_apart(self, interval: Interval, parts: list[Interval]) -> None:
        for part in parts:
            part.assigned, part.is_local = interval.assigned, interval.is_local

    def discard(self, interval: Interval) -> None:
        interval.segments, interval.values = [], []

    def hoist(self, stored: StoredValue) -> None:
        if len(stored.stores) == 1 and stored.stores[0].block is stored.value.point.block:
            return
        sites = self._cheapest_sites(stored)
        kept = {site.store for site in sites}
        needless = [store for store in stored.stores if store not in kept]
        if needless:
            stored.slot.cover_original(stored.value)
        for site in sites:
            if site.sibling is not None:
                limit = self.state.blocks.last_insert_point(stored.slot.original, site.block)
                self.state.insert(stored.slot.store(site.sibling.reg), site.block, limit.instr)
        for store in needless:
            store.opcode = KILL
        self.remove_dead(needless)

    def _cheapest_sites(self, stored: StoredValue) -> list[_Site]:
        tree, home = self.tree, stored.value.point.block
        # The sites in the subtree of each block that is on the way from a store to the value.
        below: dict[Block, list[_Site]] = {}
        top: Block | None = None
        for store in sorted(stored.stores, key=lambda s: (tree.place(s.block), s.point.n)):
            if top is None or not tree.dominates(top, store.block):
                top = store.block
                below[top] = [_Site(top, store, None)]
        own = set(below)
        for block in own:
            while block is not home and (parent := tree.parent(block)) and parent not in below:
                block, below[parent] = parent, []
        for block in sorted(below, key=tree.place, reverse=True):
            sites = below[block] if block in own else self._merge(stored, block, below[block])
            parent = tree.parent(block)
            if block is home or parent is None:
                return sites
            below[parent] += sites
        return []

    def _merge(self, stored: StoredValue, block: Block, sites: list[_Site]) -> list[_Site]:
        blocks = self.state.blocks
        cost = blocks.frequency[block.number]
        if len(sites) > 1:
            cost = percent(cost, _MERGE_SHARE)
        if sum([blocks.frequency[site.block.number] for site in sites]) > cost:
            original = stored.slot.original
            limit = blocks.last_insert_point(original, block)
            if self.state.is_too_early(limit, stored.value):
                return sites
            for sibling in self.siblings.get(original.reg.number, []):
                if sibling.live_at(limit):
                    return [_Site(block, None, sibling)]
        return sites
