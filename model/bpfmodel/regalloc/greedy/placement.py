"""Predicts EdgeBundles and SpillPlacement: on which edges a value should be in a register.

Edges that share a source or a target form a bundle, and a bundle takes one side for all of them.
Blocks pull on the bundles at their ends by their frequency: towards the register, towards the
stack, or, where the value could simply pass through, towards the side of the other end. A bundle
follows the balance of those pulls once that passes a small threshold.

When a bundle joins or leaves the register's side, its neighbours that disagree think again, the
latest first. The result is only a local optimum, so that order matters.
"""

from typing import Final

from bpfmodel.machine.code import Block

# What a block wants at one of its ends.
INDIFFERENT: Final = 0
IN_REGISTER: Final = 1
ON_STACK: Final = -1
# The register is taken right at that end.
MUST_BE_ON_STACK: Final = -2

# A bundle with more blocks than this leans towards the stack from the start.
_LARGE_BUNDLE: Final = 100
_ROUNDS_PER_BUNDLE: Final = 10


class Bundle:
    def __init__(self, number: int) -> None:
        self.number = number
        # Those that it enters or leaves, by number.
        self.blocks: list[Block] = []
        # The balance with which it enters each vote.
        self.lean = 0
        # The rest is for the vote in hand.
        self.takes_part = False
        self.is_pending = False
        self.is_forced = False
        self.side = INDIFFERENT
        self.balance = 0
        self.neighbours: list[Bundle] = []
        self.pulls: list[int] = []


class Placement:
    def __init__(self, blocks: list[Block], block_count: int, entry_frequency: int) -> None:
        self.entry_frequency = entry_frequency
        self.threshold = max(1, (entry_frequency + (1 << 12)) >> 13)
        ends = _bundle_ends(blocks, block_count)
        # By block number.
        self.entering, self.leaving = ends[0::2], ends[1::2]
        self.bundle_count = 1 + max([bundle.number for bundle in ends])
        for block in sorted(blocks, key=lambda block: block.number):
            self.entering[block.number].blocks.append(block)
            if self.leaving[block.number] is not self.entering[block.number]:
                self.leaving[block.number].blocks.append(block)
        for bundle in ends:
            if len(bundle.blocks) > _LARGE_BUNDLE:
                bundle.balance = bundle.lean = -(entry_frequency >> 4)
        self.voters: list[Bundle] = []
        self.pending: list[Bundle] = []

    def reset(self) -> None:
        for bundle in self.voters:
            bundle.takes_part = bundle.is_pending = bundle.is_forced = False
            bundle.side, bundle.balance = INDIFFERENT, bundle.lean
            if bundle.neighbours:
                bundle.neighbours, bundle.pulls = [], []
        self.voters, self.pending = [], []

    def pull(self, bundle: Bundle, wish: int, frequency: int) -> None:
        if wish != INDIFFERENT:
            self._involve(bundle)
            if wish == MUST_BE_ON_STACK:
                bundle.is_forced = True
            else:
                bundle.balance += frequency if wish == IN_REGISTER else -frequency

    def join(self, block: Block, frequency: int) -> None:
        """The block's two ends pull on each other."""
        first, second = self.entering[block.number], self.leaving[block.number]
        if first is not second:
            self._follow(first, second, frequency)
            self._follow(second, first, frequency)

    def first_round(self) -> list[Bundle]:
        """Before any ends are joined. Returns those in favour of the register, by number."""
        for bundle in self.voters:
            self._decide(bundle)
        return sorted(self.in_favour(), key=lambda bundle: bundle.number)

    def settle(self) -> list[Bundle]:
        """Returns the bundles that came over to the register, each time that they did."""
        converts = []
        for _ in range(self.bundle_count * _ROUNDS_PER_BUNDLE):
            if not self.pending:
                break
            bundle = self.pending.pop()
            bundle.is_pending = False
            was_in_favour = bundle.side == IN_REGISTER
            self._decide(bundle)
            if was_in_favour != (bundle.side == IN_REGISTER):
                for neighbour in bundle.neighbours:
                    if neighbour.side != bundle.side:
                        self._involve(neighbour)
                if not was_in_favour:
                    converts.append(bundle)
        return converts

    def in_favour(self) -> list[Bundle]:
        return [bundle for bundle in self.voters if bundle.side == IN_REGISTER]

    def _follow(self, bundle: Bundle, other: Bundle, frequency: int) -> None:
        self._involve(bundle)
        bundle.neighbours.append(other)
        bundle.pulls.append(frequency)
        bundle.balance += other.side * frequency

    def _involve(self, bundle: Bundle) -> None:
        if not bundle.is_pending:
            bundle.is_pending = True
            self.pending.append(bundle)
        if not bundle.takes_part:
            bundle.takes_part = True
            self.voters.append(bundle)

    def _decide(self, bundle: Bundle) -> None:
        side = INDIFFERENT
        if bundle.is_forced or bundle.balance <= -self.threshold:
            side = ON_STACK
        elif bundle.balance >= self.threshold:
            side = IN_REGISTER
        swing, bundle.side = side - bundle.side, side
        if swing:
            for position, neighbour in enumerate(bundle.neighbours):
                neighbour.balance += swing * bundle.pulls[position]


def _bundle_ends(blocks: list[Block], block_count: int) -> list[Bundle]:
    """The bundle at the top and at the bottom of each block number, numbered as they first come."""
    linked: list[list[int]] = [[] for _ in range(2 * block_count)]
    for block in blocks:
        linked[2 * block.number] = [2 * source.number + 1 for source in block.predecessors]
        linked[2 * block.number + 1] = [2 * target.number for target in block.successors]
    found: dict[int, Bundle] = {}
    count = 0
    for first in range(2 * block_count):
        if first not in found:
            bundle, ends = Bundle(count), [first]
            count += 1
            while ends:
                end = ends.pop()
                if end not in found:
                    found[end] = bundle
                    ends += linked[end]
    return [found[end] for end in range(2 * block_count)]
