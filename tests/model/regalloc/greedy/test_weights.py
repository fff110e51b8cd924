import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bpfmodel.regalloc.greedy.blocks import percent, single
from bpfmodel.regalloc.greedy.queue import SPLIT
from bpfmodel.regalloc.greedy.weights import UNSPILLABLE

LOAD = "%0:gpr = LDD $r10, 0"
USE = "STD %0, $r10, 0"
IDLE = "STD_imm 0, $r10, 8"


@given(st.floats(1e-30, 1e30))
@example(1 + 2.0**-24)
@example(1 + 3 * 2.0**-24)
def test_single_rounds_as_a_float_does(number):
    assert single(number) == struct.unpack("f", struct.pack("f", number))[0]


def test_a_percentage_is_a_fraction_of_two_to_the_31_rounded_down():
    assert percent(1 << 31, 90) == 0x73333333
    assert percent(10, 90) == 8


def test_weight_is_accesses_over_length_plus_25_instructions(bench):
    code = bench(LOAD, IDLE, "%0:gpr = ADD_rr %0, %0", USE)
    assert code[0].weight == single(4 / (48 + 400))


def test_a_constant_weighs_half_and_a_hint_adds_one_percent(bench):
    plain = bench(LOAD, IDLE, USE)[0].weight
    assert bench("%0:gpr = MOV_ri 1", IDLE, USE)[0].weight == plain / 2
    assert bench(LOAD, IDLE, "$r0 = COPY %0")[0].weight == pytest.approx(plain * 1.01)


@pytest.mark.parametrize(("release", "is_halved"), [(21, False), (22, True)])
def test_a_value_made_from_a_live_one_can_be_rematerialised_from_22(bench, release, is_halved):
    lines = [LOAD, "%1:gpr = MOVSX_rr_8 %0", IDLE, "STD %1, $r10, 0"]
    assert bench(*lines, USE, release=release)[1].weight == single((1 if is_halved else 2) / 432)
    assert bench(*lines, release=release)[1].weight == single(2 / 432)


def test_an_interval_that_spans_no_instruction_is_unspillable(bench):
    assert bench(LOAD, "%0:gpr = ADD_ri %0, 1", USE)[0].weight == UNSPILLABLE


def test_a_write_that_leaves_an_exiting_block_counts_three_times_its_frequency(bench):
    code = bench(f"""bb.0:
        successors: %bb.1
        {LOAD}
      bb.1:
        successors: %bb.1(0x60000000), %bb.2(0x20000000)
        %0:gpr = ADD_ri %0, 1
        JNE_ri %0, 9, %bb.1
      bb.2:
        RET""")
    assert code[0].weight == pytest.approx((1 + 4 * 2 * 3 + 4) / (code[0].size() + 400))


def test_hints_are_physical_first_and_then_the_most_copied(bench):
    code = bench(
        "%0:gpr = COPY $r5",
        "%1:gpr = COPY %0",
        "%2:gpr = COPY %0",
        "%0:gpr = COPY %2",
        "%3:gpr32 = COPY %0.sub_32",
        "$r4 = COPY %0",
        "$w4 = COPY %0.sub_32",
    )
    assert code[0].physical_hints == [4, 5]
    assert code[0].virtual_hints == [code[2], code[1]]
    code.registers[7].take(code[1])
    order = code.state.file.order_for(code[0])
    assert [register.number for register in order.registers] == [4, 5, 7, 1, 2, 3, 0, 6, 8, 9]


def test_the_queue_takes_hinted_then_long_then_short_in_code_order_then_those_waiting(bench):
    loads = [f"%{number}:gpr = LDD $r10, 0" for number in range(6)]
    code = bench(
        loads[0], loads[1], loads[3], loads[2], "STD %2, %3, 0", *[IDLE] * 20, loads[4],
        "STD %0, %4, 0", "STD %1, %1, 0", loads[5], "$r0 = COPY %5",
    )  # fmt: skip
    code[0].stage = SPLIT
    queue = code.state.queue
    queue.fill(code.named[:3])
    for interval in code.named[3:]:
        queue.push(interval)
    assert [interval.reg.number for interval in reversed(queue.waiting)] == [5, 1, 3, 2, 4, 0]
