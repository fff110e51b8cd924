"""Judges a batch of cases: predict, compile, execute, compare."""

from collections.abc import Sequence

from bpfmodel.case import Case
from bpfmodel.predict import Prediction, predict
from bpfmodel.profile import CPUS, OutsideModel, Profile
from bpfspill.checking.compiled_cases import batch_unit, named, observe_cases, separable
from bpfspill.checking.isel import check_isel
from bpfspill.checking.observation import Observation
from bpfspill.checking.setup import Setup
from bpfspill.checking.verdict import judge, with_isel
from bpfspill.core.compare.results import Result, Skipped
from bpfspill.llvm.compiler import CompilerDied, SourceError
from bpfspill.llvm.toolchains import Toolchain


def prediction_of(case: Case, profile: Profile, limit: int) -> Prediction | str:
    if profile.cpu not in CPUS:
        return f"-mcpu={profile.cpu}"
    try:
        return predict(case, profile, limit)
    except OutsideModel as reason:
        return str(reason)


def check_cases(
    toolchain: Toolchain, setup: Setup, cases: Sequence[Case]
) -> list[Result | Skipped]:
    profile = setup.profile(toolchain)
    models = {case: prediction_of(case, profile, setup.stack_limit) for case in cases}
    try:
        observed = _observe(toolchain, setup, models)
    except SourceError as error:
        return [setup.skipped(toolchain, case, str(error))._replace(refused=True) for case in cases]
    results = {
        case: judge(setup.blank_result(toolchain, case, "f"), setup, model, observed[case])
        for case, model in models.items()
    }
    _add_isel(toolchain, setup, results, observed)
    return [
        setup.skipped(toolchain, case, f"sched needs the model's order, but {models[case]}")
        if setup.fix == "sched" and isinstance(models[case], str)
        else results[case]
        for case in cases
    ]


def _observe(
    toolchain: Toolchain, setup: Setup, models: dict[Case, Prediction | str]
) -> dict[Case, Observation]:
    # Compiling these alone only saves the search for what killed a batch.
    lethal = {
        c for c, m in models.items() if not isinstance(m, str) and m.figures.outcome == "crash"
    }
    groups = [[case] for case in lethal] + separable([c for c in models if c not in lethal])
    return dict(pair for group in groups for pair in observe_cases(toolchain, setup, group))


def _add_isel(
    toolchain: Toolchain,
    setup: Setup,
    results: dict[Case, Result],
    observed: dict[Case, Observation],
) -> None:
    wanted = [
        case
        for case, result in results.items()
        if (setup.isel or result.disagreement) and observed[case].figures.outcome != "timeout"
    ]
    for group in separable(wanted):
        try:
            unit = batch_unit(toolchain, setup, group)
        except CompilerDied:
            continue
        logged = check_isel(toolchain, setup, unit, named(group))
        for name, case in named(group).items():
            results[case] = with_isel(results[case], logged[name], observed[case].function)
