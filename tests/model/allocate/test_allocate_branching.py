"""Bounds and pressure, for functions whose allocation the model doesn't follow."""

import random

import pytest

from bpfmodel.allocate import allocate, bounds, pressure
from bpfmodel.case import expand
from bpfmodel.profile import OutsideModel, Profile
from bpfspill.accuracy.straight_line import observe_allocations
from bpfspill.core.fixes.apply import prepare
from bpfspill.core.inputs import case_source as source
from bpfspill.llvm.compiler import Unit, machine_ir
from bpfspill.llvm.formats.mir import parse_mir

PRELUDE = "void use(void *); long call(long);\n"
STATEMENTS = (
    "if ({} > {}) p[3] = {};",
    "if ({} & 4) {} = call({});",
    "if ({} == 7) return {} + {};",
    "{} = {} < 9 ? {} : 5;",
    '_Pragma("nounroll") for (long i = 0; i < {}; i++) {} += p[i] * {};',
    "if ({} > 9) {{ int t[5]; use(t); }} else {{ long t[2] = {{{}, {}}}; use(t); }}",
    "{} ^= {} * {};",
)


def branching_function(seed):
    rng = random.Random(seed)
    names = [f"v{n}" for n in range(rng.choice((1, 2, 3, 6, 12)))]
    loads = "".join(f"long {name} = p[{n}];" for n, name in enumerate(names))
    body = "".join(
        statement.format(*rng.choices(names, k=3))
        for statement in rng.choices(STATEMENTS, k=rng.randint(1, 8))
    )
    stores = "".join(f"p[{n}] = {name};" for n, name in enumerate(names))
    return f"long f{seed}(volatile long *p) {{ {loads} {body} {stores} return 0; }}\n"


@pytest.mark.parametrize(("release", "cpu"), [("10", "v1"), ("14", "v3"), ("23", "v4")])
def test_bounds_hold_and_a_frame_that_is_given_is_right(toolchain, release, cpu):
    text = PRELUDE + "".join(map(branching_function, range(60)))
    unit, profile = Unit(text.encode(), (f"-mcpu={cpu}", "-w")), Profile(int(release), cpu)
    given = must_spill = 0
    for function, real in observe_allocations(toolchain(release), unit):
        frame, spill = bounds(function, profile)
        assert frame[0] <= real.frame <= frame[1], function.name
        assert spill[0] <= real.spill <= spill[1], function.name
        must_spill += spill[0] > 0
        if function.is_straight():
            continue
        if spill[1]:
            with pytest.raises(OutsideModel, match="branches"):
                allocate(function, profile)
        else:
            assert allocate(function, profile) == real, function.name
            given += 1
    assert given >= 3
    assert must_spill >= 10


@pytest.mark.parametrize("release", ["10", "22"])
def test_a_memmove_in_pairs_is_shown_not_to_spill(toolchain, release):
    cases = expand("memmove:21,80:ptr1,global4,stack2:ptr2,global8,stack4,self-3")
    text = source.batch_source((f"f{n}", case) for n, case in enumerate(cases))
    unit = prepare(toolchain(release), Unit(text.encode(), ("-mcpu=v3",)), "pairs")
    pairs = observe_allocations(toolchain(release), unit)
    assert any(real.instructions is None for _, real in pairs)
    for function, real in pairs:
        assert allocate(function, Profile(int(release), "v3", "pairs")) == real


def test_pressure_counts_values_and_knows_the_room_at_a_call():
    (function,) = parse_mir("""
        # Machine code for function f: IsSSA
        bb.0:
          successors: %bb.1, %bb.2
          %0:gpr = COPY $r1
          %1:gpr = LDD %0, 0
          %2:gpr32 = COPY %1.sub_32
          JEQ_ri %1, 0, %bb.2
        bb.1:
          successors: %bb.2
          JAL @g, csr, implicit-def $r0
          %3:gpr = COPY $r0
        bb.2:
          %4:gpr = PHI %1, %bb.0, %3, %bb.1
          STW32 %2, %4, 0
          RET
        # End machine code for function f.
    """)
    found = pressure(function)
    assert found.live == [[1, 1, 1, 1], [1, 2], [2, 0, 0]]
    assert found.room == [[10] * 4, [4, 10], [10] * 3]
    assert found.ranges == {
        0: [(0, 1)],
        1: [(1, 3)],
        2: [(2, 3), (4, 5), (6, 7)],
        3: [(5, 5)],
        4: [(6, 7)],
    }


def test_pressure_of_the_scatter_copy_is_one_register_for_each_word(toolchain):
    unit = Unit(b"int m[128]; void f(char *d) { __builtin_memcpy(d, m, 512); }")
    peaks = [
        pressure(parse_mir(machine_ir(toolchain("22"), unit.with_flags(cpu)))[0]).peak
        for cpu in ("-mcpu=v1", "-mcpu=v3")
    ]
    assert peaks[0] <= 10
    assert peaks[1] >= 128
