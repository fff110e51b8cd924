"""How often the model is exact on random cases. What lies outside it counts as a miss."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bpfspill.accuracy.draws import draw_cases
from bpfspill.core.compare.results import Result
from bpfspill.core.measure.setup import Job, Setup
from bpfspill.llvm.toolchains import Toolchain

_BEFORE_ALLOCATION = ("compile", "selection", "schedule")


class CaseScore(NamedTuple):
    """Counts of cases."""

    cases: int
    outside: int
    outcome: int
    schedule: int
    stack: int
    # Exact in schedule, stack, frame, spill, instruction count and problems.
    everything: int
    spilling: int
    spilling_stack: int
    # How often the stack would be right for a model that only adds up the locals.
    never_spills: int


def draw_jobs(
    toolchain: Toolchain, rng: random.Random, count: int, fixes: Sequence[str]
) -> Iterator[Job]:
    """Each case gets a CPU and one of the fixes at random, and one in four is big-endian."""
    setups = [
        setup
        for cpu in toolchain.abilities.cpus
        for fix in fixes
        for flags in ((), (), (), ("--target=bpfeb",))
        if not (setup := Setup(toolchain.spec, cpu, fix, flags=flags)).impossible(toolchain)
    ]
    for case in draw_cases(rng, count) if setups else ():
        yield Job(case, rng.choice(setups))


def score(results: Sequence[Result], drawn: int) -> CaseScore:
    pairs = [(r, r.model, r.real) for r in results if r.model and r.real]
    reals = [result.real for result in results if result.real]
    return CaseScore(
        cases=drawn,
        outside=drawn - len(pairs),
        outcome=sum(model.outcome == real.outcome for _, model, real in pairs),
        schedule=sum(
            not (r.disagreement and r.disagreement.stage in _BEFORE_ALLOCATION) for r, _, _ in pairs
        ),
        stack=sum(model.stack == real.stack for _, model, real in pairs),
        everything=sum(result.agrees is True for result in results),
        spilling=sum(bool(real.spill) for real in reals),
        spilling_stack=sum(bool(real.spill) and m.stack == real.stack for _, m, real in pairs),
        never_spills=sum(real.spill == 0 for real in reals),
    )
