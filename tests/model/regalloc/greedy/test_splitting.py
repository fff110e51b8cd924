import pytest

from bpfmodel.regalloc.greedy.file import Order, outline
from bpfmodel.regalloc.greedy.placement import Placement
from bpfmodel.regalloc.greedy.queue import SPILL, SPLIT_AGAIN
from bpfmodel.regalloc.greedy.regions import NO_LIMIT, Surveyor
from bpfmodel.regalloc.greedy.splitting import Splitter
from bpfmodel.regalloc.greedy.usage import Usage, count_blocks
from bpfmodel.regalloc.greedy.windows import best_window

CALL = "JAL @g, csr, implicit-def $r0"
LOAD = "%0:gpr = LDD $r10, 0"
USE = "STD %0, $r10, 0"
IDLE = "STD_imm 0, $r10, 8"


def only_r1(code):
    return Order([code.registers[1]], 0)


def window(code, must_shrink=False):
    """The places, counted in instructions from 1, of the first and last use that are cut out."""
    found = best_window(code.state, Usage(code[0]), only_r1(code), must_shrink)
    return found and (found.first.n // 16, found.last.n // 16)


def split(code):
    code.state.queue.fill([code[0]])
    assert Splitter(code.state).split(code[0], only_r1(code))
    return [piece for piece in code.state.made if piece.is_named()]


def test_the_window_is_the_densest_run_of_uses_between_calls(bench):
    assert window(bench(LOAD, CALL, USE, USE, CALL, USE, USE, USE, CALL, USE)) == (6, 8)
    assert window(bench(LOAD, CALL, USE, CALL, USE)) is None


def test_a_later_window_wins_a_tie(bench):
    assert window(bench(LOAD, CALL, USE, USE, CALL, USE, USE, CALL, USE)) == (6, 7)


@pytest.mark.parametrize(("rival", "expected"), [(0.001, (3, 6)), (1.0, None)])
def test_a_window_must_outweigh_what_is_in_the_register(bench, rival, expected):
    code = bench(LOAD, CALL, USE, "%1:gpr = LDD $r10, 0", "STD %1, $r10, 0", USE, CALL, USE)
    code[1].weight = rival
    code.registers[1].take(code[1])
    assert window(code) == expected


def test_a_window_that_is_no_smaller_is_cut_out_once(bench):
    code = bench(LOAD, USE, CALL, USE)
    assert window(code, must_shrink=True) is None
    assert [piece.stage == SPLIT_AGAIN for piece in split(code)] == [False, True]
    assert code.opcodes() == [["LDD", "STD", "COPY", "JAL", "STD"]]


def test_a_constant_is_made_again_instead_of_copied(bench):
    code = bench("%0:gpr = MOV_ri 7", CALL, USE, USE, CALL, USE)
    split(code)
    assert code.opcodes() == [["MOV_ri", "JAL", "MOV_ri", "STD", "STD", "MOV_ri", "JAL", "STD"]]
    assert code.state.shelved == [code.function.blocks[0].first]


def diamond(bench, left, right, chance_of_left):
    return bench(f"""bb.0:
        successors: %bb.1({chance_of_left:#x}), %bb.2({(1 << 31) - chance_of_left:#x})
        {LOAD}
        JEQ_ri %0, 0, %bb.2
      bb.1:
        successors: %bb.3
        {left}
        JMP %bb.3
      bb.2:
        successors: %bb.3
        {right}
      bb.3:
        {USE}
        RET""")


def region(code):
    blocks = code.function.blocks
    placement = Placement(blocks, len(blocks), code.state.blocks.entry)
    return Surveyor(code.state, placement, Usage(code[0])).region_for(code.registers[1], NO_LIMIT)


def test_usage_tells_blocks_that_use_a_value_from_those_it_passes_through(bench):
    code = diamond(bench, "%0:gpr = ADD_ri %0, 1", IDLE, 1 << 30)
    usage = Usage(code[0])
    assert [
        (s.block.number, s.is_live_in, s.is_redefined, s.is_live_out) for s in usage.stretches
    ] == [(0, False, False, True), (1, True, True, True), (3, True, False, False)]
    assert usage.through == {code.function.blocks[2]}
    assert count_blocks(code[0], code.state.blocks) == 4


def test_a_value_keeps_its_register_around_a_call_on_a_cold_path(bench):
    code = diamond(bench, CALL, IDLE, 1 << 28)
    assert region(code).cost == 2 * code.state.blocks.frequency[1]
    remainder, kept = split(code)
    assert code.opcodes()[1] == ["COPY", "JAL", "COPY", "JMP"]
    assert (remainder.stage, kept.stage) == (SPILL, SPLIT_AGAIN)


def test_there_is_no_region_where_every_path_has_a_call(bench):
    assert region(diamond(bench, CALL, CALL, 1 << 28)) is None


def test_copies_back_to_the_remainder_go_if_it_holds_the_definition(bench):
    code = bench(f"""bb.0:
        successors: %bb.1
        {LOAD}
        {CALL}
      bb.1:
        successors: %bb.2
        {CALL}
        {USE}
        {USE}
        {CALL}
      bb.2:
        {CALL}
        {USE}
        RET""")
    split(code)
    assert code.opcodes()[1] == ["JAL", "COPY", "STD", "STD", "JAL"]


@pytest.mark.parametrize(("release", "has_region"), [(17, False), (18, True)])
def test_from_18_a_loops_counter_has_a_compact_region_through_the_header(
    bench, release, has_region
):
    text = f"""bb.0:
        successors: %bb.1
        {LOAD}
      bb.1:
        successors: %bb.2, %bb.3
        JEQ_ri $r10, 0, %bb.3
      bb.2:
        successors: %bb.3
        {CALL}
      bb.3:
        successors: %bb.1(0x7c000000), %bb.4(0x04000000)
        %0:gpr = ADD_ri %0, 1
        JNE_ri %0, 9, %bb.1
      bb.4:
        RET"""
    code = bench(text, release=release)
    placement = Placement(code.function.blocks, 5, code.state.blocks.entry)
    compact = Surveyor(code.state, placement, Usage(code[0])).region_for(None, NO_LIMIT)
    assert (compact is not None) == has_region


def test_an_interval_that_is_trimmed_to_one_block_becomes_local(bench):
    code = bench(f"bb.0:\nsuccessors: %bb.1\n{LOAD}\n{USE}\nbb.1:\ndead %1:gpr = COPY %0\nRET")
    code.registers[1].take(code[0])
    code.state.remove_dead([code.function.blocks[1].first])
    assert code.state.queue.waiting == [code[0]]
    outline(code[0], code.state.intervals)
    assert code[0].is_local


def test_no_copy_goes_after_an_asm_goto_whose_target_needs_the_value(bench):
    code = bench(f"""bb.0:
        successors: %bb.1, %bb.2
        {LOAD}
        %1:gpr = LDD $r10, 0
        INLINEASM_BR &"", 1, 13, %bb.2
        JMP %bb.1
      bb.1:
        STD %1, %0, 0
        RET
      bb.2 (inlineasm-br-indirect-target):
        {USE}
        RET""")
    limits = [code.state.blocks.last_insert_point(code[n], code.function.blocks[0]) for n in (0, 1)]
    assert [limit.instr.opcode.name for limit in limits] == ["INLINEASM_BR", "JMP"]
