"""Tries one input on toolchains, each of them once. No stored result is ever read."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT, Fix
from bpfspill.core.compare.judging import results_of
from bpfspill.core.compare.results import Result
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.flags import sanitise_flags
from bpfspill.core.inputs.reading import Files, one_subject, read_inputs
from bpfspill.core.inputs.subjects import Input
from bpfspill.core.measure.setup import Setup, function_names
from bpfspill.llvm.specs import Spec
from bpfspill.llvm.toolchains import Toolchain, expand_specs, resolve
from bpfspill.system.choices import choose
from bpfspill.system.errors import BpfspillError, InputError
from bpfspill.system.process import TIMEOUT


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


class Trials:
    """Remembers a toolchain by its files, so a second name for it costs no second compile."""

    def __init__(self, subject: Case | Entry, setup: Setup, with_model: bool = False) -> None:
        self.subject, self.setup, self.with_model = subject, setup, with_model
        self._by_spec: dict[str, Trial] = {}
        self._by_files: dict[tuple[str, bool], Trial] = {}

    def __getitem__(self, spec: str) -> Trial:
        if spec not in self._by_spec:
            self._by_spec[spec] = self._try(spec)
        return self._by_spec[spec]

    def end(self, spec: str) -> Trial:
        """The trial of a toolchain without which there is no going on."""
        trial = self[spec]
        if trial.failure:
            raise type(trial.failure)(f"can't test {trial.name}: {trial.failure}")
        return trial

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
                found = Trial("", None, tuple(results))
            except BpfspillError as error:
                found = Trial("", None, failure=error)
            self._by_files[files] = found
        return self._by_files[files]._replace(spec=spec, toolchain=toolchain)


def results_on(
    toolchain: Toolchain, setup: Setup, subject: Case | Entry, with_model: bool = False
) -> list[Result]:
    """One for each function. The model is asked only on request: it costs more than the compile."""
    setup = setup._replace(llvm=toolchain.spec)
    results = results_of(setup, [subject], None if with_model else ())[subject]
    if not results:
        raise InputError(f"{toolchain.spec} emits no function {' or '.join(setup.functions)}")
    return results


def trials_of(
    given: Input,
    with_model: bool,
    *,
    cpu: str | None = None,
    fix: str | None = None,
    flags: Sequence[str] = (),
    file: Files = None,
    function: str | Sequence[str] | None = None,
    stack_limit: int = STACK_LIMIT,
    timeout: float = TIMEOUT,
) -> Trials:
    """From the options that `bisect` and `reduce` share."""
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix or Fix.NONE, FIXES, "a fix")
    if len(cpus) > 1 or len(fixes) > 1:
        raise InputError("give one CPU and one fix at most")
    setup = Setup("", cpus[0] if cpus else None, fixes[0], None, sanitise_flags(flags), stack_limit)
    setup = setup._replace(timeout=timeout, functions=function_names(function))
    subject = one_subject(read_inputs([given], setup.flags, file), given)
    if isinstance(subject, Entry) and subject.is_object:
        raise InputError(f"{subject} is an object, but a source is needed here")
    return Trials(subject, setup, with_model)


def one_spec(given: Spec) -> str:
    spec, *others = expand_specs(given)
    if others:
        raise InputError(f"{given} names several toolchains, but one is needed here")
    return spec
