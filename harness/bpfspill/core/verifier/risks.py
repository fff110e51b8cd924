"""Counts the accesses that a kernel may fail to bound, to compare two builds of a function.

An index that is only known to be masked may reach past the frame once its local has moved. And if
a number is spilled and then tested, an older kernel learns nothing of the slot. Which numbers that
hits is up to the register allocator, so any change to a function can bring it about.
"""

from bpfspill.core.verifier.kernels import SPILLS_SHARE_BOUNDS, Linux
from bpfspill.core.verifier.paths.explorer import JOINED, Explorer
from bpfspill.core.verifier.paths.findings import Findings
from bpfspill.core.verifier.program import Program


def risky_accesses(program: Program, function: str, linux: Linux) -> int:
    body = program.bodies[program.names.index(function)]

    def walked(kernel: Linux) -> Findings:
        return Explorer(program, kernel, JOINED, frozenset(), {}).explore(body)

    found = walked(linux)
    sharper = walked(SPILLS_SHARE_BOUNDS).spreads if linux < SPILLS_SHARE_BOUNDS else {}
    hidden = sum(found.spreads.get(site, 0) > spread for site, spread in sharper.items())
    return len(found.refusals) + hidden
