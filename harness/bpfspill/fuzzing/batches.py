"""Draws a round of general programs: one way to compile, some features, and a batch."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from bpfspill.core.inputs.generator import (
    Options,
    draw_features,
    draw_inputs,
    draw_program,
    supported_features,
)
from bpfspill.core.inputs.samples import Sample
from bpfspill.core.measure.setup import Setup
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.toolchains import resolve

INPUTS = 32
BIG_ENDIAN = "--target=bpfeb"
_ALU32 = ("-Xclang", "-target-feature", "-Xclang", "+alu32")
# Has v4 treat every jump as too long, which otherwise takes 16,000 instructions.
_LONG_JUMPS = ("-mllvm", "-gotol-abs-low-bound=0")
_LEVELS = ("-O0", "-O1", "-O3", "-Os", "-Oz")
# Each is drawn whole, and dropped whole.
_DRAWN_FLAGS = ((BIG_ENDIAN,), _LONG_JUMPS, _ALU32, *((level,) for level in _LEVELS))


class _Scale(NamedTuple):
    programs: int
    statements: range
    live_variables: range


# Small programs meet as many patterns for their cost, and shrink sooner. Large ones spill.
_SMALL = _Scale(120, range(2, 9), range(3))
_MEDIUM = _Scale(60, range(8, 21), range(2, 7))
_LARGE = _Scale(25, range(20, 50), range(7, 15))
_SCALES = (_SMALL, _SMALL, _SMALL, _MEDIUM, _MEDIUM, _LARGE)


def draw_batch(rng: Random, base: Setup) -> tuple[Setup, list[Sample]]:
    """`base` has the release, the CPU and the user's flags, which win over those drawn here."""
    flags = [rng.choice(_LEVELS)] if rng.randrange(5) < 3 else []
    flags += [BIG_ENDIAN] if rng.randrange(4) == 0 else []
    flags += _ALU32 if base.cpu == "v2" and rng.randrange(3) else ()
    flags += _LONG_JUMPS if base.cpu == "v4" and rng.randrange(6) == 0 else ()
    if Arguments(base.flags).backend_option("gotol-abs-low-bound"):  # LLVM takes it only once.
        flags = [flag for flag in flags if flag not in _LONG_JUMPS]
    setup = base._replace(flags=(*flags, *base.flags), schedule=False)
    profile = setup.profile(resolve(setup.llvm))
    supported = supported_features(profile, Arguments(setup.flags).asks_for_alu32)
    features, scale = draw_features(rng, supported), rng.choice(_SCALES)
    samples = []
    for _ in range(scale.programs):
        size, pressure = rng.choice(scale.statements), rng.choice(scale.live_variables)
        program = draw_program(rng, "f", Options(features, size, pressure, rng.randint(2, 6)))
        samples.append(Sample(program, draw_inputs(rng, program, INPUTS, profile.big_endian)))
    return setup, samples


def plainer_flags(flags: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The flags without one of those that a round may add."""
    for drawn in _DRAWN_FLAGS:
        starts = (at for at in range(len(flags)) if flags[at : at + len(drawn)] == drawn)
        if (at := next(starts, None)) is not None:
            yield flags[:at] + flags[at + len(drawn) :]
