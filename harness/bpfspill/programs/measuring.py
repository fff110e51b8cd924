"""Measures each function of one compile, or of one object."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from bpfmodel.figures import Figures
from bpfmodel.outcome import problems_of
from bpfmodel.profile import STACK_LIMIT
from bpfspill.core.inputs.recipe import Compiled, Recipe, compile_recipe
from bpfspill.core.measure.half_copy import half_copies, half_copy_shapes, may_hold_pseudo
from bpfspill.core.uses import Finding, FunctionUse
from bpfspill.core.verifier.calls import call_graph
from bpfspill.llvm.compiler import CompilerDied, SourceError, Unit
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import BpfObject, read_object
from bpfspill.llvm.formats.variables import frame_variables
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.programs.function import error_finding, examine, overflow, with_variables
from bpfspill.system.errors import ToolchainError

_CRASHED_IN = re.compile(r"Running pass '.*' on function '@\"?(.+?)\"?'")


class Reading(NamedTuple):
    """A compile's functions, before their findings are turned into outcomes."""

    uses: list[FunctionUse]
    btf: Btf


def measure(
    toolchain: Toolchain, unit: Unit, limit: int = STACK_LIMIT, fix: str = "none"
) -> list[FunctionUse]:
    """Compiles the unit and measures each function, also where the backend reports errors.

    A crash or a timeout gives one record. Raises SourceError if the front end refuses the source,
    and Impossible if the fix can't be applied to it.
    """
    return measure_recipe(toolchain, Recipe(unit, fix=fix), limit)


def measure_recipe(
    toolchain: Toolchain, recipe: Recipe, limit: int, compiled: Compiled | None = None
) -> list[FunctionUse]:
    compiled = compiled or compile_recipe(toolchain, recipe)
    if compiled.built.death:
        return [_casualty(compiled, *compiled.built.death)]
    try:
        uses, btf = _read(compiled, limit)
    except CompilerDied as died:
        return [_casualty(compiled, died.outcome, died.cause)]
    wanting = any(
        any(finding.outcome != "ok" for finding in use.findings)
        or (use.locals and (use.used or 0) >= limit)
        for use in uses
    )
    if wanting and not btf.has_lines and not recipe.unit.is_ir:
        # The figures stay those of the user's own compile: -g can change the code.
        with suppress(SourceError, CompilerDied):
            twin = compile_recipe(toolchain, recipe.with_flags("-g"))
            if not twin.built.death:
                uses = _located(uses, _read(twin, limit))
    return [_judged(use, limit) for use in uses]


def measure_object(data: bytes, name: str, limit: int = STACK_LIMIT) -> list[FunctionUse]:
    """An object records no frames, so `frame` and `spill` are None."""
    elf = read_object(data, name)
    btf, graph = Btf(elf, name), call_graph(elf)
    uses = []
    for function in elf.functions.values():
        use = examine(function.name, function, None, btf, limit)
        findings = (*half_copy_shapes(function, btf), *use.findings, *_warnings(elf, use.name))
        uses.append(_judged(use._replace(findings=findings, calls=graph[use.name]), limit))
    return _named(uses, elf)


def _read(compiled: Compiled, limit: int) -> Reading:
    built = compiled.built
    elf = read_object(built.object) if built.object else BpfObject(False, [], {}, {})
    btf, graph = Btf(elf), call_graph(elf)
    extra: dict[str, list[Finding]] = {}
    if built.frames and may_hold_pseudo(compiled.log):
        extra = half_copies(compiled.toolchain, compiled.unit)
    for name, reason in compiled.unfixed:
        extra.setdefault(name, []).append(Finding("ok", f"the fix was not applied: {reason}"))
    uses = []
    for name in dict.fromkeys([*built.frames, *elf.functions]):
        use = examine(name, elf.functions.get(name), built.frames.get(name), btf, limit)
        findings = (*extra.get(name, ()), *use.findings, *_warnings(elf, name))
        uses.append(use._replace(findings=findings, calls=graph.get(name, use.calls)))
    blamed = {error for frame in built.frames.values() for error in frame.errors}
    if stray := [error_finding(error) for error in built.errors if error not in blamed]:
        uses.append(FunctionUse("", Figures(()), tuple(stray)))
    if not built.object and not built.errors:
        raise ToolchainError(f"LLVM {compiled.toolchain.version} gave no object and no error")
    return Reading(_named(uses, elf), btf)


def _warnings(elf: BpfObject, name: str) -> list[Finding]:
    # Its package imports the whole model, which a run from the cache has no use for.
    from bpfspill.core.verifier.packets import truncated_packet_pointers

    code = elf.functions.get(name)
    return [Finding("ok", text) for text in truncated_packet_pointers(elf, code)] if code else []


def _named(uses: list[FunctionUse], elf: BpfObject) -> list[FunctionUse]:
    """Remarks name no slot before release 16, and miss those that are written piece by piece."""
    wanted = {u.name for u in uses if u.locals is None or not all(s.variables for s in u.locals)}
    placed = frame_variables(elf, wanted) if wanted else {}
    return [with_variables(use, placed[use.name]) if use.name in placed else use for use in uses]


def _located(uses: list[FunctionUse], twin: Reading) -> list[FunctionUse]:
    """Takes lines, names, and what the source declares, from the same compile with -g."""
    twins = {use.name: use for use in twin.uses}

    def placed(finding: Finding, others: Iterable[Finding]) -> list[Finding]:
        same = [other for other in others if other[:2] == finding[:2]]
        return same or ([] if finding.callee in twin.btf.declared else [finding])

    located = []
    for use in uses:
        other = twins.get(use.name, use)
        found = (new for old in use.findings for new in placed(old, other.findings))
        layouts = [[slot[:2] for slot in each.locals or ()] for each in (use, other)]
        slots = other.locals if layouts[0] == layouts[1] else use.locals
        located.append(use._replace(findings=tuple(dict.fromkeys(found)), locals=slots))
    return located


def _judged(use: FunctionUse, limit: int) -> FunctionUse:
    spill = use.figures.spill
    findings = (*use.findings, *overflow(use, limit))
    problems = problems_of([*(f.outcome for f in findings), *["spills"] * bool(spill)])
    return use._replace(figures=use.figures._replace(problems=problems), findings=findings)


def _casualty(compiled: Compiled, outcome: str, cause: str) -> FunctionUse:
    """A pass that dies after the frame is laid out still leaves the frame's size."""
    blamed = _CRASHED_IN.search(compiled.log)
    name = blamed[1] if blamed else ""
    frame = compiled.built.frames.get(name)
    if not frame:
        return FunctionUse(name, Figures((outcome,)), (Finding(outcome, cause),))
    findings = (Finding(outcome, cause, frame.file, frame.line),)
    return FunctionUse(
        name, Figures((outcome,), frame=frame.size), findings, frame.file, frame.line
    )
