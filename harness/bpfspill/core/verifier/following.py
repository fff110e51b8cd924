"""Takes each function through as few walks as will settle its depth and its suspects."""

from collections.abc import Sequence
from typing import Final

from bpfspill.core.verifier.depth import direct_offsets, round_to_slot
from bpfspill.core.verifier.kernels import Linux
from bpfspill.core.verifier.program import Body, Program
from bpfspill.core.verifier.step import PATHS, POINTERS, RANGES
from bpfspill.core.verifier.trace import MISCOMPUTES, OVERRUNS, SPOILS, UNBOUNDED, Trace, site_of
from bpfspill.core.verifier.truncation import has_packet
from bpfspill.core.verifier.walk import Walker

# Budgets of steps. Joined walks get a share for each instruction of the object, as they go into
# callees. Paths get a share for each instruction of the function.
_LEAST_STEPS: Final = 50_000
_JOINED_STEPS: Final = 100
_PATH_STEPS: Final = 4


class Followed:
    """Depths are in bytes below r10, not rounded."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.trace = Trace()
        # Where its frame is used with an index or a size that only whole programs can settle.
        self.open_sites: set[int] = set()
        # Those that it leads to, and that may or may not stay within the frame.
        self.undecided: set[int] = set()
        # For a suspect that later kernels take, the first of them.
        self.lifted_in: dict[tuple[int, int], Linux] = {}
        self.offsets = direct_offsets(body.code, body.outline)
        self.direct = max(0, -min(self.offsets, default=0))
        # Of the instruction that goes deepest.
        self.site = site_of(body.number, self.offsets.get(-self.direct, 0))
        # The verifier charges at least `least`, and at most `most`. That is None where a pointer
        # has no known bound.
        self.least = max(0, -min(body.outline.offsets, default=0))
        self.most: int | None = self.least

    def settle(self, trace: Trace, sure: int) -> None:
        """Takes what a walk found. `sure` is an address that is known to be charged."""
        self.trace = trace
        self.least = max(self.least, -sure)
        # A kernel that knows less about the branches sees the code that was left out.
        self.most = max(self.least, -trace.lowest, self.direct if trace.skips_code else 0)
        if trace.lowest <= UNBOUNDED or not trace.complete:
            self.most = None
        if -trace.lowest > self.direct:
            self.site = trace.lowest_site

    def is_in_doubt(self, trace: Trace) -> bool:
        """Whether single paths could tell more. An operation is the same on each of them."""
        return self.goes_deeper(trace) or any(
            reason not in (SPOILS, MISCOMPUTES) or not each.certain
            for (_, reason), each in trace.suspects.items()
        )

    def goes_deeper(self, trace: Trace) -> bool:
        return not self.covers(-trace.lowest)

    def covers(self, depth: int) -> bool:
        """Whether its instructions name an offset as deep as that."""
        return depth <= round_to_slot(self.direct)

    def charged(self, variables: Sequence[tuple[int, int]], whole_frame: int) -> int:
        """Where the code can't be followed, the whole variable or frame counts.

        `variables` are the offset and size of each object in the frame, as far as they are known.
        """
        whole_frame = max(whole_frame, self.direct)
        depth = max(self.least, whole_frame if self.most is None else min(self.most, whole_frame))
        for address in self.trace.escapes:
            for offset, size in variables:
                if offset <= address <= offset + size:  # A pointer to its end may go down.
                    depth = max(depth, -offset)
        return round_to_slot(depth)

    @property
    def needs_frame(self) -> bool:
        """Whether the size of the frame can change what is charged."""
        return self.most is None or self.most > max(self.least, round_to_slot(self.direct))


def follow(program: Program) -> list[Followed]:
    size = sum([len(body.code) for body in program.bodies])
    walkers = [Walker(program, care) for care in (POINTERS, RANGES, PATHS)]
    steps = _LEAST_STEPS + _JOINED_STEPS * size
    return [_follow(program, body, walkers, steps) for body in program.bodies]


def _follow(program: Program, body: Body, walkers: list[Walker], steps: int) -> Followed:
    followed = Followed(body)
    if not _has_pointers(program, body):
        return followed
    trace = walkers[POINTERS].walk(body, steps)
    # A kernel may not know a number that the later walks do, so the first one's questions stand.
    followed.open_sites = trace.open_sites
    if followed.goes_deeper(trace) or trace.suspects or 0 in trace.targets.values():
        trace = walkers[RANGES].walk(body, steps)
    sure = trace.lowest_constant
    if followed.is_in_doubt(trace):
        paths = walkers[PATHS].walk(body, _LEAST_STEPS + _PATH_STEPS * len(body.code))
        # A loop goes on past its buffer on a path that the verifier may know to be impossible.
        paths.suspects = {
            key: each
            for key, each in paths.suspects.items()
            if key[1] != OVERRUNS or key in trace.suspects
        }
        if paths.complete:
            trace, sure = paths, sure if paths.guesses else paths.lowest_clear
        else:
            certain = {key: each for key, each in trace.suspects.items() if each.certain}
            trace.suspects = certain | paths.suspects
    followed.settle(trace, sure)
    return followed


def _has_pointers(program: Program, body: Body) -> bool:
    outline = body.outline
    if outline.frame_pointer_uses or outline.calls_through_register or body.addresses:
        return True
    if body.may_pick_callback or (program.has_tables and body.function.relocations):
        return True
    return body.sees_packet and (
        outline.may_load_packet_pointer or bool(body.callees) or has_packet(body.program_type)
    )
