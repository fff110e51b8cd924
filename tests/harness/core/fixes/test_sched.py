import pytest

from bpfmodel.case import parse_case
from bpfmodel.profile import Profile
from bpfmodel.schedule import rules_of, schedule_function
from bpfspill.core.fixes.sched import reschedule, with_named_locals
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.core.mir_diff import compare_schedules
from bpfspill.llvm.assertion_build import isel_log
from bpfspill.llvm.compiler import Unit, build, build_from_mir, machine_ir, optimised_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.isel_log import parse_isel_log
from bpfspill.llvm.formats.mir import parse_mir

V3 = Profile(22, "v3")
CASES = {"scatter": "memcpy:64:ptr1:global4", "gather": "memcpy:64:global8:ptr1"}
LOOP = """
long loop(long *p, int n) {
  long sum = 0;
  for (int i = 0; i < n; i++) { use(p); sum += p[i] * p[1] + (p[2] ^ p[3]); }
  return sum;
}
"""
SOURCE = batch_source((name, parse_case(case)) for name, case in CASES.items()) + LOOP
UNIT = Unit(SOURCE.encode(), ("-mcpu=v3", "-g"))


@pytest.fixture(scope="module")
def selected(toolchain):
    logged = parse_isel_log(isel_log(toolchain("22"), UNIT).text)
    return {function.real.name: function.selected for function in logged}


@pytest.fixture(scope="module")
def mir(toolchain):
    return machine_ir(toolchain("22"), UNIT)


def instructions(function):
    return [(block.number, block.instrs, block.successors) for block in function.blocks]


def test_llc_gets_the_models_order_and_spills_nothing(toolchain, selected, mir):
    rescheduled = reschedule(mir, selected, V3)
    assert not rescheduled.refused
    for real in parse_mir(rescheduled.mir):
        model = schedule_function(selected[real.name], V3._replace(fix="sched"))
        assert compare_schedules(model, real) is None
        if real.name in CASES:  # Even the registers' numbers follow the new order.
            assert instructions(real) == instructions(model)
    before = build(toolchain("22"), UNIT).frames
    after = build_from_mir(toolchain("22"), UNIT, rescheduled.mir).frames
    assert all(before[name].spill > 0 == after[name].spill for name in CASES)


def test_unchanged_rules_give_the_compilers_own_code(toolchain, selected, mir):
    same = reschedule(mir, selected, V3, rules_of(V3)).mir
    assert [*map(instructions, parse_mir(same))] == [*map(instructions, parse_mir(mir))]
    ours = read_object(build_from_mir(toolchain("22"), UNIT, same).object).functions
    theirs = read_object(build(toolchain("22"), UNIT).object).functions
    assert len(theirs) == 3
    assert all(ours[name].instructions == theirs[name].instructions for name in theirs)


def test_the_model_numbers_a_cases_registers_as_the_compiler_does(selected, mir):
    for real in parse_mir(mir)[: len(CASES)]:
        assert instructions(schedule_function(selected[real.name], V3)) == instructions(real)


def test_other_instructions_are_refused_and_left_alone(selected, mir):
    rescheduled = reschedule(mir, {"scatter": selected["gather"]}, V3)
    assert rescheduled.mir == mir
    assert rescheduled.refused["scatter"].stage == "schedule"


def test_a_case_may_have_another_name(toolchain, selected):
    unit = Unit(batch_source([("f7", parse_case(CASES["scatter"]))]).encode(), ("-mcpu=v3",))
    rescheduled = reschedule(machine_ir(toolchain("22"), unit), {"f7": selected["scatter"]}, V3)
    assert not rescheduled.refused
    assert "@f7_src" in rescheduled.mir
    assert build_from_mir(toolchain("22"), unit, rescheduled.mir).frames["f7"].size == 0


def test_locals_that_share_a_slot_survive_the_trip_through_mir(toolchain):
    source = b"void use(void *); void f(void) { { long a[4]; use(a); } { long b[4]; use(b); } }"
    unit = Unit(source, ("-g",))
    unit = unit.with_ir(with_named_locals(optimised_ir(toolchain("22"), unit)))
    built = build_from_mir(toolchain("22"), unit, machine_ir(toolchain("22"), unit))
    assert (built.death, built.frames["f"].size) == (None, 32)
