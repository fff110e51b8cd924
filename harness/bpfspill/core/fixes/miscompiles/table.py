"""The known miscompiles, one row each. docs/llvm-bugs.md lists the same for users."""

from collections.abc import Callable
from typing import NamedTuple

from bpfmodel import behaviours
from bpfmodel.behaviours import Behaviour
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles import signs
from bpfspill.core.fixes.miscompiles.backend import Backend
from bpfspill.core.fixes.miscompiles.open_loops import has_open_ended_loop

_EVERY_RELEASE = Behaviour()
# Gives the optimised IR of a source, with further clang flags.
Optimise = Callable[[tuple[str, ...]], str]


class Miscompile(NamedTuple):
    kind: Kind
    releases: Behaviour
    # The first test, on the IR's text. None if only the object shows the fault.
    sign: Callable[[Backend, str], bool] | None
    # The module here that has its `detect` and `rewrite`. It is imported only on a sign.
    module: str
    # What `rewrite` does; empty if no change to the IR avoids the fault.
    workaround: str
    # What the user can do where there is none, or it doesn't apply.
    advice: str
    # The CPUs and features that have it. `sign` and `detect` see to the optimisation level, which
    # the optnone attribute sets for a single function.
    needs: Callable[[Backend], bool] = lambda backend: True
    # The last resort if the rewrite leaves the fault: clang flags for the whole file.
    flags: tuple[str, ...] = ()
    # Whether `detect` has the backend go on past selection.
    shows_late: bool = False
    # Whether it is the optimiser's, so that its module's `marked` must run the front end again.
    needs_source: bool = False
    # If the finished IR may keep no trace of it: the test for `marked`, on the early dumps.
    early_sign: Callable[[str], bool] | None = None

    def applies_to(self, backend: Backend) -> bool:
        return backend.may_have(self.releases) and self.needs(backend)


MISCOMPILES = (
    Miscompile(
        Kind.HALF_COPY,
        behaviours.PSEUDO_TAKES_ANY_ALIGNMENT,
        signs.long_copy,
        "half_copy",
        workaround="expanded the copy into loads and stores",
        advice="copy it in a loop",
    ),
    Miscompile(
        Kind.LOST_STORE,
        _EVERY_RELEASE,
        signs.foldable_load,
        "folded_loads",
        workaround="kept the backend from folding the loads",
        advice="read the constant through a volatile pointer",
    ),
    Miscompile(
        Kind.FOLDED_GLOBAL,
        behaviours.FOLDS_VOLATILE_LOADS,
        signs.foldable_load,
        "folded_loads",
        workaround="kept the backend from folding the loads",
        advice="use release 12 or later",
    ),
    Miscompile(
        Kind.WIDE_CONSTANT_STORE,
        behaviours.FOLDED_LOADS_ARE_64_BITS,
        signs.foldable_load,
        "folded_loads",
        workaround="kept the backend from folding the loads",
        advice="use release 11 or later",
        needs=lambda backend: backend.alu32,
    ),
    Miscompile(
        Kind.LOST_SIGN,
        behaviours.CPU_V4,
        signs.foldable_load,
        "folded_loads",
        workaround="kept the backend from folding the loads",
        advice="use -mcpu=v3",
        needs=lambda backend: backend.sign_extending_loads,
    ),
    Miscompile(
        Kind.ATOMIC_WITHOUT_FETCH,
        _EVERY_RELEASE,
        signs.used_atomic,
        "atomics",
        workaround="made the atomic operation sequentially consistent",
        advice="its result needs -mcpu=v3 and release 12 or later",
    ),
    Miscompile(
        Kind.SELECT_IMMEDIATE,
        _EVERY_RELEASE,
        signs.any_code,
        "selects",
        workaround="compared with a register instead",
        advice="use -mcpu=v3, or leave out +alu32",
        needs=lambda backend: backend.alu32 and not backend.jmp32,
        flags=("-Xclang", "-target-feature", "-Xclang", "-alu32"),
    ),
    Miscompile(
        Kind.SPLIT_MIN_MAX,
        behaviours.SPLITS_MIN_MAX,
        signs.compared_min_max,
        "min_max",
        workaround="kept the backend from splitting the compare",
        advice="pass the minimum or maximum through an empty asm",
    ),
    Miscompile(
        Kind.RELOCATION_AS_ADDRESS,
        _EVERY_RELEASE,
        signs.unoptimised_relocation,
        "relocations",
        workaround="removed the load from the relocation",
        advice="optimise the function",
    ),
    Miscompile(
        Kind.DROPPED_EXTENSION,
        behaviours.TRUSTS_ANY_32_BIT_COPY,
        signs.any_code,
        "extensions",
        workaround="left out the peephole that removes extensions",
        advice="use release 10 or later, or leave out +alu32",
        needs=lambda backend: backend.alu32 and backend.optimises,
        flags=("-mllvm", "-disable-bpf-peephole"),
        shows_late=True,
    ),
    Miscompile(
        Kind.DROPPED_MASK,
        behaviours.MASKS_IGNORE_BACK_EDGES,
        signs.load_and_phi,
        "masks",
        workaround="kept the backend from dropping the mask",
        advice="use release 10 or later",
    ),
    Miscompile(
        Kind.UNEXTENDED_ASM_RESULT,
        behaviours.SUBREGISTER_CONSTRAINT,
        signs.tied_subregister,
        "extensions",
        workaround="cleared the upper half with a 32-bit copy",
        advice='use the constraint "+r" instead of "+w"',
        shows_late=True,
        needs=lambda backend: backend.alu32 and backend.optimises,
    ),
    Miscompile(
        Kind.UNSAVED_REGISTER,
        behaviours.FASTCALLS,
        signs.unguarded_fastcall,
        "fastcalls",
        workaround="made ordinary calls of the fastcalls",
        advice="declare the helper without bpf_fastcall",
        shows_late=True,
    ),
    Miscompile(
        Kind.WRAPPED_JUMP,
        behaviours.JUMPS_WRAP,
        None,
        "long_jumps",
        workaround="",
        advice="no jump reaches so far before -mcpu=v4; split the function",
    ),
    Miscompile(
        Kind.CAPTURED_LIBCALL,
        behaviours.LIBCALLS_ALLOWED,
        signs.static_library_function,
        "libcalls",
        workaround="expanded the operation into loads and stores",
        advice="give the static function __attribute__((used)), or another name",
    ),
    Miscompile(
        Kind.CAPTURED_IDIOM,
        _EVERY_RELEASE,
        signs.static_idiom,
        "idioms",
        workaround="",
        advice="give the static function __attribute__((used)), or another name",
        needs_source=True,
    ),
    Miscompile(
        Kind.LOST_LOOP_BOUND,
        behaviours.MISREADS_SAMESIGN_EXITS,
        signs.marked_loop,
        "loop_bounds",
        workaround="",
        advice="in the loop's other test, pass the counter through an empty asm",
        needs_source=True,
        early_sign=has_open_ended_loop,
    ),
)


def row_of(fault: Fault) -> Miscompile:
    return next(row for row in MISCOMPILES if row.kind == fault.kind)
