"""Compares the refusals that the model predicts with a real compile."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bpfmodel.outcome import OUTCOMES
from bpfspill.core.measure.libcalls import libcalls
from bpfspill.llvm.compiler import Build
from bpfspill.llvm.formats.elf import BpfObject
from bpfspill.llvm.formats.ir import Module
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.constructs import Construct

# Tells lowering's errors from warnings made errors, the assembler's, and the like.
_FROM_LOWERING = re.compile(r"supported|too many arg|XADD|Cannot select", re.IGNORECASE)


class Refusal(NamedTuple):
    # "crash", "rejected" or "libcall".
    outcome: str
    construct: str

    def __str__(self) -> str:
        return f"{self.outcome}: {self.construct}"


def refusals_of(found: list[Construct]) -> tuple[Refusal, ...]:
    """The distinct ones, the most severe first."""
    every = dict.fromkeys(Refusal(f, each.text) for each in found for f in each.faults or ())
    return tuple(sorted(every, key=lambda refusal: OUTCOMES.index(refusal.outcome)))


def compare_refusals(
    module: Module, found: dict[str, list[Construct]], built: Build, obj: BpfObject | None
) -> Iterator[tuple[str, Comparison]]:
    """By function. What is predicted must happen; where all is decided, nothing else may."""
    predicted = {name: refusals_of(constructs) for name, constructs in found.items()}
    decided = {name for name in found if all(each.faults is not None for each in found[name])}
    fatal = any(refusal.outcome == "crash" for each in predicted.values() for refusal in each)
    for name, refusals in predicted.items():
        expected = {refusal.outcome for refusal in refusals}
        if built.death:
            outcome, cause = built.death.outcome, built.death.text
            foreseeable = len(decided) == len(found) and _FROM_LOWERING.search(cause)
            if outcome != "crash" or not ("crash" in expected if fatal else foreseeable):
                continue
            expected, observed = expected & {"crash"}, {"crash"}
        elif obj and name in obj.functions and name in built.frames:
            errors = built.frames[name].errors
            observed = {error.outcome for error in errors if _FROM_LOWERING.search(error.message)}
            # The IR declares the functions that it calls itself, and those are no refusal.
            if {callee for _, callee in libcalls(obj.functions[name])} - module.declarations.keys():
                observed.add("libcall")
            if name not in decided:
                observed &= expected
        else:
            continue
        if expected or name in decided:
            position = "; ".join(each.text for each in found[name][:3]) or "ordinary code"
            yield name, Comparison("refusals", position, _shown(expected), _shown(observed))


def _shown(outcomes: set[str]) -> str:
    return " and ".join(sorted(outcomes, key=OUTCOMES.index)) or "no refusal"
