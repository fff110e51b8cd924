"""What one kernel remembers of the stack, and which accesses it refuses."""

from typing import Final

from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.opcodes import ADD
from bpfspill.core.verifier.operations import extended
from bpfspill.core.verifier.paths.findings import Findings
from bpfspill.core.verifier.paths.held import (
    ANY_FRAME,
    EMPTY,
    EVERY_BYTE,
    LOOSE,
    SURE,
    Held,
    Slot,
    doubted_slot,
    known,
    unknown,
)
from bpfspill.core.verifier.paths.numbers import Numbers
from bpfspill.core.verifier.paths.path import Path, symbols_of
from bpfspill.core.verifier.scalars import ANY, constant
from bpfspill.core.verifier.trace import MISALIGNED, OVERRUNS, SIZE_UNBOUNDED, UNBOUNDED
from bpfspill.core.verifier.values import NUMBER, SPAN

# No kernel allows a deeper frame.
_MOST_BYTES: Final = 2048


class Memory:
    def __init__(self, linux: Linux, numbers: Numbers, found: Findings, big_endian: bool) -> None:
        self._numbers, self._found, self._big_endian = numbers, found, big_endian
        self._fills_narrower = linux >= kernels.FILLS_MAY_BE_NARROWER
        self.links_spills = linux >= kernels.SPILLS_SHARE_BOUNDS

    def check(self, path: Path, base: Held, offset: int, size: Held, is_aligned: bool) -> None:
        """Charges the frame for an access or a buffer, unless that may lie outside it."""
        doubt = max(base.doubt, size.doubt)
        low, high = base.scalar.whole.signed
        low, high = low + offset, high + offset
        least, most = size.scalar.whole.signed
        if is_aligned and (base.scalar.bits + offset | base.scalar.unknown) & most - 1:
            self._found.refuse(path, MISALIGNED, low if low == high else 0, doubt)
        excess = high + max(most, 1)
        if self._numbers.links_all and base.term and size.term:
            end = self._numbers.computed(path, ADD, True, base, size)
            excess = max(min(excess, end.scalar.whole.signed[1] + offset), high + 1)
        if least < 0 or most >= -UNBOUNDED:
            self._found.refuse(path, SIZE_UNBOUNDED, UNBOUNDED, size.doubt)
        elif low <= UNBOUNDED or excess >= -UNBOUNDED:
            self._found.refuse(path, OVERRUNS, UNBOUNDED, base.doubt)
        elif excess > 0:
            self._found.refuse(path, OVERRUNS, excess, doubt)
        else:
            self._found.charge(path, base.tag, -low, base.doubt)

    def load(self, path: Path, base: Held, offset: int, size: int) -> Held:
        low, high = _addresses(base, offset)
        slot = path.slots.get(low, EMPTY)
        fits = size == slot.size or (size < slot.size and self._fills_narrower)
        if low == high and slot.spill and fits:
            filled = self._filled(path, low, slot, slot.spill, size)
            return filled.loosened() if base.doubt else filled
        doubt, is_zero = base.doubt, True
        for at, mask in _bytes(low, high + size):
            slot = path.slots.get(at, EMPTY)
            is_zero = is_zero and slot.zeros & mask == mask
            if slot.doubted & mask:
                doubt = max(doubt, LOOSE)
            if slot.spill and mask & (1 << slot.size) - 1:
                doubt = max(doubt, slot.spill.doubt)
        return known(0) if is_zero and doubt == SURE else unknown(size * 8, doubt)

    def _filled(self, path: Path, at: int, slot: Slot, spill: Held, size: int) -> Held:
        if self.links_spills and not spill.term:
            spill = path.linked(spill)
            path.slots[at] = Slot(spill, slot.size, slot.zeros, slot.doubted)
        if size == 8:
            return spill
        if spill.kind != NUMBER or (self._big_endian and size < slot.size):
            return unknown(size * 8, max(spill.doubt, LOOSE))
        return self._numbers.extended(path, spill, size * 8, False)

    def store(self, path: Path, base: Held, offset: int, size: int, value: Held) -> None:
        low, high = _addresses(base, offset)
        is_zero = value.kind == NUMBER and extended(value.scalar, size * 8, False) == constant(0)
        if base.doubt or (low != high and value.doubt):
            self.doubt(path, base, low, high + size)
        elif low == high:
            self._forget(path, low, low + size)
            slot, mask = path.slots.get(low & ~7, EMPTY), (1 << size) - 1 << low % 8
            zeros = slot.zeros | (mask if is_zero else 0)
            if low & 7:  # A doubtful number may be zero.
                doubted = slot.doubted | (mask if value.doubt else 0)
                path.slots[low & ~7] = Slot(slot.spill, slot.size, zeros, doubted)
            elif self.links_spills or value.kind != NUMBER or value.scalar != ANY or value.doubt:
                path.slots[low] = Slot(value, size, zeros, slot.doubted)
        elif not (is_zero and _are_zero(path, low, high + size)):
            self._forget(path, low, high + size)

    def overwrite(self, path: Path, buffer: Held, size: Held | None) -> None:
        """A callee writes so many bytes, or may write any up to the top of the frame."""
        low, high = _addresses(buffer, 0)
        end = buffer.tag * SPAN
        if size is not None:
            end = min(end, high + size.scalar.whole.unsigned[1])
        if size is None or size.doubt or buffer.doubt:
            self.doubt(path, buffer, low, end)
        else:
            self._forget(path, low, end)

    def doubt(self, path: Path, base: Held, low: int, high: int) -> None:
        """These bytes, which `base` leads to, may have been overwritten or tested."""
        ranges = [(low, high)]
        if base.tag == ANY_FRAME:
            tops = range(0, (len(path.callers) + 1) * SPAN, SPAN)
            ranges = [(top - _MOST_BYTES, top) for top in tops]
        spills = []
        for start, end in ranges:
            for at, _ in _bytes(start, end):
                slot = path.slots.get(at, EMPTY)
                spills.append(slot.spill)
                path.slots[at] = doubted_slot(slot.pointer())
        path.loosen(symbols_of(spills))

    def _forget(self, path: Path, low: int, high: int) -> None:
        """Only the newest kernels keep a spill that lies beside the bytes that are overwritten."""
        for at, mask in _bytes(low, high):
            slot = path.slots.pop(at, None)
            if slot is None or mask == EVERY_BYTE:
                continue
            spill, size, zeros = slot.spill, slot.size, slot.zeros
            if mask & (1 << size) - 1 or not self._numbers.links_all:
                spill, size, zeros = None, 0, zeros & -(1 << size)
            slot = Slot(spill, size, zeros & ~mask, slot.doubted & ~mask)
            if slot != EMPTY:
                path.slots[at] = slot


def is_spill(base: Held, offset: int) -> bool:
    """The verifier tracks only what is stored at the start of a slot."""
    return base.scalar.is_constant and not (base.scalar.bits + offset) & 7


def _are_zero(path: Path, low: int, high: int) -> bool:
    return all(path.slots.get(at, EMPTY).zeros & mask == mask for at, mask in _bytes(low, high))


def _addresses(base: Held, offset: int) -> tuple[int, int]:
    """The lowest and the highest, as far as they lie in a frame."""
    low, high = base.scalar.whole.signed
    top = base.tag * SPAN
    return top + _in_frame(low + offset), top + _in_frame(high + offset)


def _in_frame(offset: int) -> int:
    return min(max(offset, -_MOST_BYTES), -1)


def _bytes(low: int, high: int) -> list[tuple[int, int]]:
    """Each slot of this range, with a bit for each of its bytes that is inside."""
    return [
        (at, (1 << min(high - at, 8)) - (1 << max(low - at, 0))) for at in range(low & ~7, high, 8)
    ]
