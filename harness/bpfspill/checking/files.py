"""Judges each function of a source file.

A function that is one constant-size operation gets the whole prediction. For any other, the
scheduler starts from the real DAG and the allocator from the real schedule.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bpfmodel.allocate import bounds, pressure
from bpfmodel.figures import Figures
from bpfmodel.mir import Function
from bpfmodel.predict import Prediction, finish
from bpfmodel.profile import OutsideModel, Profile
from bpfspill.checking.cases import prediction_of
from bpfspill.checking.isel import check_isel
from bpfspill.checking.observation import Observation, as_case_function, is_runnable
from bpfspill.checking.setup import Setup
from bpfspill.checking.verdict import judge, with_isel
from bpfspill.core.compare.results import FrameBounds, Result, Skipped
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.inputs.recipe import Compiled, Recipe, compile_recipe
from bpfspill.core.oracle.execute import wrong_behaviour
from bpfspill.llvm.compiler import CompilerDied, SourceError, file_unit, machine_ir, optimised_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.formats.ir.cases import Recognised, recognise
from bpfspill.llvm.formats.mir import parse_function, split_functions
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.programs import FunctionUse, Impossible
from bpfspill.programs.measuring import measure_recipe
from bpfspill.rules import RuleCheck, check_rules

_FROM_FIGURES = ("over-limit", "spills")


class _File(NamedTuple):
    """What every function of one compile is judged from."""

    setup: Setup
    profile: Profile
    compiled: Compiled
    # The optimised IR before any fix, in which cases are recognised.
    module: Module
    # Each function's machine IR as it leaves instruction selection.
    bodies: dict[str, str]


def check_file(
    toolchain: Toolchain, setup: Setup, path: Path, found_at: Path, folder: Path | None
) -> list[Result | Skipped]:
    """`path` is the file as the user names it, and `folder` where the flags' paths start."""
    unit = file_unit(found_at, setup.clang_flags, folder)._replace(timeout=setup.timeout)
    recipe = Recipe(unit, fix=setup.fix)
    try:
        compiled = compile_recipe(toolchain, recipe)
        uses = measure_recipe(toolchain, recipe, setup.stack_limit, compiled)
    except (SourceError, Impossible) as error:
        skipped = setup.skipped(toolchain, path, str(error).replace("<stdin>", str(path)))
        return [skipped._replace(refused=isinstance(error, SourceError))]
    ir = given = mir = ""
    with suppress(CompilerDied):
        ir = optimised_ir(toolchain, recipe.unit)
        # The rules speak of the IR that the backend is given, which `pairs` changes.
        given = optimised_ir(toolchain, compiled.unit) if setup.fix == "pairs" else ir
        mir = compiled.mir or machine_ir(toolchain, compiled.unit)
    file = _File(setup, setup.profile(toolchain), compiled, Module(ir), dict(split_functions(mir)))
    functions = {name: parse_function(name, body) for name, body in file.bodies.items()}
    rules = check_rules(
        toolchain, compiled.unit, file.profile, given, list(functions.values()), compiled.built
    )
    logged = (
        check_isel(toolchain, setup, compiled.unit, functions) if functions and setup.isel else {}
    )
    results: list[Result | Skipped] = []
    for use in uses:
        name = use.name or _only_function(file)
        blank, function = setup.blank_result(toolchain, path, name), functions.get(name)
        # A function that has neither code to compare nor a crash to its name is no case.
        is_whole = name in file.module.functions and bool(function or compiled.built.death)
        if recognised := is_whole and recognise(file.module, name, file.profile):
            result = _judge_case(file, blank, use, recognised)
        else:
            result = _judge_function(file, blank, use, function, rules.get(name))
        results.append(with_isel(result, logged[name], function) if name in logged else result)
    if compiled.built.death:
        reason = f"the compiler died before it finished {path}"
        judged = {result.function for result in results if isinstance(result, Result)}
        lost = [name for name in file.module.functions if name not in judged]
        results += [setup.skipped(toolchain, path, f"{name}: {reason}") for name in lost]
    return results or [setup.skipped(toolchain, path, f"{path} defines no function")]


def _only_function(file: _File) -> str:
    """A crash may name no function; with just one there is no doubt."""
    names = list(file.module.functions) if file.compiled.built.death else []
    return names[0] if len(names) == 1 else ""


def _observation(use: FunctionUse, function: Function | None) -> Observation:
    findings = (finding for finding in use.findings if finding.outcome not in _FROM_FIGURES)
    return Observation(use.figures, function, notes=tuple(map(str, findings)))


def _judge_case(file: _File, blank: Result, use: FunctionUse, recognised: Recognised) -> Result:
    case, symbols = recognised
    body = file.bodies.get(blank.function)
    real = _observation(use, as_case_function(body, symbols) if body else None)
    if is_runnable(use.figures):
        elf = read_object(file.compiled.built.object)
        strict = file.setup.fix != "misaligned"
        fault = wrong_behaviour(case, elf, elf.functions[blank.function], symbols, strict)
        problems = use.figures.problems
        if fault and "miscompile" not in problems:
            problems = ("miscompile", *problems)
        real = real._replace(
            figures=use.figures._replace(problems=problems), executed=True, fault=fault
        )
    model = prediction_of(case, file.profile, file.setup.stack_limit)
    return judge(blank._replace(case=case), file.setup, model, real)


def _judge_function(
    file: _File, blank: Result, use: FunctionUse, function: Function | None, rule: RuleCheck | None
) -> Result:
    model = _from_real_code(file, use, function, rule.faults if rule else ())
    result = judge(blank, file.setup, model, _observation(use, function))
    if isinstance(model, str) and function and not _unmodelled_build(file):
        result = _with_bounds(result, function, file.profile)
    if rule is None:
        return result
    return result._replace(
        disagreement=rule.disagreement or result.disagreement,
        notes=tuple(dict.fromkeys((*result.notes, *rule.findings))),
    )


def _unmodelled_build(file: _File) -> str | None:
    levels = [flag for flag in file.setup.flags if flag.startswith("-O")]
    return "-O0 takes another allocator" if levels[-1:] == ["-O0"] else None


def _from_real_code(
    file: _File, use: FunctionUse, function: Function | None, faults: tuple[str, ...]
) -> Prediction | str:
    """The prediction for a function that is no case, or the reason why there is none."""
    if "crash" in faults:
        return Prediction(Figures(("crash",)), None, "")
    unforeseen = [p for p in use.figures.problems if p not in (*faults, *_FROM_FIGURES)]
    if unforeseen or function is None:
        return f"it predicts a {(*unforeseen, 'failure')[0]} like this only for a case"
    try:
        figures = finish(function, file.profile, faults, file.setup.stack_limit)
    except OutsideModel as reason:
        return str(reason)
    return _unmodelled_build(file) or Prediction(figures, function, "")


def _with_bounds(result: Result, function: Function, profile: Profile) -> Result:
    try:
        found = bounds(function, profile)
    except OutsideModel:
        return result
    limits = FrameBounds(found.frame, found.spill, pressure(function).peak)
    assert result.real
    for stage, name, (least, most), observed in (
        ("frame", "frame bytes", limits.frame, result.real.frame),
        ("allocation", "spill bytes", limits.spill, result.real.spill),
    ):
        if observed is not None and not least <= observed <= most:
            result = result._replace(
                disagreement=Disagreement(stage, name, f"{least} to {most}", str(observed))
            )
    return result._replace(bounds=limits)
