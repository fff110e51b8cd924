"""Which operations a backend may spill for, and which it gets wrong without a word."""

from bpfmodel.behaviours import PSEUDO_CHECKS_ALIGNMENT
from bpfmodel.pairs import WIDEST
from bpfmodel.profile import Profile
from bpfspill.cc.job import Job
from bpfspill.cc.screen import CROWD
from bpfspill.core.fixes.pairs import Planner
from bpfspill.llvm.formats.ir import Operation
from bpfspill.llvm.formats.ir.operations import COMPARISONS

# Past this many pieces the backend turns to its MEMCPY pseudo.
_MOST_PIECES = 128


def is_large(operation: Operation) -> bool:
    """Whether it takes enough accesses to crowd the registers, or is a call whatever its size."""
    if operation.size is None or operation.form == "call":
        return True
    # A move holds all of its pieces at once, so a few will do where other values are live.
    pieces = CROWD // 2 if operation.op == "memmove" else CROWD
    return operation.size >= pieces * min(WIDEST, operation.backend_align)


def is_miscompiled(job: Job, planner: Planner, operation: Operation) -> bool:
    src, size = operation.src, operation.size
    if not src or not size or operation.op in COMPARISONS or operation.form == "call":
        return False
    if planner.source_is_folded(operation):
        return True
    if Profile(job.clang.release, "").has(PSEUDO_CHECKS_ALIGNMENT):
        return False
    pieces = size // WIDEST + (size % WIDEST).bit_count()
    is_pseudo = pieces > _MOST_PIECES or job.expands_in_order
    # The backend may find out the real alignments before it looks at the call's.
    return is_pseudo and min(operation.dst.align, src.align) > WIDEST
