"""Names the mechanism behind a faulty result, so that many hits on one fault are one finding.

A cause comes from what the compiler was seen to do, never from the model. Results must carry
their schedule: judge them with `Setup(schedule=True)`.
"""

import re
from pathlib import Path
from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.figures import Figures
from bpfmodel.outcome import is_more_severe
from bpfmodel.profile import STACK_LIMIT
from bpfspill.core.compare.results import Result
from bpfspill.fuzzing.pressure import MEMMOVE, OWN_VALUES, spill_mechanism
from bpfspill.system.files import read_text

LARGE_LOCALS = "large locals"
ONLY_ALU32 = "only with 32-bit registers"
_STRAY_ACCESS = re.compile(r"an? (out-of-bounds|wild|misaligned|store to a constant)")
# Numbers and quoted names differ between hits on one fault.
_PARTICULARS = re.compile(r"0x[0-9a-f]+|\d+|'[^']*'")


class Cause(NamedTuple):
    # An outcome, "regression" or "disagreement". A spill is "spills", also past the limit.
    kind: str
    mechanism: str
    # For a result that is worse than another, what sets the two apart.
    contrast: str = ""

    def __str__(self) -> str:
        return f"{self.mechanism} ({self.contrast})" if self.contrast else self.mechanism

    @property
    def is_fault(self) -> bool:
        """False where the program asks for more than BPF has, which is not the compiler's doing."""
        return self.mechanism not in (LARGE_LOCALS, OWN_VALUES)


def may_hold_memmove(subject: Case | Path) -> bool:
    return "memmove" in (str(subject) if isinstance(subject, Case) else read_text(subject))


def cause_of(result: Result, limit: int = STACK_LIMIT, may_overlap: bool = True) -> Cause | None:
    """Why the compiler's outcome isn't ok. Code with no memmove can say so with `may_overlap`."""
    real = result.real
    if real is None or real.outcome == "ok":
        return None
    if real.outcome == "libcall":
        is_silent = any("with no error" in note for note in result.notes)
        return Cause("libcall", "silent call" if is_silent else "reported call")
    if real.outcome == "miscompile":
        return Cause("miscompile", _wrong_code(result, real))
    if real.outcome in ("crash", "timeout", "rejected"):
        said = result.notes[0] if result.notes else real.outcome
        return Cause(real.outcome, _PARTICULARS.sub("N", said)[:100])
    if (real.frame or 0) - (real.spill or 0) >= limit:
        return Cause("over-limit", LARGE_LOCALS)
    if not real.spill:
        return Cause("over-limit", "hidden saves")
    return Cause("spills", _spill(result, real, may_overlap))


def disagreement_of(result: Result) -> Cause | None:
    if not result.disagreement:
        return None
    return Cause("disagreement", f"the model's {result.disagreement.stage}")


def worsening_of(
    before: Result, after: Result, limit: int = STACK_LIMIT, may_overlap: bool = True
) -> Cause | None:
    """Why one input fares worse `after` a change of fix, of CPU or of release than `before`."""
    cause = cause_of(after, limit, may_overlap)
    if not (cause and before.real and after.real):
        return None
    is_worse = is_more_severe(after.real.outcome, before.real.outcome)
    if before.fix != after.fix:
        # Wrong code is no cure for a crash.
        is_worse |= cause.kind == "miscompile" and before.real.outcome != "miscompile"
        return cause._replace(contrast=f"with {after.fix}") if is_worse else None
    earlier = cause_of(before, limit, may_overlap)
    # A frame that could never be built has nothing to lose.
    if not is_worse or (earlier and earlier.mechanism == LARGE_LOCALS):
        return None
    if before.llvm == after.llvm and before.cpu != after.cpu:
        return cause._replace(contrast=ONLY_ALU32)
    is_reordered = _loads_come_first(after.real) and not _loads_come_first(before.real)
    moved = "loads moved ahead of stores" * (is_reordered and cause.mechanism == MEMMOVE)
    return Cause("regression", cause.mechanism, moved)


def _wrong_code(result: Result, real: Figures) -> str:
    if any(_STRAY_ACCESS.match(note) for note in result.notes):
        return "stray access"
    is_pseudo = any(line.startswith("MEMCPY") or " = MEMCPY" in line for line in _schedule(real))
    return "half copy" if is_pseudo else "wrong bytes"


def _spill(result: Result, real: Figures, may_overlap: bool) -> str:
    if case := result.case:
        may_overlap = case.op == "memmove"
        if may_overlap and _loads_come_first(real):
            return MEMMOVE
    return spill_mechanism(_schedule(real), may_overlap, case is not None)


def _loads_come_first(real: Figures) -> bool:
    kinds = [kind for kind, _, _ in real.accesses or ()]
    return "load" in kinds and kinds == sorted(kinds)


def _schedule(real: Figures) -> tuple[str, ...]:
    if real.schedule is None:
        raise ValueError("a cause needs the schedule; judge with Setup(schedule=True)")
    return real.schedule
