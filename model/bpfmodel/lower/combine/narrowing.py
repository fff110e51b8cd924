"""Replaces a load of which only some bytes are used by a load of those bytes."""

from bpfmodel.lower.bits import active_bits, common_alignment, low, trailing_zeros
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import offset_by, shift
from bpfmodel.lower.ops import AND, LOAD, SHL, SRL, Op


def narrow_load(work: Worklist, op: Op) -> Op | None:
    """Predicts reduceLoadWidth for a right shift, a mask or a truncation."""
    source = op if op.kind == SRL else op.operand(0)
    width, start, moved_up = op.width, 0, 0
    if op.kind == AND:
        mask = op.operand(1).number
        start = moved_up = trailing_zeros(mask)
        width = active_bits(mask) - start
        if mask != low(start + width) & ~low(start) or (start and source.kind == SRL):
            return None
    if source.kind == SRL:
        shifted = source
        source, start = shifted.operand(0), shifted.operand(1).number
        if shifted.uses != 1 or source.kind != LOAD or start >= source.access.size * 8:
            return None
        width = min(width, source.access.size * 8 - start)
        user = shifted.users()[0]
        if user.kind == AND and user.operand(1).is_constant():
            mask = user.operand(1).number
            if mask in (0xFF, 0xFFFF, 0xFFFFFFFF):
                width = min(width, active_bits(mask))
    if source.kind != LOAD or not _can_narrow(work, source, start, width):
        return None
    narrow = _load_part(work, source, start, width, op.width)
    return shift(work.graph, SHL, narrow, moved_up) if moved_up else narrow


def _can_narrow(work: Worklist, load: Op, start: int, width: int) -> bool:
    """Predicts isLegalNarrowLdSt."""
    access = load.access
    if start % 8 or width not in (8, 16, 32) or access.volatile or load.value_uses != 1:
        return False
    if start + width > access.size * 8:
        return False
    aligned = common_alignment(access.align, start // 8) >= width // 8
    return start == 0 or aligned or work.graph.target.misaligned


def _load_part(work: Worklist, load: Op, start: int, width: int, result_width: int) -> Op:
    graph, access = work.graph, load.access
    size = width // 8
    offset = access.size - size - start // 8 if graph.target.big_endian else start // 8
    pointer = offset_by(graph, load.pointer(), offset)
    work.push(pointer)
    narrow = graph.load(result_width, load.operand(0), pointer, access.part(offset, size), True)
    graph.replace(load, None, narrow)
    return narrow
