"""What the backend makes of one version of the IR, measured as `bpfspill stack` measures it."""

from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bpfmodel.outcome import DEATHS, Outcome
from bpfspill.cc.job import Job
from bpfspill.cc.objects import failures, is_over_budget, without_allowed_calls
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.skipping import PassRun, skipping_flags
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.flags import sanitise_flags
from bpfspill.core.measure.compiling import Compiled
from bpfspill.core.measure.measuring import measure
from bpfspill.core.measure.setup import Setup
from bpfspill.core.skipped import Skipped
from bpfspill.core.uses import FunctionUse
from bpfspill.core.verifier.kernels import DEFAULT_LINUX
from bpfspill.core.verifier.program import Program
from bpfspill.core.verifier.risks import risky_accesses
from bpfspill.llvm.compiler import Unit
from bpfspill.llvm.formats.btf import Btf
from bpfspill.system.errors import InputError
from bpfspill.system.graphs import closure

# The user's compile has no time limit, so this must never be what stops one.
_TIMEOUT = 24 * 3600


class Draft(NamedTuple):
    """Optimised IR, and what the backend is to be given besides the user's flags."""

    ir: str
    flags: tuple[str, ...] = ()
    skipped: frozenset[PassRun] = frozenset()


class Build(NamedTuple):
    """A draft on one backend."""

    compiled: Compiled
    uses: dict[str, FunctionUse]

    def use_of(self, name: str) -> FunctionUse | None:
        """A crash takes every function with it."""
        deaths = (use for use in self.uses.values() if use.outcome in DEATHS)
        return next(deaths, self.uses.get(name))

    def reachable_from(self, name: str) -> set[str]:
        def callees(caller: str) -> set[str]:
            calls = self.uses[caller].calls
            return {*calls.callees, *(route[-1] for route in calls.routes)} & self.uses.keys()

        return closure([name], callees)


class Trial:
    """Raises InputError if the draft can't be measured."""

    def __init__(self, job: Job, draft: Draft) -> None:
        self.draft, self._settings = draft, job.settings
        self._risky_accesses: dict[str, int] = {}
        # All that the backend is given besides the user's flags.
        self.flags = draft.flags
        if draft.skipped:
            unit = Unit(
                b"", (*sanitise_flags(job.backend_flags[0]), *draft.flags), timeout=_TIMEOUT
            )
            self.flags += skipping_flags(job.clang.spec, unit.with_ir(draft.ir), draft.skipped)
        self.builds = [
            _build(job, draft._replace(flags=self.flags), flags) for flags in job.backend_flags
        ]
        self.faults = list(
            dict.fromkeys(f for b in self.builds for use in b.uses.values() for f in failures(use))
        )

    def needs(self, defined: list[str]) -> dict[str, dict[Outcome, str]]:
        """By function, each outcome that calls for a change, with the reason in words.

        SPILLS stands for a stack that is only over the budget.
        """
        needs: dict[str, dict[Outcome, str]] = {}

        def add(names: set[str], start: str, outcome: Outcome, reason: str) -> None:
            for name in names:
                where = f"in '{start}': " if start and start != name else ""
                needs.setdefault(name, {}).setdefault(outcome, where + reason)

        for build in self.builds:
            for name, use in build.uses.items():
                for fault in failures(use):
                    names = build.reachable_from(name) if fault.kind == Kind.CALL_CHAIN else {name}
                    is_for_all = fault.outcome in DEATHS or not name
                    add(set(defined) if is_for_all else names, name, fault.outcome, fault.message)
                if is_over_budget(use, self._settings):
                    reason = f"over the budget of {self._settings.budget} bytes"
                    add(build.reachable_from(name), "", Outcome.SPILLS, reason)
        return needs

    def stack_of(self, name: str) -> int | None:
        uses = (build.use_of(name) for build in self.builds)
        return max((use.used for use in uses if use and use.used is not None), default=None)

    def spills_in(self, name: str) -> bool:
        uses = (build.use_of(name) for build in self.builds)
        return any(use and use.figures.spill != 0 for use in uses)

    def risky_accesses(self, name: str) -> int:
        if name not in self._risky_accesses:
            linux = self._settings.linux or DEFAULT_LINUX
            programs = (each for each in self._programs if name in each.elf.functions)
            self._risky_accesses[name] = sum(risky_accesses(each, name, linux) for each in programs)
        return self._risky_accesses[name]

    @cached_property
    def _programs(self) -> list[Program]:
        return [Program(build.compiled.elf, Btf(build.compiled.elf)) for build in self.builds]

    def is_certain(self, fault: Fault) -> bool:
        """Whether it holds on every backend that the code may get."""
        uses = (build.use_of(fault.function) for build in self.builds)
        return all(use and fault.outcome in use.figures.problems for use in uses)


def _build(job: Job, draft: Draft, backend_flags: list[str]) -> Build:
    flags = (*sanitise_flags(backend_flags), *draft.flags)
    with TemporaryDirectory(prefix="bpfspill-") as folder:
        path = Path(folder, "draft.ll")
        path.write_text(draft.ir, "utf-8", "surrogateescape")
        entry = Entry(path, llc_flags=flags) if job.command.writes_ir else Entry(path, flags=flags)
        linux = job.settings.linux or DEFAULT_LINUX
        setup = Setup(job.clang.spec, timeout=_TIMEOUT, linux=linux, is_printed=True)
        found = measure(setup, [entry])[entry]
    if isinstance(found, Skipped):
        raise InputError(found.reason.replace(str(path), "its IR"))
    assert found.compiled
    uses = (without_allowed_calls(each.use, job.settings) for each in found.functions)
    return Build(found.compiled, {use.name: use for use in uses})
