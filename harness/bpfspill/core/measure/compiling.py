"""Compiles a subject the way its build does, with a fix if one is asked for."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from tempfile import TemporaryDirectory

from bpfmodel.case import Case
from bpfmodel.dag import SelectedFunction
from bpfmodel.profile import IR_FIXES, Fix, OutsideModel, Profile
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.faults import Fault
from bpfspill.core.fixes.apply import prepare
from bpfspill.core.fixes.miscompiles import moments_to_dump, suspects
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.core.inputs.copy_programs import Program, programs_source
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.samples import Sample, samples_source
from bpfspill.core.measure.setup import Setup
from bpfspill.core.measure.wrong_code import (
    backend_of,
    known_miscompiles,
    marked_ir,
    marked_output_of_opt,
)
from bpfspill.llvm.arguments import Arguments, is_bpf
from bpfspill.llvm.compiler import (
    Build,
    CompilerDied,
    Selection,
    Unit,
    backend_flags,
    build,
    build_from_mir,
    optimised_ir,
    select,
)
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import BpfObject, read_object
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.formats.mir import split_functions
from bpfspill.llvm.formats.mir_module import embedded_module
from bpfspill.llvm.ir_dump import dump_flags, is_about_printing, read_dump, read_early_dumps
from bpfspill.llvm.toolchains import Toolchain

# Cases or programs that share one compile, by the name of their function in it.
Generated = Mapping[str, Case | Program | Sample]


class Impossible(Exception):
    """This toolchain can't compile the input in this way; the message says why."""


class Compiled:
    """One compile. What takes another run of the compiler is fetched when it is first asked for."""

    def __init__(self, toolchain: Toolchain, unfixed: Unit, profile: Profile) -> None:
        # Both are those of the step that generates the code. `unit` has the fix.
        self.toolchain = toolchain
        self.unfixed = self.unit = unfixed
        self.profile = profile
        self.built = Build(b"", {}, [], None)
        # Why the sched fix left a function as it was.
        self.unscheduled: dict[str, Disagreement | str] = {}
        # False once the IR that the build dumped has ruled out every known miscompile.
        self.is_suspect = True

    @cached_property
    def elf(self) -> BpfObject:
        return read_object(self.built.object) if self.built.object else BpfObject(False, [], {}, {})

    @cached_property
    def btf(self) -> Btf:
        return Btf(self.elf)

    @cached_property
    def selection(self) -> Selection:
        return select(self.toolchain, self.unit)

    @cached_property
    def bodies(self) -> dict[str, str]:
        """The text of each function in `selection`."""
        return dict(split_functions(self.selection.text))

    @cached_property
    def selected_ir(self) -> Module | None:
        """The IR in `selection`, which some machine passes consult."""
        return embedded_module(self.selection.text)

    @cached_property
    def ir(self) -> Module:
        """What the backend is given. Empty if the optimiser dies."""
        return self._optimised(self.unit)

    @cached_property
    def unfixed_ir(self) -> Module:
        return self._optimised(self.unfixed) if self.profile.fix in IR_FIXES else self.ir

    @cached_property
    def repeated(self) -> "Compiled":
        """The same unit, built again."""
        again = Compiled(self.toolchain, self.unit, self.profile)
        again.built = build(self.toolchain, self.unit)
        return again

    @cached_property
    def miscompiles(self) -> list[Fault]:
        return self.find_miscompiles(has_witness=False)

    def find_miscompiles(self, has_witness: bool) -> list[Fault]:
        if not self.is_suspect:
            return []
        return known_miscompiles(self.toolchain, self.unit, self.profile, self.ir, has_witness)

    def _optimised(self, unit: Unit) -> Module:
        try:
            return Module(marked_ir(self.toolchain, unit))
        except CompilerDied:
            return Module("")


def compile_subject(
    toolchain: Toolchain, setup: Setup, subject: Entry | Generated, builds: bool = True
) -> Compiled:
    """Raises SourceError if the front end refuses, and Impossible.

    Without `builds` it stops before the backend, for a caller that wants only IR or a log.
    """
    entry = subject if isinstance(subject, Entry) else None
    compiled = Compiled(toolchain, Unit(b""), setup.profile(toolchain, entry))
    try:
        compiled = Compiled(*backend_step(toolchain, setup, subject), compiled.profile)
        compiled.unit = prepare(compiled.toolchain, compiled.unfixed, setup.fix)
        if setup.is_printed and isinstance(compiled.unit.source, bytes):
            text = compiled.unit.source.decode(errors="surrogateescape")
            compiled.ir = Module(re.sub(r"\n *uselistorder.*", "", text))
        if builds and setup.fix == Fix.SCHED:
            _build_rescheduled(compiled, subject)
        elif builds and entry:
            _build_file(compiled)
        elif builds:
            compiled.built = build(compiled.toolchain, compiled.unit)
    except CompilerDied as died:
        compiled.built = Build(b"", {}, [], died.death)
    return compiled


def _build_file(compiled: Compiled) -> None:
    """The same run dumps its IR, which for most files saves running the optimiser again."""
    toolchain, unit = compiled.toolchain, compiled.unit
    backend = backend_of(toolchain, unit, compiled.profile)
    moments = moments_to_dump(backend)
    can_dump = moments and backend.optimises and not unit.is_ir
    # A user's own printing options would be sent to the folder too.
    may_dump = can_dump and not any(map(is_about_printing, Arguments(unit.flags).backend_options))
    with TemporaryDirectory(prefix="bpfspill-") as folder:
        flags = dump_flags(folder, *moments) if may_dump else []
        compiled.built = build(toolchain, unit.with_flags(*flags), confirm_crash=True)
        if compiled.built.object and (dumped := read_dump(folder)):
            compiled.is_suspect = bool(suspects(backend, dumped, read_early_dumps(folder)))
    if not isinstance(unit.source, bytes):
        kinds = Arguments([*unit.flags, str(unit.source)]).sources.values()
        compiled.is_suspect &= "assembly" not in kinds  # It has no IR.


def backend_step(
    toolchain: Toolchain, setup: Setup, subject: Entry | Generated
) -> tuple[Toolchain, Unit]:
    """The step that generates the code, before any fix. A pipeline is run up to its llc.

    Where a release has no llc, clang's backend stands in.
    """
    if not isinstance(subject, Entry):
        return toolchain, _generated_unit(toolchain, setup, subject)
    unit = subject.unit()._replace(timeout=setup.timeout)
    if subject.llc_flags is None:
        return toolchain, unit.with_flags(*setup.clang_flags)
    # A host's front end knows none of BPF's CPUs.
    is_host = not is_bpf(Arguments(unit.flags).target)
    given = unit.with_flags(*(Arguments(setup.flags).without("-mcpu") if is_host else setup.flags))
    if subject.opt_options is not None:
        if not (opt := toolchain.tool("opt")):
            raise Impossible(f"the command runs opt, and LLVM {toolchain.version} came without one")
        unit = unit.with_ir(marked_output_of_opt(toolchain, given, [opt, *subject.opt_options]))
    elif not unit.is_ir:
        unit = unit.with_ir(marked_ir(toolchain, given))
    backend = toolchain._replace(llc_is_backend=toolchain.llc is not None)
    return backend, unit._replace(flags=setup.backend_flags(subject))


def _generated_unit(toolchain: Toolchain, setup: Setup, named: Generated) -> Unit:
    cases = [(name, each) for name, each in named.items() if isinstance(each, Case)]
    programs = [(name, each) for name, each in named.items() if isinstance(each, Program)]
    samples = [(name, each) for name, each in named.items() if isinstance(each, Sample)]
    if samples:
        source = samples_source(samples)
    else:
        source = batch_source(cases) if cases else programs_source(programs)
    # With a section each, no global is better aligned by its neighbours than the object says.
    flags = (*setup.clang_flags, "-fdata-sections")
    if "bpf-stack-size" in toolchain.abilities.options and not Arguments(flags).stack_size:
        flags += backend_flags(f"-bpf-stack-size={2**30}")  # Saves an error for each deep access.
    if setup.fix == Fix.SCHED:
        flags += ("-fno-discard-value-names",)  # Machine IR finds a local's alloca by its name.
    return Unit(source.encode(), flags, timeout=setup.timeout)


def _build_rescheduled(compiled: Compiled, subject: Entry | Generated) -> None:
    from bpfspill.core.fixes.sched import reschedule, with_named_locals

    toolchain, profile = compiled.toolchain, compiled.profile
    if isinstance(subject, Entry):
        ir = with_named_locals(optimised_ir(toolchain, compiled.unit))
        compiled.unit = compiled.unit.with_ir(ir)
    selection = compiled.selection
    if selection.death:
        compiled.built = build(toolchain, compiled.unit)
        return
    dags = _logged(compiled) if isinstance(subject, Entry) else _lowered(subject, profile)
    mir, refused = reschedule(selection.text, dags, profile)
    compiled.unscheduled |= refused
    compiled.selection = selection._replace(text=mir)
    compiled.built = build_from_mir(toolchain, compiled.unit, mir)
    if selection.errors:  # Selection reports them, and llc starts after it.
        compiled.built = compiled.built.with_errors_of(build(toolchain, compiled.unit))


def _lowered(named: Generated, profile: Profile) -> dict[str, SelectedFunction]:
    from bpfmodel.lower import lower

    dags = {}
    for name, subject in named.items():
        with suppress(OutsideModel):
            if isinstance(subject, Case) and (function := lower(subject, profile).function):
                dags[name] = function
    return dags


def _logged(compiled: Compiled) -> dict[str, SelectedFunction]:
    from bpfspill.llvm.assertion_build import NoDump, isel_log
    from bpfspill.llvm.formats.isel_log import parse_isel_log

    try:
        log = isel_log(compiled.toolchain, compiled.unit)
    except NoDump as error:
        raise Impossible(f"sched needs an isel log: {error}") from None
    if log.release != compiled.toolchain.release:
        raise Impossible(f"sched needs an LLVM {compiled.toolchain.release} with assertions")
    compiled.unscheduled |= log.failures
    return {f.real.name: f.selected for f in (parse_isel_log(log.text) if log.text else [])}
