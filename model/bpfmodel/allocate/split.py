"""Predicts RAGreedy::tryLocalSplit: cuts out the run of uses that could best win a register."""

from bisect import bisect_left, bisect_right
from typing import Final

from bpfmodel.allocate.code import (
    DEAD_POINT,
    INSTRUCTION_DISTANCE,
    REGISTER_POINT,
    Op,
    Virtual,
)
from bpfmodel.allocate.edit import Editor
from bpfmodel.allocate.opcodes import COPY, NARROW_COPY
from bpfmodel.allocate.queue import SPLIT_AGAIN
from bpfmodel.allocate.registers import Register
from bpfmodel.allocate.remat import can_remake, remake_in
from bpfmodel.allocate.weights import UNSPILLABLE, per_length, single, weigh

# A later candidate must be about 2% better to win.
_HYSTERESIS: Final = 2007 / 2048


def split(virtual: Virtual, order: list[Register], clobbered: int, editor: Editor) -> list[Virtual]:
    """The pieces, or none if no run of uses would outweigh what is in its way."""
    uses = virtual.instructions()
    if len(uses) <= 2:
        return []
    uses.sort(key=_key)
    search = _Search(uses, virtual.stage == SPLIT_AGAIN)
    calls = _gaps_with_calls(uses, editor.file.call_points) if clobbered else []
    for register in order:
        gaps = _gap_weights(uses, register)
        if clobbered & register.bit:
            for gap in calls:
                gaps[gap] = UNSPILLABLE
        search.try_register(gaps)
    if not search.last:
        return []
    middle, pieces = _cut(virtual, uses, search.first, search.last, editor)
    if search.gaps_after_split(search.first, search.last) >= len(uses) - 1:
        middle.stage = SPLIT_AGAIN
    for piece in pieces:
        weigh(piece, editor.code.profile)
    return pieces


def _key(op: Op) -> int:
    return op.key


def _gaps_with_calls(uses: list[Op], call_points: list[int]) -> list[int]:
    """A call that is itself a use counts on both sides, unless it ends the range."""
    gaps = []
    for gap in range(len(uses) - 1):
        position = bisect_left(call_points, uses[gap].key)
        limit = uses[gap + 1].key + (DEAD_POINT if gap + 2 < len(uses) else 0)
        if position < len(call_points) and call_points[position] < limit:
            gaps.append(gap)
    return gaps


def _gap_weights(uses: list[Op], register: Register) -> list[float]:
    """Predicts calcGapWeights: the heaviest range in the register between each use and the next.

    A range that touches a use counts on both sides of it, except that the scan moves on to the
    next gap with the first range that reaches the use.
    """
    weights = []
    tenants = register.tenants
    stop = uses[-1].key + REGISTER_POINT
    for gap in range(len(uses) - 1):
        begin = uses[gap].key + (0 if gap else REGISTER_POINT)
        next_use = uses[gap + 1].key
        limit = min(next_use + DEAD_POINT + 1, stop)
        weight = 0.0
        if register.last_fixed > begin:
            position = bisect_right(register.fixed_ends, begin)
            weight = UNSPILLABLE if register.fixed_starts[position] < limit else 0.0
        position = register.first_tenant_after(begin)
        while weight < UNSPILLABLE and position < len(tenants):
            tenant = tenants[position]
            if tenant.start >= limit:
                break
            if tenant.weight > weight:
                weight = tenant.weight
            if tenant.end > next_use:
                break
            position += 1
        weights.append(weight)
    return weights


class _Search:
    """Slides a window over the uses, growing it while it could evict what is in its gaps."""

    def __init__(self, uses: list[Op], must_shrink: bool) -> None:
        self.uses = uses
        self.gap_count = len(uses) - 1
        self.must_shrink = must_shrink
        self.first = 0
        self.last = 0
        self.margin = 0.0

    def gaps_after_split(self, first: int, last: int) -> int:
        return last - first + self._copies(first, last)

    def _copies(self, first: int, last: int) -> int:
        return (1 if first else 0) + (1 if last < self.gap_count else 0)

    def try_register(self, gaps: list[float]) -> None:
        first, last = 0, 1
        heaviest = gaps[0]
        while first or last < self.gap_count:
            if not self._could_evict(first, last, heaviest):
                first += 1
                if first < last:
                    if gaps[first - 1] >= heaviest:
                        heaviest = max(gaps[first:last])
                    continue
                heaviest = 0.0
            if last == self.gap_count:
                break
            heaviest = max(heaviest, gaps[last])
            last += 1

    def _could_evict(self, first: int, last: int, heaviest: float) -> bool:
        """Also notes the window if it does so by the widest margin yet."""
        gaps = self.gaps_after_split(first, last)
        if heaviest == UNSPILLABLE or (self.must_shrink and gaps >= self.gap_count):
            return False
        size = self.uses[last].index - self.uses[first].index
        size += self._copies(first, last) * INSTRUCTION_DISTANCE
        weight = per_length(float(gaps + 1), size)
        if single(weight * _HYSTERESIS) < heaviest:
            return False
        margin = single(weight - heaviest)
        if margin > self.margin:
            self.first, self.last, self.margin = first, last, single(_HYSTERESIS * margin)
        return True


def _cut(
    virtual: Virtual, uses: list[Op], first: int, last: int, editor: Editor
) -> tuple[Virtual, list[Virtual]]:
    """Predicts SplitEditor. Gives the middle piece, and all the pieces."""
    code = editor.code
    outer, middle = code.new_virtual(virtual), code.new_virtual(virtual)
    begin, end = uses[first].key, uses[last].key
    if first:
        entering = _hand_over(virtual, middle, begin, editor)
        code.insert_before(entering, uses[first], late=True)
        begin = entering.key + REGISTER_POINT
    if last + 1 < len(uses):
        leaving = _hand_over(virtual, outer, end + DEAD_POINT, editor)
        code.insert_after(leaving, uses[last])
        end = leaving.key
    else:
        end += DEAD_POINT
    _move(virtual, middle, begin, end)
    _move(virtual, outer, 0, code.exit.key)
    for piece in (outer, middle):
        piece.values = sorted(piece.writers, key=_key)
    if first and not any(reader.key < begin for reader in outer.readers):
        editor.remove_dead([outer.values[0]])
    pieces = [outer, middle] if outer.values else [middle]
    if outer.values and outer.values[0].key < begin < outer.values[-1].key:
        tail = code.new_virtual(virtual)
        _move(outer, tail, begin, code.exit.key)
        tail.values = sorted(tail.writers, key=_key)
        del outer.values[-len(tail.values) :]
        pieces.append(tail)
    for piece in pieces:
        piece.fit_range()
    return middle, pieces


def _hand_over(virtual: Virtual, piece: Virtual, point: int, editor: Editor) -> Op:
    """Predicts defFromParent: an instruction that gives `piece` the value held at that point."""
    value = virtual.origin().value_at(point)
    op = Op("COPY", COPY if virtual.wide else NARROW_COPY)
    op.write(piece)
    if value is not None and can_remake(value, point, editor.code.profile):
        return remake_in(op, value)
    op.read_first(virtual)
    return op


def _move(old: Virtual, new: Virtual, begin: int, end: int) -> None:
    """Renames the operands from one point to another, both included."""
    for op in reversed(old.writers):
        if begin <= op.key + REGISTER_POINT <= end:
            op.write(new)
    for op in old.readers:
        if begin <= op.key <= end:
            op.replace_reads(old, new)
    old.writers = [op for op in old.writers if op.result is old]
    old.readers = [op for op in old.readers if op.first is old or op.second is old]
