"""Tries one input on toolchains, each of them once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bpfmodel.profile import CPUS, FIXES
from bpfspill.bisecting.observing import Subject, results_on
from bpfspill.checking.setup import Setup
from bpfspill.core.compare.results import Result
from bpfspill.core.inputs.flags import harmless
from bpfspill.core.inputs.subjects import Input, subjects_of
from bpfspill.llvm.compiler import SOURCE_SUFFIXES
from bpfspill.llvm.toolchains import Toolchain, resolve
from bpfspill.system.choices import choose
from bpfspill.system.errors import BpfspillError, InputError


class Trial(NamedTuple):
    spec: str
    # None if it can't be had.
    toolchain: Toolchain | None
    # One for each function. With none, `failure` says why.
    results: tuple[Result, ...] = ()
    failure: BpfspillError | None = None

    @property
    def name(self) -> str:
        """The version of a release, or the path of a local build."""
        return self.toolchain.spec if self.toolchain else self.spec


def one_subject(given: Input) -> Subject:
    subject, *others = subjects_of([given])
    if others:
        raise InputError(f"{given} is a pattern, but a single case is needed here")
    if isinstance(subject, Path) and subject.suffix.lower() not in SOURCE_SUFFIXES:
        raise InputError(
            f"{subject} is no source: its name must end in {', '.join(SOURCE_SUFFIXES)}"
        )
    return subject


def one_setup(
    cpu: str | None, fix: str | None, flags: Sequence[str], stack_limit: int, timeout: float
) -> Setup:
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix or "none", FIXES, "a fix")
    if len(cpus) > 1 or len(fixes) > 1:
        raise InputError("give one CPU and one fix at most")
    setup = Setup("", cpus[0] if cpus else None, fixes[0], None, harmless(flags), stack_limit)
    return setup._replace(timeout=timeout)


class Trials:
    """Remembers a toolchain by its files, so a second name for it costs no second compile."""

    def __init__(self, subject: Subject, setup: Setup, with_model: bool = False) -> None:
        self.subject, self.setup, self.with_model = subject, setup, with_model
        self._by_spec: dict[str, Trial] = {}
        self._by_files: dict[tuple[str, bool], Trial] = {}

    def __getitem__(self, spec: str) -> Trial:
        if spec not in self._by_spec:
            self._by_spec[spec] = self._try(spec)
        return self._by_spec[spec]

    def afresh(self, setup: Setup) -> "Trials":
        return Trials(self.subject, setup, self.with_model)

    @property
    def made(self) -> list[Trial]:
        """In the order they were made."""
        return list({trial.name: trial for trial in self._by_spec.values()}.values())

    def _try(self, spec: str) -> Trial:
        try:
            toolchain = resolve(spec)
        except BpfspillError as error:
            return Trial(spec, None, failure=error)
        files = toolchain.fingerprint, toolchain.llc_is_backend
        if files not in self._by_files:
            if sys.stderr.isatty():
                print(f"testing {toolchain.spec}", file=sys.stderr)
            try:
                results = results_on(toolchain, self.setup, self.subject, self.with_model)
                found = Trial("", None, results)
            except BpfspillError as error:
                found = Trial("", None, failure=error)
            self._by_files[files] = found
        return self._by_files[files]._replace(spec=spec, toolchain=toolchain)
