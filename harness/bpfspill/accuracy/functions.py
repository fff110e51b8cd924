"""How often the model gives a function's frame from its MIR at selection, branches and all."""

import time
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from bpfmodel.backend import allocate
from bpfmodel.mir import Function
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.regalloc.pressure import pressure
from bpfspill.core.compare.passes import first_differing_pass
from bpfspill.core.inputs.generator import c_source, draw_program
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.compiler import CompilerDied, Unit, build, machine_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.formats.mir import parse_function, split_functions
from bpfspill.llvm.formats.mir_module import embedded_module
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.collector import rare_collections
from bpfspill.system.errors import InputError

OUTSIDE = "outside the model"


class Sizes(NamedTuple):
    frame: int
    spill: int
    stack: int


class Observed(NamedTuple):
    mir: str
    sizes: dict[str, Sizes]
    # For the compile to an object.
    seconds: float


class Judged(NamedTuple):
    name: str
    # Whether it has branches and the compiler spills in it.
    is_hard: bool
    # Frame and spill bytes; and those with the stack.
    is_exact: bool = False
    has_exact_stack: bool = False
    # Whether 8 bytes for each live value past ten, at the peak, gives the spill bytes.
    has_exact_baseline: bool = False
    # Of a miss: the first pass that differs, or OUTSIDE, and what is wrong.
    origin: str = ""
    detail: str = ""


class Score(NamedTuple):
    judged: tuple[Judged, ...] = ()
    # To read the MIR and predict, and to compile.
    model_seconds: float = 0
    compiler_seconds: float = 0
    # Why a file gave nothing to compare.
    unmeasured: tuple[str, ...] = ()


def generated_unit(cpu: str, seeds: Iterable[int]) -> Unit:
    """A function `f<seed>` for each seed."""
    source = c_source(draw_program(Random(seed), f"f{seed}") for seed in seeds)
    return Unit(source.encode(), (f"-mcpu={cpu}", "-w"))


def score_generated(toolchain: Toolchain, cpu: str, seeds: range) -> Score:
    """A function that crashes the compiler costs only itself."""
    score = score_unit(toolchain, generated_unit(cpu, seeds), f"seed {seeds[0]}")
    if not score.unmeasured or len(seeds) == 1:
        return score
    halves = seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]
    return total(score_generated(toolchain, cpu, half) for half in halves)


def score_unit(toolchain: Toolchain, unit: Unit, label: str) -> Score:
    try:
        observed = observe(toolchain, unit)
    except (InputError, CompilerDied) as error:
        return Score(unmeasured=(f"{label}: {error}",))
    profile = Profile(toolchain.release, unit.cpu_on(toolchain))
    judged, started = [], time.perf_counter()
    module = embedded_module(observed.mir)
    seconds = time.perf_counter() - started
    for name, body in split_functions(observed.mir):
        real, started = observed.sizes[name], time.perf_counter()
        try:
            function, predicted = _predict(name, body, module, profile)
        except (InputError, OutsideModel) as error:
            judged.append(Judged(name, real.spill > 0, origin=OUTSIDE, detail=str(error)))
            continue
        seconds += time.perf_counter() - started
        verdict = _judge(function, predicted, real, profile)
        if not verdict.is_exact:
            found = first_differing_pass(toolchain, unit, function, profile)
            verdict = verdict._replace(origin=found.stage if found else "prolog-epilog")
        judged.append(verdict)
    return Score(tuple(judged), seconds, observed.seconds)


def observe(toolchain: Toolchain, unit: Unit) -> Observed:
    """May raise CompilerDied and SourceError."""
    started = time.perf_counter()
    built = build(toolchain, unit)
    seconds = time.perf_counter() - started
    if built.death:
        raise CompilerDied(*built.death)
    emitted = read_object(built.object).functions
    sizes = {
        name: Sizes(frame.size, frame.spill, stack_depth(emitted[name].instructions))
        for name, frame in built.frames.items()
    }
    return Observed(machine_ir(toolchain, unit), sizes, seconds)


@rare_collections()
def _predict(
    name: str, body: str, module: Module | None, profile: Profile
) -> tuple[Function, Sizes]:
    function = parse_function(name, body, module)
    done = allocate(function, profile)
    return function, Sizes(done.frame, done.spill, done.stack)


def _judge(function: Function, predicted: Sizes, real: Sizes, profile: Profile) -> Judged:
    is_hard = real.spill > 0 and not function.is_straight()
    used = pressure(function, profile) if is_hard else None
    return Judged(
        function.name,
        is_hard,
        is_exact=(predicted.frame, predicted.spill) == (real.frame, real.spill),
        has_exact_stack=predicted == real,
        has_exact_baseline=used is not None and 8 * (used.peak - used.registers) == real.spill,
        detail=""
        if predicted == real
        else f"predicted {_spelled(predicted)}; got {_spelled(real)}",
    )


def _spelled(sizes: Sizes) -> str:
    return f"frame {sizes.frame}, spill {sizes.spill}, stack {sizes.stack}"


def total(scores: Iterable[Score]) -> Score:
    parts = list(scores)
    return Score(
        tuple(judged for part in parts for judged in part.judged),
        sum(part.model_seconds for part in parts),
        sum(part.compiler_seconds for part in parts),
        tuple(line for part in parts for line in part.unmeasured),
    )
