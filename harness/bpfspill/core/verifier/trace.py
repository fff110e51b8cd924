"""What a walk finds. A site is a function's number and an instruction's index, in one integer."""

from typing import Final

from bpfspill.core.verifier.state import State
from bpfspill.core.verifier.values import MISCOMPUTED, MIXED, VAGUE, Value

_INDEX_BITS: Final = 32
# The verifier takes no offset near this, so a pointer that gets so far has lost its bound.
UNBOUNDED: Final = -(1 << 28)

# Why an instruction may be refused.
MISALIGNED: Final = 0
# It truncates a pointer, which is refused in itself, or then serves as one of these.
TRUNCATES: Final = 1
TRUNCATES_BOUND: Final = 2
TRUNCATES_ADDRESS: Final = 3
# It masks, shifts or returns a stack pointer, which is refused in itself on most kernels.
SPOILS: Final = 4
# It moves a stack pointer other than by an addition, or returns one, and the result is then used.
MISCOMPUTES: Final = 5
# It may use bytes at r10 or above, or an offset that has no bound.
OVERRUNS: Final = 6
# It stores a stack pointer in a caller's frame.
SPILLS_TO_CALLER: Final = 7
# It gives a helper a buffer on the stack, with a size that has no bound.
SIZE_UNBOUNDED: Final = 8
TRAPS: Final = 9
# It loads only a part of a packet pointer's field.
READS_PART: Final = 10


def site_of(function: int, index: int) -> int:
    return function << _INDEX_BITS | index


def split_site(site: int) -> tuple[int, int]:
    return site >> _INDEX_BITS, site & ((1 << _INDEX_BITS) - 1)


class Suspect:
    def __init__(self, detail: int, certain: bool) -> None:
        # The address of a misaligned access, 0 if it varies; the bytes by which one overruns, or
        # UNBOUNDED; or the tag of a truncated pointer.
        self.detail = detail
        # Whether the paths that were joined on the way leave no doubt of it.
        self.certain = certain


class Trace:
    def __init__(self) -> None:
        # The lowest address that is used in the frame under study, and the site that uses it.
        self.lowest = 0
        self.lowest_site = 0
        # The lowest that is sure to be charged: among constants, and among ranges that nothing
        # vague went into.
        self.lowest_constant = 0
        self.lowest_clear = 0
        # Whether a branch on a vague number went both ways, so that some paths may be impossible.
        self.guesses = False
        # The addresses that go to a function of another file.
        self.escapes: set[int] = set()
        # By site and reason.
        self.suspects: dict[tuple[int, int], Suspect] = {}
        # The sites with an index or a size that this walk can't judge.
        self.open_sites: set[int] = set()
        # The set of things that a call through a register or a helper runs at once, by the
        # functions that were entered on the way, and the site.
        self.targets: dict[tuple[tuple[int, ...], int], int] = {}
        # The set of functions that run later, on a stack of their own.
        self.deferred = 0
        # By the function of another file that gets their addresses, a set of functions.
        self.handed: dict[int, int] = {}
        self.exits: list[State] = []
        # Whether any block was left out, as no values lead to it.
        self.skips_code = False
        # False if the walk ran out of steps.
        self.complete = True

    def use(self, base: Value, offset: int, site: int) -> None:
        if base.doubts & MISCOMPUTED:
            self.suspect(base.origin, MISCOMPUTES, 0, not base.doubts & MIXED)
        address = base.low + offset
        if address < self.lowest:
            self.lowest, self.lowest_site = address, site
        if base.low == base.high and not base.doubts & MIXED:
            self.lowest_constant = min(self.lowest_constant, address)
        if not base.doubts & VAGUE and address > UNBOUNDED:
            self.lowest_clear = min(self.lowest_clear, address)

    def suspect(self, site: int, reason: int, detail: int, certain: bool) -> None:
        self.suspects[site, reason] = Suspect(detail, certain)

    def runs(self, site: int, targets: int, through: tuple[int, ...] = ()) -> None:
        self.targets[through, site] = self.targets.get((through, site), 0) | targets

    def hands(self, receiver: int, functions: int) -> None:
        self.handed[receiver] = self.handed.get(receiver, 0) | functions

    def include(self, number: int, callee: "Trace") -> None:
        if callee.lowest < self.lowest:
            self.lowest, self.lowest_site = callee.lowest, callee.lowest_site
        self.lowest_constant = min(self.lowest_constant, callee.lowest_constant)
        self.guesses = self.guesses or callee.guesses
        self.lowest_clear = min(self.lowest_clear, callee.lowest_clear)
        self.escapes |= callee.escapes
        self.suspects.update(callee.suspects)
        self.open_sites |= callee.open_sites
        for (through, site), targets in callee.targets.items():
            self.runs(site, targets, (number, *through))
        self.deferred |= callee.deferred
        for receiver, functions in callee.handed.items():
            self.hands(receiver, functions)
        self.complete = self.complete and callee.complete
