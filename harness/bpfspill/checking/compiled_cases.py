"""Compiles many cases in one run, and observes each as if it had been compiled alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from bpfmodel.case import Case
from bpfmodel.figures import Figures
from bpfmodel.lower import lower
from bpfmodel.outcome import is_over_limit, problems_of
from bpfmodel.profile import OutsideModel
from bpfspill.checking.observation import Observation, as_case_function, is_runnable
from bpfspill.checking.setup import Setup
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.fixes.apply import prepare
from bpfspill.core.fixes.sched import Rescheduled, reschedule
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.core.oracle.execute import Fault, wrong_behaviour
from bpfspill.core.oracle.kernel import ask_kernel_about
from bpfspill.core.verifier.depth import deepest_reach, stack_depth
from bpfspill.llvm.compiler import (
    Build,
    CompilerDied,
    Unit,
    backend_flags,
    build,
    build_from_mir,
    machine_ir,
)
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction, read_object
from bpfspill.llvm.formats.mir import split_functions
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import ToolchainError

Subject = TypeVar("Subject")


def named(cases: Sequence[Case]) -> dict[str, Case]:
    return {f"f{index}": case for index, case in enumerate(cases)}


def batch_unit(toolchain: Toolchain, setup: Setup, cases: Sequence[Case]) -> Unit:
    return source_unit(toolchain, setup, batch_source(named(cases).items()))


def source_unit(toolchain: Toolchain, setup: Setup, source: str) -> Unit:
    # With a section each, no global is better aligned by its neighbours than the object says.
    flags = (*setup.clang_flags, "-fdata-sections")
    if "bpf-stack-size" in toolchain.abilities.options and "-bpf-stack-size" not in "".join(flags):
        flags += backend_flags(f"-bpf-stack-size={2**30}")  # Saves an error for each deep access.
    if setup.fix == "sched":
        flags += ("-fno-discard-value-names",)  # Machine IR finds a local's alloca by its name.
    return prepare(toolchain, Unit(source.encode(), flags, timeout=setup.timeout), setup.fix)


def separable(cases: Sequence[Case]) -> list[list[Case]]:
    """Groups whose cases can't affect each other: the compiler merges equal constants."""
    groups: list[list[Case]] = [[]]
    seen: dict[int, int] = {}
    for case in cases:
        turn = 0
        if case.src.kind == "const":
            turn = seen[case.size] = seen.get(case.size, -1) + 1
        if turn == len(groups):
            groups.append([])
        groups[turn].append(case)
    return [group for group in groups if group]


def observe_cases(
    toolchain: Toolchain, setup: Setup, cases: Sequence[Case]
) -> Iterator[tuple[Case, Observation]]:
    return narrowed(partial(_observe_together, toolchain, setup), cases)


def narrowed(
    observe_together: Callable[[Sequence[Subject]], Iterator[tuple[Subject, Observation]]],
    subjects: Sequence[Subject],
) -> Iterator[tuple[Subject, Observation]]:
    """What kills the compiler is narrowed down, so that the others are still observed."""
    try:
        yield from list(observe_together(subjects))
    except CompilerDied as died:
        if len(subjects) == 1:
            yield subjects[0], Observation(Figures((died.outcome,)), notes=(died.cause,))
            return
        # Each run that hangs costs a whole timeout, so halving would cost more than it saves.
        size = 1 if died.outcome == "timeout" else (len(subjects) + 1) // 2
        for start in range(0, len(subjects), size):
            yield from narrowed(observe_together, subjects[start : start + size])


def _observe_together(
    toolchain: Toolchain, setup: Setup, cases: Sequence[Case]
) -> Iterator[tuple[Case, Observation]]:
    unit = batch_unit(toolchain, setup, cases)
    mir = machine_ir(toolchain, unit)
    refused: dict[str, Disagreement] = {}
    if setup.fix == "sched":
        mir, refused = _rescheduled(toolchain, setup, cases, mir)
        built = build_from_mir(toolchain, unit, mir)
    else:
        built = build(toolchain, unit)
    if built.death:
        raise CompilerDied(*built.death)
    elf = read_object(built.object)
    bodies = dict(split_functions(mir))
    for name, case in named(cases).items():
        if not (name in bodies and name in built.frames and name in elf.functions):
            raise ToolchainError(f"LLVM {toolchain.version} left {case} out of its output")
        observed = observe_function(setup, name, built, elf, partial(_execute, case))
        function = as_case_function(bodies[name].replace(f"@{name}_", "@f_"), {})
        kernel = ask_kernel_about(case, elf, elf.functions[name]) if setup.kernel else None
        yield case, observed._replace(function=function, refusal=refused.get(name), kernel=kernel)


def _rescheduled(
    toolchain: Toolchain, setup: Setup, cases: Sequence[Case], mir: str
) -> Rescheduled:
    profile = setup.profile(toolchain)._replace(fix="sched")
    selected = {}
    for name, case in named(cases).items():
        with suppress(OutsideModel):
            if function := lower(case, profile).function:
                selected[name] = function
    return reschedule(mir, selected, profile)


def _execute(case: Case, elf: BpfObject, code: ObjectFunction, is_strict: bool) -> Fault | None:
    return wrong_behaviour(case, elf, code, None, is_strict)


def observe_function(
    setup: Setup,
    name: str,
    built: Build,
    elf: BpfObject,
    execute: Callable[[BpfObject, ObjectFunction, bool], Fault | None],
) -> Observation:
    """`execute` runs the code, and is told whether every access must be aligned."""
    frame, code = built.frames[name], elf.functions[name]
    # The figures, against the chosen limit, decide whether the stack is too deep.
    errors = [error for error in frame.errors if error.outcome != "over-limit"]
    made_up = [callee for callee in code.undefined_calls if callee != "use"]
    faults = [error.outcome for error in errors] + ["libcall"] * bool(made_up)
    notes = [error.message for error in errors] or [
        f"calls {callee}, which nothing defines, with no error" for callee in made_up
    ]
    stack = stack_depth(code.instructions)
    executed = is_runnable(Figures(tuple(faults)))
    fault = execute(elf, code, setup.fix != "misaligned") if executed else None
    faults += ["miscompile"] * bool(fault)
    reach = -deepest_reach(code.instructions)[0]
    faults += ["over-limit"] * is_over_limit(reach, stack, setup.stack_limit)
    problems = problems_of([*faults, *["spills"] * bool(frame.spill)])
    figures = Figures(problems, stack, frame.size, frame.spill, len(code.instructions))
    return Observation(figures, None, executed, fault, tuple(notes))
