"""Adds up the stack along calls, as the kernel's check_max_stack_depth does."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bpfspill.programs.uses import Finding, FunctionUse

# A tail call frees only its own frame, so the frames beneath it must stay under this.
TAIL_CALL_LIMIT = 256
MAX_FRAMES = 8


class Counting(NamedTuple):
    """How a kernel counts."""

    # Each frame is rounded up to a multiple of this, and takes at least `least` bytes.
    granule: int
    least: int
    # Whether a global function starts the count of frames again.
    globals_restart: bool


CURRENT_KERNEL = Counting(16, 0, True)
# Before Linux 6.9, and wherever the JIT is off.
OLD_KERNEL = Counting(32, 32, False)


class Chain(NamedTuple):
    """The deepest run of calls that starts at a function."""

    depth: int
    functions: tuple[str, ...]
    # The most frames in a row that count against the kernel's limit on them.
    frames: int = 1
    # The most bytes that lie beneath a function that makes a tail call; None if none is called.
    under_tail_call: int | None = None
    recursive: bool = False

    @property
    def has_calls(self) -> bool:
        return len(self.functions) > 1 or self.recursive

    def headroom(self, limit: int) -> int:
        if self.under_tail_call is None:
            return limit - self.depth
        return min(limit - self.depth, TAIL_CALL_LIMIT - self.under_tail_call)

    def faults(self, limit: int) -> Iterator[str]:
        """Unlike the compiler, the kernel takes a depth of just the limit."""
        if self.recursive:
            yield "it reaches a recursive call, so its stack has no bound"
        if self.has_calls and self.depth > limit:
            yield f"the calls {' > '.join(self.functions)} need {self.depth} bytes of {limit}"
        if (self.under_tail_call or 0) >= TAIL_CALL_LIMIT:
            yield (
                f"a tail call is made on top of {self.under_tail_call} bytes of callers' frames, "
                f"which must stay under {TAIL_CALL_LIMIT}"
            )
        if self.frames > MAX_FRAMES:
            yield f"its calls go {self.frames} frames deep, and the kernel allows {MAX_FRAMES}"


def chains_of(uses: Sequence[FunctionUse], counting: Counting) -> dict[str, Chain]:
    """For each function of one object that has code."""
    by_name = {use.name: use for use in uses if use.figures.stack is not None}
    chains: dict[str, Chain] = {}
    # The frames in a row that start at each function.
    runs: dict[str, int] = {}
    for use in _callees_first(by_name):
        own = max(
            counting.least, -(-(use.figures.stack or 0) // counting.granule) * counting.granule
        )
        below = {name: chains[name] for name in use.calls.callees if name in chains}
        deepest = max(below.values(), default=Chain(0, ()))
        tails = [own for name in below if by_name[name].calls.tail_calls]
        tails += [own + c.under_tail_call for c in below.values() if c.under_tail_call is not None]
        counted = (
            n for n in below if not (counting.globals_restart and by_name[n].calls.is_global)
        )
        runs[use.name] = 1 + max((runs[name] for name in counted), default=0)
        chains[use.name] = Chain(
            own + deepest.depth,
            (use.name, *deepest.functions),
            max([runs[use.name], *(chain.frames for chain in below.values())]),
            max(tails, default=None),
            len(below) < len(use.calls.callees) or any(c.recursive for c in below.values()),
        )
    return chains


def with_chain_faults(
    uses: Sequence[FunctionUse], chains: Mapping[str, Chain], limit: int
) -> list[FunctionUse]:
    """A fault goes to the function where the chain starts, and not to each one along it."""
    called = {name for use in uses for name in use.calls.callees}
    judged = []
    for use in uses:
        chain = chains.get(use.name)
        if chain and (use.name not in called or chain.recursive):
            use = use.with_findings(
                *(Finding("over-limit", fault, use.file, use.line) for fault in chain.faults(limit))
            )
        judged.append(use)
    return judged


def _callees_first(uses: Mapping[str, FunctionUse]) -> Iterator[FunctionUse]:
    """Only in a cycle does a function come before one that it calls."""
    seen: set[str] = set()
    path = [("", iter(uses))]
    while path:
        name, callees = path[-1]
        following = next((c for c in callees if c in uses and c not in seen), None)
        if following is not None:
            seen.add(following)
            path.append((following, iter(uses[following].calls.callees)))
        else:
            path.pop()
            if path:
                yield uses[name]
