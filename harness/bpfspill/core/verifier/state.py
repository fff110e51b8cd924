"""The registers and stack slots at one point of a walk, and the queues of points to go on from."""

from collections import deque
from heapq import heappop, heappush
from typing import Final

from bpfspill.core.verifier.outline import Blocks
from bpfspill.core.verifier.values import (
    DATA,
    EXEMPT,
    HALF_SPAN,
    MIXED,
    NUMBER,
    TRUNCATED,
    VAGUE,
    Value,
    join,
)

# After the 16 registers that an instruction can name come two that truncation.py keeps facts in.
CHECKED_BYTES: Final = 16
TRUNCATED_BOUND: Final = 17
REGISTERS: Final = 18
# How often a loop's head changes before its moving bounds are given up.
_CHANGES_BEFORE_WIDENING: Final = 2


class State:
    """Like the verifier, it tracks only what is stored at the start of an 8-byte slot.

    The key of a slot is its address, plus the width of the store if that was under 8. What is
    left of a packet pointer is tracked in either half of a slot, under a key of its own.
    """

    def __init__(self, registers: list[Value | None], slots: dict[int, Value]) -> None:
        self.registers = registers
        self.slots = slots

    def copy(self) -> "State":
        return State(self.registers.copy(), self.slots.copy())

    def key(self) -> tuple[object, ...]:
        keys: list[object] = [None if value is None else value.key() for value in self.registers]
        return (*keys, frozenset([(at, value.key()) for at, value in self.slots.items()]))

    def drop_frame(self, top: int) -> None:
        """Its function has returned."""
        self.slots = {at: value for at, value in self.slots.items() if at < top - HALF_SPAN}

    def load(self, base: Value, offset: int, size: int) -> Value | None:
        low, high = base.low + offset, base.high + offset
        if low == high and not base.doubts & MIXED:
            value = None if low & 7 else self.slots.get(low + (size & 7))
            return self.slots.get(_half_key(low)) if value is None and size == 4 else value
        found: Value | None = None
        if size == 8:
            for at, value in self.slots.items():
                if low <= at <= high and value.kind >= DATA:
                    found = join(found, value, False)
        if found is not None:
            found = found.copy()
            found.doubts |= VAGUE | EXEMPT
        return found

    def store(self, base: Value, offset: int, size: int, value: Value | None) -> None:
        low, high = base.low + offset, base.high + offset
        if low == high and not base.doubts & MIXED:
            if self.slots:
                for width in (0, 1, 2, 4):
                    self.slots.pop((low & ~7) + width, None)
                self.slots.pop(_half_key(low), None)
                self.slots.pop(_half_key(low + size - 1), None)
            if value is not None and value.kind == TRUNCATED and size == 4:
                self.slots[_half_key(low)] = value
            elif value is not None and not low & 7:
                self.slots[low + (size & 7)] = value
            return
        self.forget(low, high + size)
        if value is not None and value.kind >= DATA:
            # The verifier allows this only where it knows the slot, so a frame bounds the range.
            for at in range(max(low, high - 4096) + 7 & ~7, min(high, low + 4096) + 1, 8):
                self.slots[at] = join(self.slots.get(at), value, False) or value

    def forget(self, low: int, high: int) -> None:
        """These bytes may have been overwritten. A pointer that matters may still be there."""
        for at in [at for at in self.slots if low - 8 < at & ~7 < high]:
            value = self.slots.pop(at)
            if value.kind >= DATA:
                self.slots[at] = value = value.copy()
                value.doubts |= VAGUE | EXEMPT

    def replace(self, old: Value, new: Value) -> None:
        if old is new:
            return
        for register, value in enumerate(self.registers):
            if value is old:
                self.registers[register] = new
        for at, value in self.slots.items():
            if value is old:
                self.slots[at] = new

    def unshare(self) -> None:
        """Forgets which places hold the same number, as a later turn of a loop may not."""
        for register, value in enumerate(self.registers):
            if value is not None and value.kind == NUMBER:
                self.registers[register] = value.copy()
        for at, value in self.slots.items():
            if value.kind == NUMBER:
                self.slots[at] = value.copy()

    def absorb(self, other: "State", widen: bool) -> bool:
        """Joins the other state into this one, and says whether that added anything."""
        changed = False
        if self.registers != other.registers:
            for register, new in enumerate(other.registers):
                old = self.registers[register]
                if old is not new:
                    self.registers[register] = joined = join(old, new, widen)
                    changed = changed or _is_wider(joined, old)
        if self.slots != other.slots:
            for at in self.slots.keys() | other.slots.keys():
                old, new = self.slots.get(at), other.slots.get(at)
                if old is not new:
                    joined = join(old, new, widen)
                    changed = changed or _is_wider(joined, old)
                    if joined is not None:
                        self.slots[at] = joined
                    else:
                        self.slots.pop(at, None)
        return changed


def _half_key(address: int) -> int:
    return address | 3


def _is_wider(joined: Value | None, old: Value | None) -> bool:
    return joined is not old and (joined is None or old is None or not old.covers(joined))


class Queue:
    def add(self, index: int, state: State) -> None:
        """The queue keeps the state, and may change it."""
        raise NotImplementedError

    def take(self) -> tuple[int, State] | None:
        raise NotImplementedError


class JoiningQueue(Queue):
    """One state for each block. Outside loops, a block is taken once, after all that lead to it."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._ranks: list[int] = []
        self._waiting: dict[int, State] = {}
        self._at_loop_head: dict[int, State] = {}
        self._changes: dict[int, int] = {}

    def add(self, index: int, state: State) -> None:
        waiting = self._waiting.get(index)
        if index in self._blocks.loop_heads:
            known = self._at_loop_head.get(index)
            changes = self._changes.get(index, 0)
            if known is None:
                state.unshare()
                self._at_loop_head[index] = known = state
            elif not known.absorb(state, changes >= _CHANGES_BEFORE_WIDENING):
                return
            self._changes[index] = changes + (1 if waiting is None else 0)
            self._waiting[index] = known.copy()
        elif waiting is None:
            self._waiting[index] = state
        else:
            waiting.absorb(state, False)
        if waiting is None:
            heappush(self._ranks, self._blocks.rank[index])

    def take(self) -> tuple[int, State] | None:
        if not self._ranks:
            return None
        index = self._blocks.order[heappop(self._ranks)]
        return index, self._waiting.pop(index)


class PathQueue(Queue):
    """Every distinct state is kept apart, so loops are unrolled. It need not come to an end."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[int, State]] = deque()
        self._seen: set[object] = set()

    def add(self, index: int, state: State) -> None:
        count = len(self._seen)
        self._seen.add((index, state.key()))
        if len(self._seen) > count:
            self._waiting.append((index, state))

    def take(self) -> tuple[int, State] | None:
        return self._waiting.popleft() if self._waiting else None
