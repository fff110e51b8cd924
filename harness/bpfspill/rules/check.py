"""Runs every rule on a compiled file."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bpfmodel.mir import Function
from bpfmodel.profile import CPUS, Profile
from bpfspill.compiler import Build, Unit
from bpfspill.ir import IrError, Module
from bpfspill.observe.elf import read_object
from bpfspill.results import Disagreement
from bpfspill.rules.addresses import compare_addresses
from bpfspill.rules.comparison import Comparison
from bpfspill.rules.constructs import Construct, constructs
from bpfspill.rules.extensions import (
    PEEPHOLE_OFF,
    around_peephole,
    compare_extensions,
    extension_results,
)
from bpfspill.rules.features import compare_features
from bpfspill.rules.ir_accesses import IrAccesses
from bpfspill.rules.ir_code import Code
from bpfspill.rules.loads import compare_loads, compare_operations
from bpfspill.rules.machine_code import MachineCode
from bpfspill.rules.packets import truncated_packet_pointers
from bpfspill.rules.refusals import Refusal, compare_refusals, refusals_of
from bpfspill.toolchains import Toolchain

# The backend options and features that change none of the rules, or that the rules know of.
_KNOWN_OPTION = re.compile(
    r"-+(?:bpf-stack-size=|bpf-expand-memcpy-in-order|bpf-max-stores|pre-RA-sched="
    r"|disable-bpf-peephole$)|\+(?:allows-misaligned-mem-access|dwarfris)$"
)
_OTHER_GOALS = re.compile(r"\b(?:optnone|minsize|naked)\b")


class RuleCheck(NamedTuple):
    """What the rules say of one function."""

    # Predicted from the IR alone. A crash ends the compile, so every function of the file has it.
    refusals: tuple[Refusal, ...] = ()
    # The constructs whose fate the IR doesn't settle.
    undecided: tuple[str, ...] = ()
    disagreement: Disagreement | None = None
    findings: tuple[str, ...] = ()
    # The rules whose predictions were held against the compiler.
    applied: tuple[str, ...] = ()

    @property
    def faults(self) -> tuple[str, ...]:
        """The distinct outcomes of its refusals; a crash hides any other."""
        outcomes = tuple(dict.fromkeys(refusal.outcome for refusal in self.refusals))
        return ("crash",) if "crash" in outcomes else outcomes


def check_rules(
    toolchain: Toolchain,
    unit: Unit,
    profile: Profile,
    ir: str,
    functions: Sequence[Function],
    built: Build,
) -> dict[str, RuleCheck]:
    """For each function that `ir`, the unit's optimised IR, defines.

    `functions` is its code as it leaves selection, and is empty if the compiler died. The compiler
    runs once more, from the IR, if that code has a zero extension.
    """
    module = Module(ir)
    obj = read_object(built.object) if built.object else None
    selected = {function.name: function for function in functions}
    obstacle = _unknown_option(unit, profile)
    found: dict[str, list[Construct]] = {}
    compared: dict[str, list[Comparison]] = {name: [] for name in module.functions}
    extending = []
    for name, function in module.functions.items():
        if obstacle:
            found[name] = [Construct(obstacle, None)]
            continue
        try:
            accesses = IrAccesses(Code(module, function))
            usual = _optimises(unit) and not _OTHER_GOALS.search(accesses.code.attributes)
            found[name] = list(constructs(accesses, profile, usual))
            if usual and name in selected and not refusals_of(found[name]):
                compared[name] += _compare_selection(accesses, selected[name], profile)
                extending += [name] if extension_results(selected[name]) else []
        except IrError as error:
            found[name] = [Construct(str(error), None)]
    for name, comparison in compare_refusals(module, found, built, obj):
        compared[name].insert(0, comparison)
    if extending and not built.death:
        peephole = not any(flag.endswith(PEEPHOLE_OFF) for flag in unit.flags)
        for name, pair in around_peephole(toolchain, unit.with_ir(ir)).items():
            if name in extending:
                compared[name] += compare_extensions(*pair, profile, peephole)
    checks = {name: _summary(found[name], compared[name]) for name in found}
    for name in checks.keys() & obj.functions.keys() if obj else ():
        assert obj
        findings = truncated_packet_pointers(obj, obj.functions[name])
        checks[name] = checks[name]._replace(findings=tuple(findings))
    return _share_crash(checks)


def _unknown_option(unit: Unit, profile: Profile) -> str | None:
    flags = [flag for flag in unit.flags if flag != "-Xclang"]
    for previous, flag in zip(["", *flags], flags, strict=False):
        is_option = previous in ("-mllvm", "-target-feature", "-target-cpu")
        if (is_option or flag.startswith("-mllvm=")) and not _KNOWN_OPTION.match(flag):
            return f"the backend option {flag}"
    return None if profile.cpu in CPUS else f"the CPU {profile.cpu}"


def _optimises(unit: Unit) -> bool:
    return [flag for flag in unit.flags if flag.startswith("-O")][-1:] != ["-O0"]


def _compare_selection(
    ir: IrAccesses, function: Function, profile: Profile
) -> Iterator[Comparison]:
    yield compare_features(function, profile)
    if ir.code.is_tidy:
        real = MachineCode(function)
        yield from compare_addresses(ir, real, profile)
        yield from compare_loads(ir, real, profile)
        yield from compare_operations(ir, real, profile)


def _summary(found: list[Construct], compared: list[Comparison]) -> RuleCheck:
    differing = (
        Disagreement(rule, position, str(expected), str(observed))
        for rule, position, expected, observed in compared
        if expected != observed
    )
    return RuleCheck(
        refusals=refusals_of(found),
        undecided=tuple(dict.fromkeys(each.text for each in found if each.faults is None)),
        disagreement=next(differing, None),
        applied=tuple(dict.fromkeys(comparison.rule for comparison in compared)),
    )


def _share_crash(checks: dict[str, RuleCheck]) -> dict[str, RuleCheck]:
    culprit = next((name for name, check in checks.items() if "crash" in check.faults), None)
    if culprit is None:
        return checks
    shared = Refusal("crash", f"{checks[culprit].refusals[0].construct}, in {culprit}")
    return {
        name: check if "crash" in check.faults else check._replace(refusals=(shared,))
        for name, check in checks.items()
    }
