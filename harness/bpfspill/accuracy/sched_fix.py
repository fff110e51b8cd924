"""What a changed scheduler does to real functions, measured through llc's own allocator."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from bpfmodel.profile import Profile
from bpfmodel.schedule import Rules
from bpfspill.core.fixes.sched import reschedule, with_named_locals
from bpfspill.llvm.assertion_build import NoDump, isel_log
from bpfspill.llvm.compiler import (
    CompilerDied,
    Unit,
    build_from_mir,
    machine_ir,
    optimised_ir,
)
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.isel_log import parse_isel_log
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import InputError
from bpfspill.system.workers import Workers


class Cost(NamedTuple):
    spill: int
    instructions: int


class Change(NamedTuple):
    function: str
    before: Cost
    after: Cost


class Effect(NamedTuple):
    changes: list[Change]
    # One line for each file or function that couldn't be measured.
    unmeasured: list[str]

    def tally(self) -> tuple[int, int, int]:
        """How many functions spill less, the same and more."""
        growth = [change.after.spill - change.before.spill for change in self.changes]
        return sum(g < 0 for g in growth), growth.count(0), sum(g > 0 for g in growth)


def measure_fix(
    toolchain: Toolchain, units: Iterable[Unit], workers: Workers, variants: Mapping[str, Rules]
) -> dict[str, Effect]:
    """The effect of each named set of rules. The toolchain needs an llc of the dumps' release.

    Both sides take the same route through machine IR, so the order is all that differs.
    """
    effects = {name: Effect([], []) for name in variants}
    for _, part in workers.run(partial(_measure, toolchain, variants), units):
        for name, effect in effects.items():
            effect.changes.extend(part[name].changes)
            effect.unmeasured.extend(part[name].unmeasured)
    return effects


def _measure(toolchain: Toolchain, variants: Mapping[str, Rules], unit: Unit) -> dict[str, Effect]:
    try:
        ir = with_named_locals(optimised_ir(toolchain, unit))
        return _effects(toolchain, variants, unit.with_ir(ir))
    except (NoDump, InputError, CompilerDied) as error:
        name = "a source text" if isinstance(unit.source, bytes) else unit.source
        return dict.fromkeys(variants, Effect([], [f"{name}: {error}"]))


def _effects(toolchain: Toolchain, variants: Mapping[str, Rules], unit: Unit) -> dict[str, Effect]:
    log = isel_log(toolchain, unit)
    if log.release != toolchain.release:
        raise NoDump(f"the dump is from LLVM {log.version}, not {toolchain.version}")
    selected = {f.real.name: f.selected for f in (parse_isel_log(log.text) if log.text else [])}
    profile = Profile(toolchain.release, unit.cpu_on(toolchain))
    mir = machine_ir(toolchain, unit)
    before = _costs(toolchain, unit, mir)
    effects = {}
    for variant, rules in variants.items():
        rescheduled = reschedule(mir, selected, profile, rules)
        after = _costs(toolchain, unit, rescheduled.mir)
        left_out = {**log.failures, **rescheduled.refused}
        effects[variant] = Effect(
            [Change(name, before[name], after[name]) for name in before if name not in left_out],
            [f"{name}: {reason}" for name, reason in left_out.items()],
        )
    return effects


def _costs(toolchain: Toolchain, unit: Unit, mir: str) -> dict[str, Cost]:
    build = build_from_mir(toolchain, unit, mir)
    if build.death:
        raise CompilerDied(*build.death)
    code = read_object(build.object).functions
    return {name: Cost(f.spill, len(code[name].instructions)) for name, f in build.frames.items()}
