from bpfmodel.profile import Profile
from bpfmodel.regalloc.pressure import pressure
from bpfspill.llvm.compiler import Unit, machine_ir
from bpfspill.llvm.formats.mir import parse_mir

PROFILE = Profile(22, "v3")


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
    found = pressure(function, PROFILE)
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
        pressure(parse_mir(machine_ir(toolchain("22"), unit.with_flags(cpu)))[0], PROFILE).peak
        for cpu in ("-mcpu=v1", "-mcpu=v3")
    ]
    assert peaks[0] <= 10
    assert peaks[1] >= 128
