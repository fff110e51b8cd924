"""The wrong code that LLVM's BPF backend is known to make: how to find it, and how to avoid it.

Each step is dearer than the last, and runs only where the last leaves a doubt:

1. `suspects` searches the text of the IR. It never misses, and imports little.
2. A row's detector parses the IR and picks the functions that may have the fault.
3. The real backend selects instructions for those, and the machine IR shows the fault.
4. Where that does harm only to some values, `proofs` asks a solver whether it can get them.
"""

from bpfspill.core.fixes.miscompiles.backend import Backend
from bpfspill.core.fixes.miscompiles.long_jumps import wrapped_jumps
from bpfspill.core.fixes.miscompiles.search import (
    Repair,
    find,
    moments_to_dump,
    suspects,
    with_marks,
    work_around,
)
from bpfspill.core.fixes.miscompiles.table import MISCOMPILES, Miscompile, row_of

__all__ = [
    "MISCOMPILES",
    "Backend",
    "Miscompile",
    "Repair",
    "find",
    "moments_to_dump",
    "row_of",
    "suspects",
    "with_marks",
    "work_around",
    "wrapped_jumps",
]
