"""The paths that wait to go on: either joined wherever they meet, or kept apart."""

from heapq import heappop, heappush
from typing import Final

from bpfspill.core.verifier.outline import Blocks
from bpfspill.core.verifier.paths.path import Path
from bpfspill.core.verifier.program import Body

# How often a loop's head changes before its moving bounds are given up.
_CHANGES_BEFORE_WIDENING: Final = 2

# For each function under way: its number, the order of its block, and an instruction's index.
_Position = tuple[tuple[int, tuple[int, ...], int], ...]


class Paths:
    def add(self, path: Path) -> None:
        """The queue keeps the path, and may change it."""
        raise NotImplementedError

    def take(self) -> Path | None:
        raise NotImplementedError

    def note_end(self) -> None:
        """A path of the entry point is followed no further."""


class JoinedPaths(Paths):
    """One path for each position. Outside loops it is taken once, after all that lead there."""

    def __init__(self) -> None:
        self._orders: dict[Body, dict[int, tuple[int, ...]]] = {}
        self._positions: list[_Position] = []
        self._waiting: dict[_Position, Path] = {}
        self._at_loop_head: dict[_Position, Path] = {}
        self._changes: dict[_Position, int] = {}
        self._has_ended_one = False

    def add(self, path: Path) -> None:
        calls = [self._place(caller.body, caller.at) for caller in path.callers]
        position = (*calls, self._place(path.body, path.index))
        waiting = self._waiting.get(position)
        starts_turn = not path.index and bool(path.callers) and path.callers[-1].helper != 0
        if starts_turn or path.index in path.body.blocks.loop_heads:
            known = self._at_loop_head.setdefault(position, path)
            changes = self._changes.get(position, 0)
            if known is not path and not known.absorb(path, changes >= _CHANGES_BEFORE_WIDENING):
                return
            self._changes[position] = changes + (1 if waiting is None else 0)
            self._waiting[position] = known.copy()
        elif waiting is None:
            self._waiting[position] = path
        else:
            waiting.absorb(path, False)
        if waiting is None:
            heappush(self._positions, position)

    def take(self) -> Path | None:
        if not self._positions:
            return None
        position = heappop(self._positions)
        path, depth = self._waiting.pop(position), len(position) - 1
        is_alone = not self._positions or self._positions[0][:depth] != position[:depth]
        if is_alone and (depth or not self._has_ended_one):
            # Every way through this function leads here, whatever was guessed on it.
            path.is_guessed = bool(path.callers) and path.callers[-1].was_guessed
        return path

    def note_end(self) -> None:
        self._has_ended_one = True

    def _place(self, body: Body, index: int) -> tuple[int, tuple[int, ...], int]:
        if body not in self._orders:
            self._orders[body] = _loops_together(body.blocks)
        return body.number, self._orders[body][body.blocks.start_of(index)], index


class SeparatePaths(Paths):
    """Every distinct path is kept, so loops are unrolled. It need not come to an end.

    They are taken in turn, so that one long loop doesn't use up the budget. A callback's later
    turns come last, as they mostly repeat the first.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[int, int, Path]] = []
        self._count = 0
        self._seen: set[object] = set()
        self._meeting_points: dict[Body, set[int]] = {}

    def add(self, path: Path) -> None:
        body = path.body
        if body not in self._meeting_points:
            self._meeting_points[body] = body.blocks.meeting_points()
        if path.index in self._meeting_points[body]:
            count = len(self._seen)
            self._seen.add(path.key())
            if len(self._seen) == count:
                return
        self._count += 1
        turns = sum([caller.turns for caller in path.callers])
        heappush(self._waiting, (turns, self._count, path))

    def take(self) -> Path | None:
        return heappop(self._waiting)[2] if self._waiting else None


def _loops_together(blocks: Blocks) -> dict[int, tuple[int, ...]]:
    """An order of the blocks in which a whole loop takes its head's place. The exit comes last."""
    rank, sources = blocks.rank, blocks.sources()
    heads: dict[int, list[int]] = {start: [] for start in rank}
    for head in sorted(blocks.loop_heads, key=rank.__getitem__):
        inside, pending = {head}, sources[head].copy()
        while pending:
            start = pending.pop()
            if start not in inside and rank[start] > rank[head]:
                inside.add(start)
                pending += sources[start]
        for start in inside:
            heads[start].append(rank[head])
    return {start: (*heads[start], rank[start]) for start in rank} | {blocks.size: (len(rank),)}
