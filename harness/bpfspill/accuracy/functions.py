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
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.generator import c_source, draw_program
from bpfspill.core.measure.compiling import Impossible, backend_step
from bpfspill.core.measure.setup import Setup
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.compiler import CompilerDied, Unit, build, machine_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.mir import parse_each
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


def score_entry(toolchain: Toolchain, entry: Entry) -> Score:
    try:
        return score_unit(*backend_step(toolchain, Setup(toolchain.spec), entry), str(entry))
    except (InputError, CompilerDied, Impossible) as error:
        return Score(unmeasured=(f"{entry}: {error}",))


@rare_collections()
def score_unit(toolchain: Toolchain, unit: Unit, label: str) -> Score:
    try:
        observed = observe(toolchain, unit)
    except (InputError, CompilerDied) as error:
        return Score(unmeasured=(f"{label}: {error}",))
    profile = Profile(toolchain.release, unit.cpu_on(toolchain))
    started = time.perf_counter()
    functions = dict(parse_each(observed.mir, embedded_module(observed.mir)))
    predictions = {name: _predict(function, profile) for name, function in functions.items()}
    seconds = time.perf_counter() - started
    judged = []
    for name, function in functions.items():
        predicted, real = predictions[name], observed.sizes[name]
        if isinstance(function, InputError):
            judged.append(Judged(name, real.spill > 0, origin=OUTSIDE, detail=str(function)))
            continue
        verdict = _judge(function, predicted, real, profile)
        if not verdict.is_exact and not verdict.origin:
            found = first_differing_pass(toolchain, unit, function, profile)
            verdict = verdict._replace(
                origin=found.stage if found else "prolog-epilog",
                detail=f"{verdict.detail}; {found}" if found else verdict.detail,
            )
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


def _predict(function: Function | InputError, profile: Profile) -> Sizes | str:
    """The sizes, or why there are none."""
    if isinstance(function, InputError):
        return str(function)
    try:
        done = allocate(function, profile)
    except OutsideModel as reason:
        return str(reason)
    return Sizes(done.frame, done.spill, done.stack)


def _judge(function: Function, predicted: Sizes | str, real: Sizes, profile: Profile) -> Judged:
    is_hard = real.spill > 0 and not function.is_straight()
    if isinstance(predicted, str):
        return Judged(function.name, is_hard, origin=OUTSIDE, detail=predicted)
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
