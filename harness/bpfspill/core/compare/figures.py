"""Compares everything after the schedule, in the order that the compiler decides it."""

from bpfmodel.figures import Figures
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.oracle.execute import Fault

_DEATHS = ("crash", "timeout")


def compare_survival(model: Figures, real: Figures) -> Disagreement | None:
    if model.outcome != real.outcome and (model.outcome in _DEATHS or real.outcome in _DEATHS):
        return Disagreement("compile", "outcome", model.outcome, real.outcome)
    return None


def compare_figures(
    model: Figures, real: Figures, fault: Fault | None = None
) -> Disagreement | None:
    """`fault` is what execution found. The model leaves a figure None only where it has none."""
    for stage, position, expected, observed in (
        ("allocation", "spill bytes", model.spill, real.spill),
        ("frame", "frame bytes", model.frame, real.frame),
        ("frame", "stack bytes", model.stack, real.stack),
        ("emission", "instruction count", model.instructions, real.instructions),
    ):
        if expected is not None and expected != observed:
            return Disagreement(stage, position, str(expected), str(observed))
    if fault and "miscompile" not in model.problems:
        return Disagreement("execution", fault.position, "the right bytes", fault.what)
    if model.problems != real.problems:
        ours, theirs = (", ".join(side.problems) or "ok" for side in (model, real))
        return Disagreement("outcome", "problems", ours, theirs)
    return None
