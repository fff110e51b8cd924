"""Predicts RAGreedy::trySplit: which way an interval is split, and what may become of each piece.

One that stays within a block has its best window cut out. Any other is split around the cheapest
region and the compact one, or failing that around each stretch that has several uses.

So that splitting ends, the remainder is never split again, and a piece that is no smaller than its
parent is next split only in a way that makes it so.
"""

from typing import Final

from bpfmodel.regalloc.greedy.blocks import percent
from bpfmodel.regalloc.greedy.carving import carve_regions, isolate
from bpfmodel.regalloc.greedy.file import Order
from bpfmodel.regalloc.greedy.pieces import Split
from bpfmodel.regalloc.greedy.placement import Placement
from bpfmodel.regalloc.greedy.queue import NEW, SPILL, SPLIT_AGAIN
from bpfmodel.regalloc.greedy.recolouring import copies_of
from bpfmodel.regalloc.greedy.regions import NO_LIMIT, Region, Surveyor
from bpfmodel.regalloc.greedy.registers import Physical
from bpfmodel.regalloc.greedy.spans import REMAINDER
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.greedy.usage import Usage, count_blocks
from bpfmodel.regalloc.greedy.windows import best_window
from bpfmodel.regalloc.ranges import Interval
from bpfmodel.regalloc.remat import is_rematerialisable

# A split for a hint's sake must cost less than this percentage of the copies that it saves.
_HINT_SPLIT_SHARE: Final = 75
# With more segments than this, a value that can be rematerialised isn't worth a region.
_HUGE_INTERVAL: Final = 5000


class Splitter:
    """Its methods say whether they split. The new intervals are then in `state.made`."""

    def __init__(self, state: State) -> None:
        self.state = state
        function = state.function
        self.placement = Placement(function.blocks, function.block_count, state.blocks.entry)

    def split(self, interval: Interval, order: Order) -> bool:
        if interval.is_local:
            return self._within_block(interval, order)
        usage = Usage(interval)
        if interval.stage < SPLIT_AGAIN and not self._is_huge_constant(interval):
            regions = self._choose_regions(usage, order)
            if regions:
                self._around_regions(usage, regions)
                return True
        return self._around_stretches(usage)

    def split_for_hint(self, interval: Interval, hint: Physical) -> bool:
        """Predicts trySplitAroundHintReg: moves the copies with a hint into colder blocks."""
        state = self.state
        if interval.stage >= SPLIT_AGAIN or interval.is_local:
            return False
        saving = 0
        for copy in copies_of(state, interval):
            own = copy.operand
            outlives = own.reads() and interval.live_at(own.instruction.point.reg)
            if copy.register == hint.number and copy.is_same_width:
                saving += 0 if outlives and not own.low_half else copy.frequency
        limit = percent(saving, _HINT_SPLIT_SHARE)
        if not limit:
            return False
        usage = Usage(interval)
        region = Surveyor(state, self.placement, usage).region_for(hint, limit)
        if region is not None:
            self._around_regions(usage, [region])
        return region is not None

    def _is_huge_constant(self, interval: Interval) -> bool:
        definitions = interval.reg.defs
        if len(interval.segments) <= _HUGE_INTERVAL or len(definitions) != 1:
            return False
        return is_rematerialisable(definitions[0].instruction, self.state.profile)

    def _choose_regions(self, usage: Usage, order: Order) -> list[Region]:
        """With no compact region to fall back on, the best must beat having none."""
        surveyor = Surveyor(self.state, self.placement, usage)
        compact = surveyor.region_for(None, NO_LIMIT) if usage.through else None
        limit = surveyor.cost_without_region() if compact is None else NO_LIMIT
        best = None
        for register in order.registers:
            region = surveyor.region_for(register, limit)
            if region is not None:
                best, limit = region, region.cost
        return [region for region in (best, compact) if region is not None]

    def _around_regions(self, usage: Usage, regions: list[Region]) -> None:
        blocks = self.state.blocks
        extent = count_blocks(usage.interval, blocks)
        split = Split(self.state, usage.interval, True)
        region_count = carve_regions(split, usage, self.placement, regions)
        for source, interval in zip(split.finish(), self.state.made, strict=True):
            if interval.stage != NEW:
                continue
            if source == REMAINDER:
                interval.stage = SPILL
            elif 0 < source <= region_count and count_blocks(interval, blocks) >= extent:
                interval.stage = SPLIT_AGAIN

    def _around_stretches(self, usage: Usage) -> bool:
        stretches = [stretch for stretch in usage.stretches if stretch.has_several_uses()]
        if not stretches:
            return False
        split = Split(self.state, usage.interval, True)
        for stretch in stretches:
            isolate(split, stretch)
        for source, interval in zip(split.finish(), self.state.made, strict=True):
            if source == REMAINDER and interval.stage == NEW:
                interval.stage = SPILL
        return True

    def _within_block(self, interval: Interval, order: Order) -> bool:
        if len(interval.reg.defs) + len(interval.reg.uses) <= 2:
            return False
        window = best_window(self.state, Usage(interval), order, interval.stage == SPLIT_AGAIN)
        if window is None:
            return False
        split = Split(self.state, interval, False)
        piece = split.new_piece()
        start = split.copy_before(piece, window.first)
        split.assign(piece, start, split.copy_back(window.last))
        for source, made in zip(split.finish(), self.state.made, strict=True):
            if source == piece and not window.is_smaller:
                made.stage = SPLIT_AGAIN
        return True
