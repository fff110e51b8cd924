"""Tells whether two faulty results show the same fault.

A signature comes from what the compiler was seen to do, never from the model. To name the cause
of a spill, a result must have been measured with `Setup(schedule=True)`.
"""

import re
from typing import NamedTuple

from bpfcorpus import signs_of
from bpfmodel.outcome import Outcome, is_more_severe
from bpfspill.core.compare.results import Result
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles import MISCOMPILES
from bpfspill.core.measure.spills import loads_come_first

REGRESSION = "regression"
DISAGREEMENT = "disagreement"
ONLY_ALU32 = "only with 32-bit registers"
# Stored findings hold these names for a compiler that ends without a word.
SILENT_ENDS = {Kind.CRASH: "the compiler crashed", Kind.TIMEOUT: "stopped at the time limit"}
# Numbers and quoted names differ between hits on one fault.
_PARTICULARS = re.compile(r"0x[0-9a-f]+|\d+|'[^']*'")
_UNSELECTED = re.compile(r"Cannot select: .*? = (\w+(?:::\w+)?)")
_LONGEST_MECHANISM = 100


class Cause(NamedTuple):
    # An outcome, REGRESSION or DISAGREEMENT. A spill is "spills", also past the limit.
    kind: str
    mechanism: str
    # For a result that is worse than another, what sets the two apart.
    contrast: str = ""
    # What tells faults of general programs apart, where the mechanism says too little.
    traits: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = ", ".join(filter(None, (*self.traits, self.contrast)))
        return f"{self.mechanism} ({details})" if details else self.mechanism

    @property
    def is_fault(self) -> bool:
        """False where the program asks for more than BPF has, which is not the compiler's doing."""
        return self.mechanism not in (Kind.LARGE_LOCALS.label, Kind.LIVE_VALUES.label)


class Signature(NamedTuple):
    """A cause, with the details that a reduction must keep too."""

    cause: Cause
    # The library functions that are called, and the pass that crashed.
    callees: frozenset[str | None]
    llvm_pass: str

    def without_mechanism(self) -> "Signature":
        """More is known of a case than of a file, so one fault may have two names between them."""
        is_named_alike = self.cause.kind not in (Outcome.SPILLS, Outcome.MISCOMPILE)
        return self if is_named_alike else self._replace(cause=Cause(self.cause.kind, ""))


def signature_of(result: Result) -> Signature | None:
    """None if the compiler's outcome is ok."""
    if not result.real or result.real.outcome == Outcome.OK:
        return None
    fault = _deciding_fault(result)
    callees = frozenset(each.callee for each in result.faults if each.outcome == fault.outcome)
    if fault.kind in (Kind.CRASH, Kind.TIMEOUT, Kind.BACKEND_ERROR):
        unselected = _UNSELECTED.match(fault.text)
        said = _PARTICULARS.sub("N", fault.text)[:_LONGEST_MECHANISM]
        said = f"Cannot select {unselected[1]}" if unselected else said
        mechanism = said or SILENT_ENDS.get(fault.kind, fault.kind.label)
    else:
        mechanism = fault.kind.label
    return Signature(Cause(fault.outcome.value, mechanism), callees, fault.llvm_pass)


def cause_of(result: Result) -> Cause | None:
    signature = signature_of(result)
    return signature and signature.cause


def shows_fault(cause: Cause | None, fault: str) -> bool:
    """Whether an input that the corpus keeps for a known fault fails by that fault."""
    return bool(cause and {cause.kind, cause.mechanism}.intersection(signs_of(fault)))


def disagreement_of(result: Result) -> Cause | None:
    return result.disagreement and Cause(DISAGREEMENT, f"the model's {result.disagreement.stage}")


def worsening_of(before: Result, after: Result) -> Cause | None:
    """Why one input fares worse `after` a change of fix, of CPU or of release than `before`."""
    cause = cause_of(after)
    if not (cause and before.real and after.real):
        return None
    is_worse = is_more_severe(after.real.outcome, before.real.outcome)
    if before.fix != after.fix:
        # A fix that turns a crash into wrong code has not helped.
        is_worse |= cause.kind == Outcome.MISCOMPILE != before.real.outcome
        return cause._replace(contrast=f"with {after.fix}") if is_worse else None
    earlier = cause_of(before)
    # A frame that could never be built has nothing to lose.
    if not is_worse or (earlier and earlier.mechanism == Kind.LARGE_LOCALS.label):
        return None
    if before.llvm == after.llvm and before.cpu != after.cpu:
        return cause._replace(contrast=ONLY_ALU32)
    is_reordered = loads_come_first(after.real) and not loads_come_first(before.real)
    is_memmove = cause.mechanism == Kind.MEMMOVE_SPILL.label
    moved = "loads moved ahead of stores" if is_reordered and is_memmove else ""
    return Cause(REGRESSION, cause.mechanism, moved)


def _deciding_fault(result: Result) -> Fault:
    """The most severe, except that a frame which spills fill goes by the cause of its spills."""
    faults = [
        fault
        for fault in result.faults
        if fault.kind != Kind.LARGE_SPILLS and fault.outcome != Outcome.OK
    ]
    if not faults:
        raise ValueError("the cause of a spill needs Setup(schedule=True)")
    worst = [fault for fault in faults if fault.outcome == faults[0].outcome]
    # A known miscompile names what execution finds only as a stray access or wrong bytes.
    order = (*(row.kind for row in MISCOMPILES), Kind.STRAY_ACCESS, Kind.WRONG_BYTES)
    return next((fault for kind in order for fault in worst if fault.kind == kind), worst[0])
