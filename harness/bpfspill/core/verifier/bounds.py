"""The faults of an access or a buffer that need no bounds: even its lowest offset is wrong.

What a kernel knows of an index or a size depends on the callers and on its version. So one
function's walk only notes that there is one, and leaves it to the paths of the whole program.
"""

from bpfspill.core.verifier.trace import MISALIGNED, OVERRUNS, UNBOUNDED, Trace
from bpfspill.core.verifier.values import EXEMPT, HALF_SPAN, INDEXED, MIXED, Value


def check_extent(trace: Trace, base: Value, offset: int, size: Value, site: int) -> None:
    if not _is_judged(base):
        return
    end = base.low + offset + max(size.low, 0)
    if end > 0:
        trace.suspect(site, OVERRUNS, end, not base.doubts & MIXED)
    may_be_outside = base.low <= UNBOUNDED or base.high + offset + size.high > 0 or size.low < 0
    if base.doubts & INDEXED or size.low != size.high or may_be_outside:
        trace.open_sites.add(site)


def check_alignment(
    trace: Trace, base: Value, offset: int, size: int, site: int, joins_paths: bool
) -> None:
    varying = base.unknown & (size - 1)
    if not _is_judged(base) or not (varying or (base.bits + offset) & (size - 1)):
        return
    # Single paths may make a constant of an offset that varies where they are joined.
    if not varying or joins_paths:
        address = base.low + offset if base.low == base.high else 0
        trace.suspect(site, MISALIGNED, address, not varying and not base.doubts & MIXED)
    trace.open_sites.add(site)


def _is_judged(base: Value) -> bool:
    """A callee's own frame is left to its own walk."""
    return base.low < HALF_SPAN and not base.doubts & EXEMPT
