"""Runs a user's compile the way their build does, with a fix if one is asked for."""

from typing import NamedTuple

from bpfmodel.profile import Profile
from bpfspill.core.measure.half_copy import SIZE_REMARKS
from bpfspill.llvm.compiler import (
    Build,
    CompilerDied,
    Unit,
    backend_flags,
    build_from_mir,
    effective_cpu,
    generate,
    machine_ir,
    optimised_ir,
    read_build,
)
from bpfspill.llvm.formats.frames import frame_requests
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import InputError
from bpfspill.system.process import run


class Impossible(Exception):
    """This toolchain can't compile the input in this way; the message says why."""


class Recipe(NamedTuple):
    unit: Unit
    # For `clang -emit-llvm | llc`: llc's options, spelled as clang's flags.
    llc_flags: tuple[str, ...] | None = None
    # The options of an opt that runs between the two.
    opt_options: tuple[str, ...] | None = None
    fix: str = "none"

    def with_flags(self, *flags: str) -> "Recipe":
        """The flags go to the front end."""
        return self._replace(unit=self.unit.with_flags(*flags))

    def with_cpu(self, cpu: str | None) -> "Recipe":
        if cpu and self.llc_flags is not None:
            return self._replace(llc_flags=(*self.llc_flags, f"-mcpu={cpu}"))
        return self.with_flags(f"-mcpu={cpu}") if cpu else self


class Compiled(NamedTuple):
    # The toolchain and the unit of the step that generated the code.
    toolchain: Toolchain
    unit: Unit
    built: Build
    # That step's standard error, with size remarks; empty if it wasn't kept.
    log: str = ""
    # Why the fix wasn't applied, by function.
    unfixed: tuple[tuple[str, str], ...] = ()
    # The reordered machine IR, with the sched fix.
    mir: str = ""


def unavailable_for(toolchain: Toolchain, cpu: str | None, fix: str) -> str | None:
    """Why the toolchain can't compile anything this way."""
    if cpu and cpu not in toolchain.abilities.cpus:
        return f"LLVM {toolchain.version} has no -mcpu={cpu}"
    if fix == "none":
        return None
    from bpfspill.core.fixes.apply import unavailable

    return unavailable(toolchain, fix)


def compile_recipe(toolchain: Toolchain, recipe: Recipe) -> Compiled:
    """Raises SourceError if the front end refuses, and Impossible."""
    if reason := unavailable_for(toolchain, None, recipe.fix):
        raise Impossible(reason)
    unit = recipe.unit
    try:
        toolchain, unit = last_step(toolchain, recipe)
        if recipe.fix == "sched":
            return _rescheduled(toolchain, unit)
        if recipe.fix != "none":
            from bpfspill.core.fixes.apply import prepare

            unit = prepare(toolchain, unit, recipe.fix)
        remarks, options = frame_requests(toolchain.abilities)
        reporting = unit.with_flags(*backend_flags(*options))
        finished = generate(toolchain, reporting, "obj", f"{remarks}|{SIZE_REMARKS}")
    except CompilerDied as died:
        return Compiled(toolchain, unit, Build(b"", {}, [], (died.outcome, died.cause)))
    return Compiled(toolchain, unit, read_build(finished), finished.stderr)


def last_step(toolchain: Toolchain, recipe: Recipe) -> tuple[Toolchain, Unit]:
    """Runs a pipeline up to its llc. Where a release has none, clang's backend stands in."""
    unit = recipe.unit
    if recipe.llc_flags is None:
        return toolchain, unit
    if not unit.is_ir:
        unit = unit.with_ir(optimised_ir(toolchain, unit))
    if recipe.opt_options is not None:
        unit = unit.with_ir(_optimised(toolchain, unit, recipe.opt_options))
    backend = toolchain._replace(llc_is_backend=toolchain.llc is not None)
    return backend, unit._replace(flags=recipe.llc_flags)


def _optimised(toolchain: Toolchain, unit: Unit, options: tuple[str, ...]) -> str:
    opt = toolchain.tool("opt")
    if not opt:
        raise Impossible(f"the command runs opt, and LLVM {toolchain.version} came without one")
    assert isinstance(unit.source, bytes)
    finished = run([opt, *options, "-S", "-o", "-"], stdin=unit.source, timeout=unit.timeout)
    if finished.status:
        raise InputError(f"opt failed: {finished.stderr.strip().partition(chr(10))[0]}")
    return finished.stdout.decode(errors="surrogateescape")


def _rescheduled(toolchain: Toolchain, unit: Unit) -> Compiled:
    from bpfspill.core.fixes.sched import reschedule, with_named_locals
    from bpfspill.llvm.assertion_build import NoDump, isel_log
    from bpfspill.llvm.formats.isel_log import parse_isel_log

    unit = unit.with_ir(with_named_locals(optimised_ir(toolchain, unit)))
    try:
        log = isel_log(toolchain, unit)
    except NoDump as error:
        raise Impossible(f"sched needs an isel log: {error}") from None
    if log.release != toolchain.release:
        raise Impossible(f"sched needs an LLVM {toolchain.release} with assertions")
    selected = {f.real.name: f.selected for f in (parse_isel_log(log.text) if log.text else [])}
    profile = Profile(toolchain.release, effective_cpu(toolchain, unit.flags), "sched")
    mir, refused = reschedule(machine_ir(toolchain, unit), selected, profile)
    unfixed = tuple((name, str(why)) for name, why in (*log.failures.items(), *refused.items()))
    return Compiled(toolchain, unit, build_from_mir(toolchain, unit, mir), unfixed=unfixed, mir=mir)
