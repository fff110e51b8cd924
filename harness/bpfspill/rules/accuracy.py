"""How often each rule is exact on generated functions."""

from collections.abc import Callable, Iterable
from random import Random
from typing import NamedTuple

from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.rules.target import features
from bpfspill.core.oracle.kernel.syscall import Refused, load, running_linux
from bpfspill.core.verifier.verdict import verified_object
from bpfspill.llvm.compiler import Build, Unit, backend_flags, build, machine_ir, optimised_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.mir import parse_mir
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.rules import c_variations, ir_variations
from bpfspill.rules.check import RuleCheck, check_rules
from bpfspill.rules.extensions import PEEPHOLE_OFF
from bpfspill.rules.features import features_used
from bpfspill.system.errors import ToolchainError

_NOT_BUILT = Build(b"", {}, [], None)


class RuleAccuracy(NamedTuple):
    """A function is exact if the rule applies to it and every prediction is right."""

    drawn: int
    exact: int
    outside: int
    # A line for each function that isn't exact.
    misses: tuple[str, ...]


def measure_extensions(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    """For a profile with ALU32; no other has the instruction."""
    return _measure("extensions", ir_variations.extension_function, toolchain, profile, seeds)


def measure_extensions_off(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    """The same under -disable-bpf-peephole, for a release that has the option."""
    flags = backend_flags(PEEPHOLE_OFF)
    return _measure(
        "extensions", ir_variations.extension_function, toolchain, profile, seeds, flags
    )


def measure_loads(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    return _measure("loads", ir_variations.load_function, toolchain, profile, seeds)


def measure_operations(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    return _measure("operations", ir_variations.operation_function, toolchain, profile, seeds)


def measure_addresses(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    return _measure("addresses", ir_variations.address_function, toolchain, profile, seeds)


def measure_features(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    """Each function has a use for every feature, so it must show those of its CPU and no other."""
    unit = _c_unit(_draw(c_variations.feature_function, seeds).values(), profile)
    misses = tuple(
        f"{function.name}: {', '.join(sorted(differing))}"
        for function in _selected(toolchain, unit)
        if (differing := features_used(function) ^ features(profile))
    )
    return RuleAccuracy(len(seeds), len(seeds) - len(misses), 0, misses)


def measure_refusals(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    """A crash hides all else, so a group that crashes is split until the culprit is alone."""
    checks: dict[str, RuleCheck] = {}
    sources = _draw(c_variations.refusal_function, seeds)
    groups = [list(sources)]
    while groups:
        group = groups.pop()
        unit = _c_unit([sources[name] for name in group], profile)
        built = build(toolchain, unit)
        found = check_rules(toolchain, unit, profile, optimised_ir(toolchain, unit), [], built)
        if not built.death or len(group) == 1:
            checks |= found
            continue
        suspects = [name for name in group if found[name].applied or found[name].undecided] or group
        others = [name for name in group if name not in suspects]
        groups += [[name] for name in suspects] + ([others] if others else [])
    return _count("refusals", sources, checks)


def measure_packets(toolchain: Toolchain, profile: Profile, seeds: range) -> RuleAccuracy:
    """The running kernel must refuse just the programs with a finding. They are only loaded.

    Needs a kernel that `kernel.unavailable` accepts, and a profile of its byte order.
    """
    sources = _draw(c_variations.packet_function, seeds)
    built = build(toolchain, _c_unit(sources.values(), profile))
    if built.death:
        raise ToolchainError(f"the compiler didn't finish: {built.death[1]}")
    obj, misses = read_object(built.object), []
    uses = {use.name: use for use in verified_object(obj, linux=running_linux())}
    for name in sources:
        findings = [finding.message for finding in uses[name].findings]
        try:
            with load(obj.functions[name].instructions):
                refusal = ""
        except Refused as reason:
            refusal = str(reason)
        if bool(findings) != bool(refusal):
            misses.append(f"{name}: found {findings or 'nothing'}; {refusal or 'accepted'}")
    return RuleAccuracy(len(seeds), len(seeds) - len(misses), 0, tuple(misses))


def _measure(
    rule: str,
    generate: Callable[[Random, str], str],
    toolchain: Toolchain,
    profile: Profile,
    seeds: range,
    flags: tuple[str, ...] = (),
) -> RuleAccuracy:
    sources = _draw(generate, seeds)
    checks: dict[str, RuleCheck] = {}
    pending = list(sources)
    while pending:
        text = ir_variations.IR_PRELUDE + "".join(sources[name] for name in pending)
        unit = Unit(text.encode(), (*_flags(profile), *flags), is_ir=True)
        ir, functions = optimised_ir(toolchain, unit), _selected(toolchain, unit)
        checks |= check_rules(toolchain, unit, profile, ir, functions, _NOT_BUILT)
        # The compiler never reaches the functions that follow one in which it crashes.
        reached = [at for at, name in enumerate(pending) if rule in checks[name].applied]
        crashed = reached and "crash" in checks[pending[0]].faults
        pending = pending[reached[-1] + 1 :] if crashed else []
    return _count(rule, sources, checks)


def _draw(generate: Callable[[Random, str], str], seeds: range) -> dict[str, str]:
    return {f"f{seed}": generate(Random(seed), f"f{seed}") for seed in seeds}


def _flags(profile: Profile) -> tuple[str, ...]:
    return (f"-mcpu={profile.cpu}", f"--target={'bpfeb' if profile.big_endian else 'bpfel'}", "-w")


def _c_unit(sources: Iterable[str], profile: Profile) -> Unit:
    return Unit((c_variations.C_PRELUDE + "".join(sources)).encode(), _flags(profile))


def _selected(toolchain: Toolchain, unit: Unit) -> list[Function]:
    return parse_mir(machine_ir(toolchain, unit))


def _count(rule: str, names: Iterable[str], checks: dict[str, RuleCheck]) -> RuleAccuracy:
    drawn = {name: checks[name] for name in names}
    wrong = {name: str(check.disagreement) for name, check in drawn.items() if check.disagreement}
    outside = {
        name: f"outside the model {'; '.join(check.undecided)}".strip()
        for name, check in drawn.items()
        if rule not in check.applied and name not in wrong
    }
    misses = tuple(f"{name}: {why}" for name, why in (wrong | outside).items())
    return RuleAccuracy(len(drawn), len(drawn) - len(misses), len(outside), misses)
