"""Finds edits and settings that help a function, and tries each that can be tried."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from bpfmodel.outcome import Outcome, is_more_severe
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.measure.measuring import measure
from bpfspill.core.measure.setup import Setup
from bpfspill.core.measure.stack_results import StackResult
from bpfspill.core.skipped import Skipped
from bpfspill.core.triage.severity import State, Trend, trend
from bpfspill.explaining.costs import Cause, Cost, at_line, inlined_bytes
from bpfspill.explaining.workbench import Workbench
from bpfspill.llvm.compiler import CompilerDied
from bpfspill.llvm.formats.ir import Module, find_operations
from bpfspill.llvm.specs import DEFAULT_RELEASE
from bpfspill.llvm.toolchains import store
from bpfspill.system.errors import BpfspillError

_MOST_CALLEES = 2
# A smaller local isn't worth a map.
_LARGE_LOCAL = 64
# What takes a variable's place on the stack at worst: a spilled pointer, and a map's key.
_STAND_IN = 16
_EDITS = {
    Cause.BY_VALUE: "pass {} by pointer",
    Cause.LOCAL: "keep {} in a per-CPU array",
}


class Advice(NamedTuple):
    how: str
    before: State
    # None for an edit of the source, which can't be tried. Then `saves` is what it takes away.
    after: State | None
    saves: int = 0


class _Change(NamedTuple):
    how: str
    entry: Entry
    setup: Setup


def tried_advice(bench: Workbench, result: StackResult, costs: Sequence[Cost]) -> Iterator[Advice]:
    """Of each kind of change, the least that helps. A function that fails must pass with it."""
    before = State.of(result.real, result.chain_depth)
    by_cpu = _first_that_helps(_cpus(bench, result), result, before)
    releases = _releases(bench, with_cpus=not by_cpu) if result.fails else iter(())
    others = _noinline(bench, costs), _aligned(bench, result, costs), releases
    yield from filter(None, [by_cpu, *(_first_that_helps(each, result, before) for each in others)])


def _first_that_helps(
    changes: Iterator[_Change], result: StackResult, before: State
) -> Advice | None:
    with suppress(BpfspillError, CompilerDied):
        for change in changes:
            after = _state_after(change, result.function)
            if after and trend(before, after) == Trend.BETTER:
                return Advice(change.how, before, after)
    return None


def edits(result: StackResult, costs: Sequence[Cost]) -> Iterator[Advice]:
    """Edits that take variables off the stack: as few as are enough, or none if all aren't."""
    before = State.of(result.real, result.chain_depth)
    excess = 1 - (result.headroom or 0)
    if before.outcome != Outcome.OVER_LIMIT or excess <= 0:
        return
    strings = [cost for cost in costs if cost.cause == Cause.STRING]
    steps = []
    if strings:
        place = at_line(strings[0].file, strings[0].line)
        how = f"make the strings, such as the one{place}, `static const`"
        steps.append((how, sum(cost.size for cost in strings) - _STAND_IN))
    for cause in (Cause.BY_VALUE, Cause.LOCAL):
        steps += [
            (_EDITS[cause].format(_variables(cost)), cost.size - _STAND_IN)
            for cost in costs
            if cost.cause == cause and cost.names and cost.size >= _LARGE_LOCAL
        ]
    enough = [step for step in steps if step[1] >= excess]
    yield from (Advice(how, before, None, saves) for how, saves in enough[:2])
    for count in range(2, 0 if enough else len(steps) + 1):
        if (saves := sum(size for _, size in steps[:count])) >= excess:
            yield Advice(", and ".join(how for how, _ in steps[:count]), before, None, saves)
            return


def _variables(cost: Cost) -> str:
    sharers = " and the variables that share its slot" if len(cost.names) > 1 else ""
    return f"{cost.names[0]}{at_line(cost.file, cost.line)}{sharers}"


def _state_after(change: _Change, function: str) -> State | None:
    """None if the function, or any other that the compile has, fails with the change."""
    found = measure(change.setup._replace(functions=()), [change.entry])[change.entry]
    if isinstance(found, Skipped):
        return None
    uses = [seen.use for seen in found.functions]
    if any(is_more_severe(use.outcome, Outcome.SPILLS) for use in uses):
        return None
    # A crash may have named no function.
    states = [State.of(use.figures, use.chain_depth) for use in uses if function in (use.name, "")]
    return max(states, key=lambda state: state.severity, default=None)


def _cpus(bench: Workbench, result: StackResult) -> Iterator[_Change]:
    for cpu in bench.toolchain.abilities.cpus:
        if cpu > (result.cpu or cpu):
            yield _Change(f"add -mcpu={cpu}", bench.entry, bench.setup._replace(cpu=cpu))


def _releases(bench: Workbench, with_cpus: bool) -> Iterator[_Change]:
    """Those that are installed, and the default one. Then each with the newer CPUs."""
    known = sorted({*store.installed(), DEFAULT_RELEASE}, key=store.version_key)
    newer = [each for each in known if store.version_key(each)[0] > bench.toolchain.release]
    for cpu in dict.fromkeys([bench.setup.cpu, *["v3", "v4"] * with_cpus]):
        flag = f" and -mcpu={cpu}" if cpu != bench.setup.cpu else ""
        for version in newer:
            setup = bench.setup._replace(llvm=version, cpu=cpu)
            yield _Change(f"use LLVM {version}{flag}", bench.entry, setup)


def _noinline(bench: Workbench, costs: Sequence[Cost]) -> Iterator[_Change]:
    weights = inlined_bytes(costs)
    for cost in costs:
        weights.update(dict.fromkeys(cost.inlined if cost.kind != "local" else (), cost.size))
    callees = [name for name, _ in weights.most_common(_MOST_CALLEES)]
    module = Module(bench.unoptimised) if callees else Module("")
    callees = [name for name in callees if name in module.functions]
    for chosen in [[name] for name in callees] + [callees] * (len(callees) > 1):
        entry = bench.entry_of(bench.optimise(_without_inlining(module, chosen)))
        yield _Change(f"mark {' and '.join(chosen)} `noinline`", entry, bench.setup)


def _without_inlining(module: Module, names: Sequence[str]) -> str:
    """Each of these functions gets its attributes spelled out, with `noinline` among them."""
    changes = {}
    for function in (module.functions[name] for name in names):
        kept = re.sub(r"\b(?:alwaysinline|inlinehint)\b|[{}]", "", function.attributes)
        header = re.sub(r" #\d+", lambda _: f" noinline {kept}", function.header, count=1)  # noqa: B023
        changes[function.span[0], function.span[0] + len(function.header)] = header
    return module.edited(changes)


def _aligned(bench: Workbench, result: StackResult, costs: Sequence[Cost]) -> Iterator[_Change]:
    copies = [cost for cost in costs if cost.cause == Cause.COPY]
    if not copies or bench.is_cut:
        return
    module, changes = Module(bench.ir), {}
    for operation in find_operations(module):
        if operation.function == result.function:
            text = module.text[slice(*operation.call.span)]
            changes[operation.call.span] = re.sub(r"\balign [124]\b", "align 8", text)
    place = at_line(copies[0].file, copies[0].line)
    how = f"align both sides of each copy, such as the one{place}, to 8 bytes"
    yield _Change(how, bench.entry_of(module.edited(changes)), bench.setup)
