"""The helpers and extern functions that generated programs call."""

from bpfspill.core.inputs.generator.integers import S8, S16, S32, S64, U8, U16, U32, U64
from bpfspill.core.inputs.generator.tree import External

# The numbers are of no kernel's helpers, so that no compiler or tool gives them a meaning.
LOOKUP = External("lookup", None, (U64,), 1001)
HELPERS = (
    External("helper0", U64, (), 1002),
    External("helper1", U32, (U32,), 1003),
    External("helper3", S64, (U64, U32, U64), 1004),
    External("helper5", S32, (U64, U64, S32, U32, U64), 1005),
    External("helper_fill", S64, (None, U32, U64), 1006),
)
EXTERNS = (
    External("extern0", S32, ()),
    External("extern2", U64, (U64, S32)),
    External("extern4", U32, (U8, S16, S8, U16)),
    External("extern_fill", S32, (None, U32)),
)
FASTCALLS = (
    External("fast0", U32, (), 1007, is_fastcall=True),
    External("fast2", U64, (U64, U32), 1008, is_fastcall=True),
)
EXTERNALS = (LOOKUP, *HELPERS, *EXTERNS, *FASTCALLS)
