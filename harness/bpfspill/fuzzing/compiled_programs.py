"""Compiles many programs in one run, and executes each."""

from collections.abc import Iterator, Sequence
from functools import partial

from bpfspill.checking.compiled_cases import narrowed, observe_function, source_unit
from bpfspill.checking.observation import Observation
from bpfspill.checking.setup import Setup
from bpfspill.core.inputs.copy_programs import Program, programs_source
from bpfspill.fuzzing.oracle import wrong_program_behaviour
from bpfspill.llvm.compiler import CompilerDied, build, machine_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.mir import parse_mir
from bpfspill.llvm.toolchains import Toolchain


def observe_programs(
    toolchain: Toolchain, setup: Setup, programs: Sequence[Program]
) -> Iterator[tuple[Program, Observation]]:
    return narrowed(partial(_observe_together, toolchain, setup), programs)


def _observe_together(
    toolchain: Toolchain, setup: Setup, programs: Sequence[Program]
) -> Iterator[tuple[Program, Observation]]:
    named = {f"f{index}": program for index, program in enumerate(programs)}
    unit = source_unit(toolchain, setup, programs_source(named.items()))
    functions = {function.name: function for function in parse_mir(machine_ir(toolchain, unit))}
    built = build(toolchain, unit)
    if built.death:
        raise CompilerDied(*built.death)
    elf = read_object(built.object)
    for name, program in named.items():
        real = observe_function(setup, name, built, elf, partial(wrong_program_behaviour, program))
        yield program, real._replace(function=functions[name])
