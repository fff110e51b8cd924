"""Adds up the stack along calls, as the kernel's check_max_stack_depth does."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.uses import Chain, FunctionUse

# A tail call frees only its own frame, so the frames beneath it must stay under this.
TAIL_CALL_LIMIT = 256
MAX_FRAMES = 8


class Counting(NamedTuple):
    """How a kernel counts."""

    # Each frame is rounded up to a multiple of this, and takes at least `least` bytes.
    granule: int
    least: int
    # What comes of more than MAX_FRAMES, a limit that the newest kernels have lifted.
    too_many_frames: Kind


CURRENT_KERNEL = Counting(16, 0, Kind.WARNING)
# Before Linux 6.9, and wherever the JIT is off.
OLD_KERNEL = Counting(32, 32, Kind.CALL_CHAIN)


def chain_headroom(chain: Chain, limit: int) -> int:
    if chain.under_tail_call is None:
        return limit - chain.depth
    return min(limit - chain.depth, TAIL_CALL_LIMIT - chain.under_tail_call)


def _faults(chain: Chain, limit: int) -> Iterator[str]:
    """Unlike the compiler, the kernel takes a depth of just the limit."""
    if chain.recursive:
        yield "it reaches a recursive call, so its stack has no bound"
    if chain.has_calls and chain.depth > limit:
        yield f"the calls {' > '.join(chain.functions)} need {chain.depth} bytes of {limit}"
    if (chain.under_tail_call or 0) >= TAIL_CALL_LIMIT:
        yield (
            f"a tail call is made on top of {chain.under_tail_call} bytes of callers' frames, "
            f"which must stay under {TAIL_CALL_LIMIT}"
        )


def chains_of(uses: Sequence[FunctionUse], counting: Counting) -> dict[str, Chain]:
    """For each function of one object that has code."""
    by_name = {use.name: use for use in uses if use.figures.stack is not None}
    chains: dict[str, Chain] = {}
    for use in _callees_first(by_name):
        own = max(
            counting.least, -(-(use.figures.stack or 0) // counting.granule) * counting.granule
        )
        below = {name: chains[name] for name in use.calls.callees if name in chains}
        deepest = max(below.values(), default=Chain(0, ()))
        tails = [own for name in below if by_name[name].calls.tail_calls]
        tails += [own + c.under_tail_call for c in below.values() if c.under_tail_call is not None]
        chains[use.name] = Chain(
            own + deepest.depth,
            (use.name, *deepest.functions),
            1 + max((chain.frames for chain in below.values()), default=0),
            max(tails, default=None),
            len(below) < len(use.calls.callees) or any(c.recursive for c in below.values()),
        )
    return chains


def with_chains(uses: Sequence[FunctionUse], limit: int, counting: Counting) -> list[FunctionUse]:
    """A fault goes to the function where the chain starts, and not to each one along it."""
    chains = chains_of(uses, counting)
    called = {name for use in uses for name in use.calls.callees}
    judged = []
    for use in uses:
        chain = chains.get(use.name)
        if chain and (use.name not in called or chain.recursive):
            faults = [(Kind.CALL_CHAIN, message) for message in _faults(chain, limit)]
            if chain.frames > MAX_FRAMES:
                message = (
                    f"its calls go {chain.frames} frames deep; most kernels allow {MAX_FRAMES}"
                )
                faults.append((counting.too_many_frames, message))
            use = use.adding(*(Fault(k, use.name, text, use.file, use.line) for k, text in faults))
        judged.append(use._replace(chain=chain))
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
