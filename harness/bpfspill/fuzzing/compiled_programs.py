"""Compiles many programs in one run, and executes each."""

from collections.abc import Iterator, Sequence

from bpfmodel.figures import Figures
from bpfmodel.outcome import problems_of
from bpfspill.checking.observation import Observation, is_runnable
from bpfspill.checking.setup import Setup
from bpfspill.compiler import CompilerDied, Unit, build, machine_ir
from bpfspill.fixes.apply import prepare
from bpfspill.fuzzing.oracle import wrong_program_behaviour
from bpfspill.fuzzing.program import Program, programs_source
from bpfspill.observe.depth import stack_depth
from bpfspill.observe.elf import read_object
from bpfspill.observe.mir import parse_mir
from bpfspill.toolchains import Toolchain


def observe_programs(
    toolchain: Toolchain, setup: Setup, programs: Sequence[Program]
) -> Iterator[tuple[Program, Observation]]:
    try:
        yield from list(_observe_together(toolchain, setup, programs))
    except CompilerDied as died:
        if len(programs) == 1:
            yield programs[0], Observation(Figures((died.outcome,)), notes=(died.cause,))
            return
        half = len(programs) // 2
        yield from observe_programs(toolchain, setup, programs[:half])
        yield from observe_programs(toolchain, setup, programs[half:])


def _observe_together(
    toolchain: Toolchain, setup: Setup, programs: Sequence[Program]
) -> Iterator[tuple[Program, Observation]]:
    named = {f"f{index}": program for index, program in enumerate(programs)}
    source = programs_source(named.items()).encode()
    unit = Unit(source, (*setup.clang_flags, "-fdata-sections"), timeout=setup.timeout)
    unit = prepare(toolchain, unit, setup.fix)
    functions = {function.name: function for function in parse_mir(machine_ir(toolchain, unit))}
    built = build(toolchain, unit)
    if built.death:
        raise CompilerDied(*built.death)
    elf = read_object(built.object)
    for name, program in named.items():
        frame, code = built.frames[name], elf.functions[name]
        errors = [error for error in frame.errors if error.outcome != "over-limit"]
        made_up = [callee for callee in code.undefined_calls if callee != "use"]
        faults = [error.outcome for error in errors] + ["libcall"] * bool(made_up)
        notes = [error.message for error in errors] or [
            f"calls {callee}, which nothing defines, with no error" for callee in made_up
        ]
        stack = stack_depth(code.instructions)
        executed = is_runnable(Figures(tuple(faults)))
        strict = setup.fix != "misaligned"
        fault = wrong_program_behaviour(program, elf, code, strict) if executed else None
        faults += ["miscompile"] * bool(fault)
        problems = problems_of(faults, stack, frame.size, frame.spill, setup.stack_limit)
        figures = Figures(problems, stack, frame.size, frame.spill, len(code.instructions))
        yield program, Observation(figures, functions[name], executed, fault, tuple(notes))
