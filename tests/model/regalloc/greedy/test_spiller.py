import pytest

from bpfmodel.machine.spelling import spell
from bpfmodel.regalloc.greedy import allocate, rewrite
from bpfmodel.regalloc.greedy.spiller import spill
from bpfmodel.regalloc.greedy.spills import Cause, Spills
from bpfmodel.regalloc.greedy.stores import StoreHoister

LOAD = "%0:gpr = LDW $r10, 0"
USE = "STW %0, $r10, 0"
IDLE = "STD_imm 0, $r10, 8"


def spilled(code, *numbers, siblings=()):
    """`siblings` become pieces of the highest register, which stands for their original."""
    original = code[len(code.function.virtuals) - 1]
    for number in siblings:
        code[number].original = original
    spills = code.function.analysis(Spills)
    spills.file = code.state.file
    for number in numbers:
        spill(code.state, spills, code[number])
    return spills


def test_each_use_gets_a_load_before_it_and_a_store_after_it(bench):
    code = bench(LOAD, IDLE, "%0:gpr = ADD_ri %0, 1", IDLE, USE)
    spilled(code, 0)
    assert " ".join(code.opcodes()[0]) == "LDW STD STD_imm LDD ADD_ri STD STD_imm LDD STW"


def test_a_copy_becomes_the_store_or_the_load(bench):
    code = bench("%0:gpr32 = COPY $w1", IDLE, "$w0 = COPY %0")
    spills = spilled(code, 0)
    assert code.opcodes() == [["STW32", "STD_imm", "LDW32"]]
    assert (code.state.made, code.function.objects[0].size) == ([], 4)
    assert [(str(s.start), str(s.end)) for s in spills.intervals[0].segments] == [("16r", "48r")]


def test_a_constant_needs_no_slot(bench):
    code = bench("%0:gpr = MOV_ri 7", IDLE, USE, IDLE, USE)
    assert spilled(code, 0).intervals == {}
    assert " ".join(code.opcodes()[0][1:]) == "STD_imm MOV_ri STW STD_imm MOV_ri STW"


def test_a_snippet_is_spilled_along_and_its_copy_goes(bench):
    code = bench("%2:gpr = LDB $r10, 0", LOAD, "%1:gpr = COPY %0", IDLE, "STW %1, %2, 0")
    spilled(code, 1, siblings=(0, 1))
    assert " ".join(code.opcodes()[0]) == "LDB LDW STD STD_imm LDD STW"


def test_a_value_that_dies_at_its_copy_is_stored_where_it_is_made(bench):
    code = bench("%2:gpr = LDB $r10, 0", LOAD, USE, "%1:gpr = COPY %0", IDLE, "STW %1, %2, 0")
    spilled(code, 1, siblings=(0, 1))
    assert " ".join(code.opcodes()[0]) == "LDB LDW STD STW STD_imm LDD STW"


def test_stores_on_both_arms_of_a_branch_become_one_before_it(bench):
    code = bench(f"""bb.0:
        successors: %bb.1, %bb.2
        %2:gpr = LDB $r10, 0
        {LOAD}
        JEQ_ri %0, 0, %bb.2
      bb.1:
        successors: %bb.3
        %1:gpr = COPY %0
        JMP %bb.3
      bb.2:
        successors: %bb.3
        %1:gpr = COPY %0
      bb.3:
        STW %1, %2, 0
        RET""")
    (stored,) = spilled(code, 1, siblings=(0, 1)).stored
    assert [block.count("STD") for block in code.opcodes()] == [0, 1, 1, 0]
    StoreHoister(code.state).hoist(stored)
    assert [block.count("STD") for block in code.opcodes()] == [1, 0, 0, 0]


@pytest.mark.parametrize(("release", "stores"), [(12, [0, 1, 0, 0, 0]), (13, [0, 0, 0, 1, 1])])
def test_from_13_no_store_is_hoisted_to_earlier_in_the_layout(bench, release, stores):
    text = f"""bb.0:
        successors: %bb.2
        JMP %bb.2
      bb.1:
        successors: %bb.3, %bb.4
        JEQ_ri %0, 0, %bb.4
        JMP %bb.3
      bb.2:
        successors: %bb.1, %bb.5
        %2:gpr = LDB $r10, 0
        {LOAD}
        JEQ_ri %0, 1, %bb.1
        JMP %bb.5
      bb.3:
        successors: %bb.6
        %1:gpr = COPY %0
        JMP %bb.6
      bb.4:
        successors: %bb.6
        %1:gpr = COPY %0
        JMP %bb.6
      bb.5:
        RET
      bb.6:
        STW %1, %2, 0
        RET"""
    code = bench(text, release=release)
    (stored,) = spilled(code, 1, siblings=(0, 1)).stored
    StoreHoister(code.state).hoist(stored)
    assert [block.count("STD") for block in code.opcodes()[:5]] == stores


@pytest.mark.parametrize(("release", "number"), [(17, 24), (18, 32)])
def test_from_18_the_code_is_respaced_before_it_is_allocated(bench, release, number):
    code = bench(LOAD, USE, release=release)
    block = code.function.blocks[0]
    added = code.state.insert(block.last.clone(), block, block.last)
    allocate(code.function)
    assert added.n == number


def test_the_record_says_which_calls_a_value_crosses_and_what_took_its_register(bench):
    loads = [f"%{number}:gpr = LDW $r10, {number}" for number in range(5)]
    uses = [f"STW %{number}, $r10, 0" for number in (4, 3, 2, 1, 0)]
    calls = [f"JAL {callee}, csr, implicit-def $r0" for callee in ("@before", "@g", 6, "@after")]
    code = bench(calls[0], *loads, *calls[1:3], *uses, calls[3])
    allocate(code.function)
    (reason,) = code.function.analysis(Spills).reasons()
    assert (reason.value.register, reason.value.definition.opcode, reason.slot) == (0, "LDW", 0)
    assert (reason.cause, reason.physical, reason.taken_by.register) == (Cause.EVICTED, 6, 4)
    assert reason.lost_at == reason.taken_by.definition
    assert [call.callee for call in reason.calls] == ["@g", "6"]


def test_a_value_that_never_had_a_register_lost_the_last_one_to_a_call(bench):
    loads = [f"%{number}:gpr = LDW $r10, {number}" for number in range(5)]
    busy = [f"STW %{number}, $r10, 0" for number in range(4)] * 3
    code = bench(*loads, "JAL @g, csr, implicit-def $r0", "STW %4, $r10, 0", *busy)
    allocate(code.function)
    (reason,) = code.function.analysis(Spills).reasons()
    assert (reason.value.register, reason.cause, reason.taken_by) == (4, Cause.CLOBBERED, None)
    assert reason.lost_at == reason.calls[0]
    assert [held.register for held in reason.crowd] == [0, 1, 2, 3]


def test_the_rewriter_says_what_a_low_half_does_to_the_whole_register(bench):
    code = bench(
        "undef %0.sub_32:gpr = LDW32 $r10, 0",
        "%0.sub_32:gpr = ADD_ri_32 %0.sub_32, 1",
        "%1:gpr = COPY %0",
        "$w0 = COPY %1.sub_32",
    )
    allocate(code.function)
    rewrite(code.function)
    assert [spell(instruction) for instruction in code.function.blocks[0].instructions()] == [
        "$w0 = LDW32 $r10, 0, implicit-def $r0",
        "$w0 = ADD_ri_32 $w0, 1, implicit killed $r0, implicit-def $r0",
        "$w0 = KILL $w0, implicit killed $r0",
    ]
