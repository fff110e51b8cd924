"""Hypothesis strategies for the whole case notation, for the fuzzer and for your own tests."""

from collections.abc import Iterable, Sequence

from hypothesis import strategies as st

from bpfmodel.case import ALIGNMENTS, FILLS, MAX_SIZE, OPERATIONS, PLACES, Case, Place
from bpfmodel.predict import missing_option
from bpfmodel.profile import CPUS, NEWEST_RELEASE, OLDEST_RELEASE, Profile
from bpfspill.core.inputs.copy_programs import Field, Member, Program, Record, Step
from bpfspill.core.inputs.generator import ORDINARY, Feature, Options, draw_inputs, draw_program
from bpfspill.core.inputs.samples import Sample

__all__ = [
    "alignments",
    "cases",
    "general_programs",
    "near",
    "places",
    "profiles",
    "programs",
    "sizes",
]

_RELEASES = range(OLDEST_RELEASE, NEWEST_RELEASE + 1)
_INPUTS = 8


def alignments() -> st.SearchStrategy[int]:
    """Every alignment, with more of the low ones, which split accesses."""
    return st.sampled_from((1, 1, 1, 2, 4, *ALIGNMENTS))


def places(kinds: Sequence[str] = PLACES) -> st.SearchStrategy[Place]:
    """Operands such as `ptr1` and `global4`."""
    return st.builds(Place, st.sampled_from(kinds), alignments(), st.just(0))


@st.composite
def sizes(draw: st.DrawFn, max_size: int = MAX_SIZE, unit: int = 1) -> int:
    """Mostly the sizes of real code, and up to a few hundred accesses of `unit` bytes."""
    ceilings = (40, 128, 128, 400, 128 * unit, 256 * unit, 256 * unit, 2100, max_size)
    ceiling = min(draw(st.sampled_from(ceilings)), max_size)
    # Hypothesis favours the low end of a wide range, so the eighth of the range is drawn first.
    eighth = draw(st.integers(0, 7))
    return draw(st.integers(1 + ceiling * eighth // 8, -(-ceiling * (eighth + 1) // 8)))


@st.composite
def cases(draw: st.DrawFn, max_size: int = MAX_SIZE, ops: Sequence[str] = OPERATIONS) -> Case:
    """Any case of these operations up to `max_size` bytes. `str(case)` is its notation."""
    # A fill has one operand and few ways to go wrong.
    op = draw(st.sampled_from([op for op in ops for _ in range(1 if op == "memset" else 3)]))
    dst = draw(places())
    if op == "memset":
        return Case(op, draw(sizes(max_size, dst.align)), dst, Place(draw(st.sampled_from(FILLS))))
    kind = draw(st.sampled_from((*PLACES, "const", *["self"] * 2 * (op == "memmove"))))
    if kind == "self":
        size = draw(sizes(max_size))
        reach = draw(st.sampled_from((4, 8, 64, min(size + 8, MAX_SIZE))))
        return Case(op, size, dst, Place(kind, shift=draw(st.integers(-reach, reach))))
    is_same_type = draw(st.integers(0, 3)) == 3
    src = Place(kind, dst.align if is_same_type else draw(alignments()))
    return Case(op, draw(sizes(max_size, min(dst.align, src.align))), dst, src)


@st.composite
def near(draw: st.DrawFn, case: Case) -> Case:
    """A case with the same operation, a size close by, and at most one operand drawn anew."""
    size = draw(st.integers(max(1, case.size - 16), min(MAX_SIZE, case.size + 16)))
    other = draw(cases(ops=[case.op]))
    operands = ((case.dst, case.src), (other.dst, case.src), (case.dst, other.src))
    return Case(case.op, size, *draw(st.sampled_from(operands)))


@st.composite
def programs(draw: st.DrawFn) -> Program:
    """Up to four copies, moves, fills and assignments between the fields of three structs."""
    leads = st.sampled_from((0, 0, 1, 2, 3, 4, 8, 12, 16))
    records = [Record(name, *draw(places())[:2], draw(leads)) for name in "xyz"]
    longest = st.sampled_from((4, 16, 16, 48, 48, 48, 200))
    fields = [
        Field(name, draw(st.sampled_from((1, 1, 2, 4, 8))), draw(st.integers(1, draw(longest))))
        for name in "abc"
    ]
    members = st.builds(Member, st.sampled_from(records), st.sampled_from(fields))
    steps = []
    for _ in range(draw(st.integers(1, 4))):
        op = draw(st.sampled_from(("memcpy", "memcpy", "assign", "assign", "memmove", "memset")))
        dst, src = draw(members), draw(members)
        if op == "assign":
            step = Step(op, dst, src._replace(field=dst.field))
        else:
            step = Step(op, dst, src, draw(st.sampled_from((0, 0, 0, 1, -1, 3, 4, -8))))
        # An overlap is left to memmove, and a skip past the end of a field is dropped.
        if not step.is_valid:
            step = Step("memmove", step.dst, step.src, step.skip if step.size > 0 else 0)
        steps.append(step)
    return Program(tuple(steps), draw(st.sampled_from((0, 0, 0, 1, 2, 4, 6, 8))))


@st.composite
def general_programs(
    draw: st.DrawFn, features: Iterable[Feature] = ORDINARY, size: int | None = None
) -> Sample:
    """One function `f` of defined C, with about `size` statements, and inputs to run it on."""
    # A program takes more choices than Hypothesis keeps, so it only picks the seed.
    rng = draw(st.randoms(use_true_random=True))
    program = draw_program(rng, "f", Options(frozenset(features), size))
    return Sample(program, draw_inputs(rng, program, _INPUTS, big_endian=False))


def profiles(
    releases: Sequence[int] = _RELEASES,
    cpus: Sequence[str] = CPUS,
    fixes: Sequence[str] = ("none",),
) -> st.SearchStrategy[Profile]:
    """A release, a CPU and a fix that exist together."""
    every = (Profile(release, cpu, fix) for fix in fixes for release in releases for cpu in cpus)
    return st.sampled_from([profile for profile in every if not missing_option(profile)])
