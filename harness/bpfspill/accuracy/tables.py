"""The accuracy tables. Each is measured anew from a seed, on real compilers."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bpfmodel.profile import FIXES, Profile
from bpfmodel.schedule import rules_of
from bpfspill.accuracy import straight_line
from bpfspill.accuracy.blocks import measure_blocks
from bpfspill.accuracy.cases import draw_jobs, score
from bpfspill.accuracy.sched_fix import measure_fix
from bpfspill.core.compare.judging import CHECKING
from bpfspill.core.compare.results import Result
from bpfspill.core.inputs.database import read_database
from bpfspill.core.measure.compiling import backend_step
from bpfspill.core.measure.jobs import run_jobs
from bpfspill.core.measure.setup import Setup
from bpfspill.llvm.compiler import Unit
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.report.share import Share
from bpfspill.report.verdicts import label
from bpfspill.rules import accuracy as rules
from bpfspill.system.progress import progress
from bpfspill.system.workers import Workers

_RULES = {
    "zero extensions": rules.measure_extensions,
    "zero extensions, no peephole": rules.measure_extensions_off,
    "loads and casts": rules.measure_loads,
    "narrowed operations": rules.measure_operations,
    "addressing": rules.measure_addresses,
    "CPU features": rules.measure_features,
    "refusals": rules.measure_refusals,
}


class Row(NamedTuple):
    cells: dict[str, str | int | Share]
    misses: Sequence[str] = ()


class Draw(NamedTuple):
    toolchains: list[Toolchain]
    workers: Workers
    seed: int
    # How many cases for each release. The costlier measurements take a share of it.
    size: int
    database: Path | None

    def profiles(self, share: int) -> list[tuple[Toolchain, Profile, range]]:
        """Each release and CPU, with generator seeds of its own."""
        rng = random.Random(self.seed)
        found = []
        for toolchain in self.toolchains:
            cpus = toolchain.abilities.cpus
            for cpu in cpus:
                first, count = rng.randrange(10**9), max(1, self.size // share // len(cpus))
                found.append(
                    (toolchain, Profile(toolchain.release, cpu), range(first, first + count))
                )
        return found

    def units(self, toolchain: Toolchain) -> Iterator[Unit]:
        assert self.database
        for entry in read_database(self.database).entries:
            yield backend_step(toolchain, Setup(toolchain.spec), entry)[1]


def case_rows(fixes: Sequence[str], share: int, draw: Draw) -> Iterator[Row]:
    for toolchain in draw.toolchains:
        rng = random.Random(f"{draw.seed} {toolchain.version} {fixes}")
        jobs = list(draw_jobs(toolchain, rng, max(1, draw.size // share), fixes))
        answers = progress(
            run_jobs(CHECKING, jobs, draw.workers, cache=False), len(jobs), toolchain.version
        )
        results = [v for _, verdicts in answers for v in verdicts if isinstance(v, Result)]
        found = score(results, len(jobs))
        yield Row(
            {
                "llvm": toolchain.version,
                "cases": found.cases,
                "outside": Share(found.outside, found.cases),
                "outcome": Share(found.outcome, found.cases),
                "schedule": Share(found.schedule, found.cases),
                "stack": Share(found.stack, found.cases),
                "everything": Share(found.everything, found.cases),
                "spilling cases": found.spilling,
                "their stack": Share(found.spilling_stack, found.spilling),
                '"never spills"': Share(found.never_spills, found.cases),
            },
            [
                f"{label(r)}{', big-endian' * r.big_endian}: {r.disagreement or r.notes[-1]}"
                for r in results
                if not r.agrees
            ],
        )


def allocator_rows(draw: Draw) -> Iterator[Row]:
    tallies = list(draw.workers.run(_measure_allocator, draw.profiles(10)))
    for toolchain in draw.toolchains:
        own = [(task[1], tally) for task, tally in tallies if task[0] == toolchain]
        functions, exact, outside, spilling, spilling_exact = (
            sum(counts) for counts in zip(*(tally[:5] for _, tally in own), strict=True)
        )
        yield Row(
            {
                "llvm": toolchain.version,
                "functions": functions,
                "outside": Share(outside, functions),
                "exact": Share(exact, functions),
                "spilling functions": spilling,
                "those exact": Share(spilling_exact, spilling),
                '"never spills"': Share(functions - spilling, functions),
            },
            [f"{toolchain.version} {p.cpu}: seed {seed}" for p, t in own for seed in t.misses],
        )


def rule_rows(draw: Draw) -> Iterator[Row]:
    for name, measure in _RULES.items():
        tasks = [task for task in draw.profiles(20) if _applies(name, *task[:2])]
        found = [answer for _, answer in draw.workers.run(partial(_measure_rule, measure), tasks)]
        drawn = sum(answer.drawn for answer in found)
        yield Row(
            {
                "rule": name,
                "functions": drawn,
                "outside": Share(sum(answer.outside for answer in found), drawn),
                "exact": Share(sum(answer.exact for answer in found), drawn),
            },
            [miss for answer in found for miss in answer.misses],
        )


def block_rows(draw: Draw) -> Iterator[Row]:
    for toolchain in draw.toolchains:
        found = measure_blocks(toolchain, draw.units(toolchain), draw.workers)
        yield Row(
            {
                "IR from": toolchain.version,
                "dumps from": found.version,
                "blocks": found.blocks,
                "outside": Share(found.outside, found.blocks),
                "exact": Share(found.exact, found.blocks),
                "without a dump": len(found.unmeasured),
            },
            [*found.misses, *found.unmeasured],
        )


def sched_rows(draw: Draw) -> Iterator[Row]:
    for toolchain in draw.toolchains:
        fixed = {"sched": rules_of(Profile(toolchain.release, "v3", "sched"))}
        effect = measure_fix(toolchain, draw.units(toolchain), draw.workers, fixed)["sched"]
        tally = dict(zip(("spill less", "the same", "more"), effect.tally(), strict=True))
        yield Row({"llvm": toolchain.version, **tally, "unmeasured": len(effect.unmeasured)})


def _measure_allocator(task: tuple[Toolchain, Profile, range]) -> straight_line.Tally:
    return straight_line.measure(*task)


def _measure_rule(
    measure: Callable[[Toolchain, Profile, range], rules.RuleAccuracy],
    task: tuple[Toolchain, Profile, range],
) -> rules.RuleAccuracy:
    return measure(*task)


def _applies(rule: str, toolchain: Toolchain, profile: Profile) -> bool:
    if "no peephole" in rule and "disable-bpf-peephole" not in toolchain.abilities.options:
        return False
    return profile.alu32 or not rule.startswith("zero extensions")


# By name: the title, and what measures it.
TABLES: dict[str, tuple[str, Callable[[Draw], Iterator[Row]]]] = {
    "cases": ("Cases, from their description alone", partial(case_rows, FIXES[:1], 1)),
    "fixes": ("Cases with a fix", partial(case_rows, FIXES[1:], 4)),
    "allocator": ("Generated straight-line functions, from real MIR", allocator_rows),
    "rules": ("The smaller rules, on generated variations", rule_rows),
    "blocks": ("Blocks of real programs, from their dumps", block_rows),
    "sched": ("What the sched fix does to real functions", sched_rows),
}
NEED_PROGRAMS = ("blocks", "sched")
