"""Which causes are known: those that the corpus's faulty entries show on the same release."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import bpfcorpus
from bpfmodel.case import Case
from bpfspill.checking.jobs import run_jobs
from bpfspill.checking.setup import Job, Setup
from bpfspill.executor import Workers
from bpfspill.fuzzing.cause import Cause, cause_of
from bpfspill.fuzzing.hits import Hit, hits_among
from bpfspill.fuzzing.judging import Subject, judge_subjects
from bpfspill.fuzzing.rounds import Plan
from bpfspill.results import Result
from bpfspill.toolchains import resolve


class Sighting(NamedTuple):
    cause: Cause
    # One toolchain, or for a contrast the better one and then the worse.
    releases: tuple[str, ...]


def sighting_of(hit: Hit) -> Sighting:
    return Sighting(hit.cause, tuple(setup.llvm for setup in hit.setups))


def known_faults(
    plan: Plan, entries: Sequence[bpfcorpus.Entry], workers: Workers
) -> dict[Sighting, str]:
    """The corpus's name for each cause that its entries show on the plan's releases."""
    faulty = [entry for entry in entries if entry.fault]
    cases: dict[Setup, dict[Subject, str]] = defaultdict(dict)
    sources: dict[Job, str] = {}
    has_case = {entry.fault for entry in faulty if isinstance(entry.subject, Case)}
    for release, entry in product(plan.releases, faulty):
        for setup in _setups(plan, release, entry):
            if isinstance(entry.subject, Case):
                cases[setup].setdefault(entry.subject, str(entry.fault))
            elif entry.fault not in has_case and setup.fix == "none":
                sources[Job(entry.subject, setup)] = str(entry.fault)
    batches = [(setup, list(named)) for setup, named in cases.items()]
    judged = {setup: results for (setup, _), results in workers.run(_observe, batches)}
    known: dict[Sighting, str] = {}
    for hit in hits_among({setup: judged[setup] for setup in cases}):
        if hit.cause.kind != "disagreement":
            known.setdefault(sighting_of(hit), cases[hit.trial.setup][hit.subject])
    for job, verdicts in run_jobs(list(sources), workers):
        for result in verdicts:
            if isinstance(result, Result) and (cause := cause_of(result, job.setup.stack_limit)):
                known.setdefault(Sighting(cause, (job.setup.llvm,)), sources[job])
    return known


def _setups(plan: Plan, release: str, entry: bpfcorpus.Entry) -> list[Setup]:
    """The entry's own CPUs, with no fix and with those of its fixes that the plan tries."""
    base = plan.setups[0]._replace(llvm=release)
    fixes = {"none", *(setup.fix for setup in plan.setups if setup.fix in entry.fixes)}
    setups = (
        base._replace(cpu=cpu, fix=fix, flags=(*entry.flags, *base.flags))
        for cpu, fix in product(entry.cpus, sorted(fixes))
    )
    return [setup for setup in setups if not setup.impossible(resolve(release))]


def _observe(batch: tuple[Setup, list[Subject]]) -> dict[Subject, Result]:
    return judge_subjects(*batch)
