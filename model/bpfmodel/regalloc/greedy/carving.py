"""Predicts where SplitEditor puts its copies, once each bundle has been given to a piece.

A piece that enters a block is kept until its register is taken there, and one that leaves a block
starts after its register is last taken. Where only one end of a block is in a piece, that piece
also serves the uses, as far as it can; a piece of the block's own serves the others. Where neither
end is, a stretch with several uses gets a piece to itself. All else is left to the remainder.
"""

from bpfmodel.machine.code import Block
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.greedy.pieces import Split
from bpfmodel.regalloc.greedy.placement import Bundle, Placement
from bpfmodel.regalloc.greedy.regions import Region
from bpfmodel.regalloc.greedy.registers import Physical
from bpfmodel.regalloc.greedy.spans import REMAINDER
from bpfmodel.regalloc.greedy.usage import Stretch, Usage


class _End:
    """The piece at one end of a block, and the physical register that it is meant for."""

    def __init__(self, piece: int, register: Physical | None) -> None:
        self.piece = piece
        self.register = register

    def taken_from(self, block: Block) -> Point | None:
        obstacle = None if self.register is None else self.register.obstacle_in(block)
        return None if obstacle is None else obstacle.first

    def taken_until(self, block: Block) -> Point | None:
        obstacle = None if self.register is None else self.register.obstacle_in(block)
        return None if obstacle is None else obstacle.last


def carve_regions(split: Split, usage: Usage, placement: Placement, regions: list[Region]) -> int:
    """An earlier region has first claim on a bundle. Returns how many regions got a piece."""
    ends: dict[Bundle, _End] = {}
    reached: dict[Block, None] = {}
    for region in regions:
        bundles = [bundle for bundle in region.bundles if bundle not in ends]
        if bundles:
            ends.update(dict.fromkeys(bundles, _End(split.new_piece(), region.register)))
            reached.update(dict.fromkeys(region.reached))
    count = len(split.pieces) - 1
    for stretch in usage.stretches:
        block = stretch.block
        top = ends.get(placement.entering[block.number]) if stretch.is_live_in else None
        bottom = ends.get(placement.leaving[block.number]) if stretch.is_live_out else None
        if top is not None and bottom is not None:
            _connect(split, block, top, bottom)
        elif top is not None:
            _serve_from_top(split, stretch, top)
        elif bottom is not None:
            _serve_from_bottom(split, stretch, bottom)
        elif stretch.has_several_uses():
            isolate(split, stretch)
    for block in reached:
        top = ends.get(placement.entering[block.number])
        bottom = ends.get(placement.leaving[block.number])
        if top is not None and bottom is not None:
            _connect(split, block, top, bottom)
        elif top is not None:
            split.assign(top.piece, block.start, split.copy_at_top(block))
        elif bottom is not None:
            split.assign(bottom.piece, split.copy_at_bottom(bottom.piece, block), block.end)
    return count


def isolate(split: Split, stretch: Stretch) -> None:
    piece = split.new_piece()
    start = split.copy_before(piece, _earlier(stretch.first, split.limit(stretch.block)))
    split.assign(piece, start, _hand_back(split, stretch))


def _connect(split: Split, block: Block, top: _End, bottom: _End) -> None:
    """Both ends are in pieces. One copy does if both registers are free at some point between."""
    taken, freed = top.taken_from(block), bottom.taken_until(block)
    if taken is not None and freed is not None and taken.base.n <= freed.base.n:
        resumes = split.copy_after(bottom.piece, freed)
        stops = split.copy_before(REMAINDER, taken)
    elif top is bottom:
        stops = resumes = block.start
    elif taken is not None and taken.n < split.limit(block).n:
        stops = resumes = split.copy_before(bottom.piece, taken)
    else:
        stops = resumes = split.copy_at_bottom(bottom.piece, block)
    split.assign(top.piece, block.start, stops)
    split.assign(bottom.piece, resumes, block.end)


def _serve_from_top(split: Split, stretch: Stretch, top: _End) -> None:
    block, last = stretch.block, stretch.last
    taken = top.taken_from(block)
    if not stretch.is_live_out and (taken is None or taken.n >= last.n):
        stops = last
    elif taken is None or taken.base.n > last.n:
        stops = _hand_back(split, stretch)
    else:
        local = split.new_piece()
        end = _hand_back(split, stretch)
        is_late = stretch.is_live_out and last.n >= split.limit(block).n
        stops = split.copy_before(local, _earlier(taken, split.last_copy) if is_late else taken)
        split.assign(local, stops, end)
    split.assign(top.piece, block.start, stops)


def _serve_from_bottom(split: Split, stretch: Stretch, bottom: _End) -> None:
    block, first = stretch.block, stretch.first
    freed = bottom.taken_until(block)
    if not stretch.is_live_in and (freed is None or freed.n <= first.n):
        resumes = first
    elif freed is None or freed.n < first.base.n:
        resumes = split.copy_before(bottom.piece, _earlier(first, split.limit(block)))
    else:
        resumes = split.copy_after(bottom.piece, freed)
        local = split.new_piece()
        split.assign(local, split.copy_before(local, _earlier(first, resumes)), resumes)
    split.assign(bottom.piece, resumes, block.end)


def _hand_back(split: Split, stretch: Stretch) -> Point:
    """Gives the value to the remainder, if it lives on. Returns where the last use is served.

    The copy goes before a last use that only reads, so that the piece ends as soon as it can. It
    must where that use ends the block.
    """
    limit = split.limit(stretch.block)
    if stretch.is_live_out and stretch.last.n >= limit.n:
        split.copy_early(limit)
        return stretch.last
    return split.copy_back(stretch.last)


def _earlier(first: Point, second: Point) -> Point:
    return first if first.n <= second.n else second
