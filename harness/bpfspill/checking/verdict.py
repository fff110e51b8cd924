"""Puts the model's side and the compiler's side of one function together."""

from bpfmodel.figures import Figures
from bpfmodel.mir import Function
from bpfmodel.predict import Prediction, release_note
from bpfspill.checking.isel import LoggedCheck
from bpfspill.checking.observation import Observation
from bpfspill.checking.setup import Setup
from bpfspill.core.compare.figures import compare_figures, compare_survival
from bpfspill.core.compare.results import Result
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.mir_diff import compare_schedules


def judge(blank: Result, setup: Setup, model: Prediction | str, real: Observation) -> Result:
    """`model` is the prediction, or else the reason why there is none."""

    def shown(figures: Figures, function: Function | None) -> Figures:
        return figures.with_schedule(function) if setup.schedule else figures

    result = blank._replace(
        real=shown(real.figures, real.function),
        bytes_right=real.fault is None if real.executed else None,
        kernel=real.kernel,
        notes=(*real.notes, *([str(real.fault)] if real.fault else [])),
    )
    if isinstance(model, str):
        return result._replace(notes=(*result.notes, f"outside the model: {model}"))
    return result._replace(
        model=shown(model.figures, model.function),
        disagreement=_first_disagreement(model, real),
        notes=(*result.notes, *release_note(int(blank.llvm.partition(".")[0]))),
    )


def with_isel(result: Result, logged: LoggedCheck, real: Function | None) -> Result:
    """Adds what the isel log shows. A log from another version changes no verdict."""
    disagreement = result.disagreement
    if logged.summary.counts and logged.check:
        if logged.check.disagreement:
            disagreement = logged.check.disagreement
        elif disagreement and disagreement.stage == "schedule" and logged.explains(real):
            # Given the real DAG the scheduler is right, so the model's own DAG was wrong.
            disagreement = disagreement._replace(stage="selection")
    return result._replace(isel=logged.summary, disagreement=disagreement)


def _first_disagreement(model: Prediction, real: Observation) -> Disagreement | None:
    early = real.refusal or compare_survival(model.figures, real.figures)
    if not early and model.function and real.function and model.function is not real.function:
        early = compare_schedules(model.function, real.function)
    return (
        early or compare_figures(model.figures, real.figures, real.fault) or _kernel_objects(real)
    )


def _kernel_objects(real: Observation) -> Disagreement | None:
    if real.kernel and real.kernel.right_bytes is False and not real.fault:
        return Disagreement(
            "execution", "the kernel's test run", "the right bytes", real.kernel.reason
        )
    return None
