import pytest

from bpfmodel.dag import Dag, Node, SelectedFunction, Value
from bpfmodel.mir import Reg
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.schedule import explain_schedule, reordering, schedule_function

V3 = Profile(22, "v3")


class Builder:
    def __init__(self):
        self.nodes = []
        self.entry = self.add("EntryToken", "ch")

    def add(self, opcode, types, *operands):
        self.nodes.append(Node(opcode, tuple(types.split()), list(operands)))
        return Value(self.nodes[-1])

    def returning(self, *chains):
        root = self.add("RET", "ch", self.add("TokenFactor", "ch", *chains)).node
        return SelectedFunction("f", [Dag(0, self.nodes, root)], [(Reg("r", 1), Reg("%", 0))], {})


def scatter(words):
    """Each word is loaded whole and stored as bytes, as v3 selects it."""
    dag = Builder()
    base = dag.add("CopyFromReg", "i64 ch", dag.entry, Reg("%", 0))
    stores = []
    for offset in range(0, 4 * words, 4):
        word = dag.add("LDD", "i64 ch", base, offset, dag.entry)
        for byte in range(4):
            part = dag.add("SRL_ri", "i64", word, 8 * byte) if byte else word
            low = dag.add("EXTRACT_SUBREG", "i32", part, 1)
            stores.append(dag.add("STB32", "ch", low, base, offset + byte, dag.entry))
    return dag.returning(*stores)


def stored_offsets(function):
    return [instr.uses[2] for instr in function.blocks[0].instrs if instr.opcode == "STB32"]


def test_low_byte_stores_gather_at_the_top_unless_fixed():
    assert stored_offsets(schedule_function(scatter(3), V3))[:3] == [8, 4, 0]
    fixed = stored_offsets(schedule_function(scatter(3), V3._replace(fix="sched")))
    assert [offset // 4 for offset in fixed] == [2] * 4 + [1] * 4 + [0] * 4


def test_explanation_names_the_rule_and_the_loser():
    instrs = schedule_function(scatter(3), V3).blocks[0].instrs
    picks = explain_schedule(scatter(3), V3)[0]
    assert len(picks) == len(instrs)
    assert picks[0] is None  # The copy of the argument.
    assert all(pick.runner_up < at for at, pick in enumerate(picks) if pick and pick.runner_up)
    losers = [instrs[pick.runner_up] for pick in picks if pick and pick.rule == "depth"]
    assert losers
    assert all(loser.opcode == "STB32" and loser.uses[2] % 4 == 0 for loser in losers)


def test_reordering_maps_each_instruction_to_its_old_place():
    before, after, (sources,) = reordering(scatter(4), V3)
    assert sorted(sources) == list(range(len(sources))) != sources
    for instr, source in zip(after.blocks[0].instrs, sources, strict=True):
        old = before.blocks[0].instrs[source]
        assert old.opcode == instr.opcode
        assert [u for u in old.uses if type(u) is int] == [u for u in instr.uses if type(u) is int]


def test_unordered_calls_do_not_interleave():
    dag = Builder()
    argument = dag.add("CopyFromReg", "i64 ch", dag.entry, Reg("%", 0))
    ends = []
    for callee in ("&a", "&b"):
        start = dag.add("ADJCALLSTACKDOWN", "i64 ch glue", 0, 0, dag.entry)
        store = dag.add("STD", "ch", argument, argument, 0, Value(start.node, 1))
        call = dag.add("JAL", "ch glue", callee, store)
        end = dag.add("ADJCALLSTACKUP", "i64 ch glue", 0, 0, call, Value(call.node, 1))
        ends.append(Value(end.node, 1))
    code = schedule_function(dag.returning(*ends), V3).blocks[0].instrs
    sequence = ["ADJCALLSTACKDOWN", "STD", "JAL", "ADJCALLSTACKUP"]
    assert [instr.opcode for instr in code] == ["COPY", *sequence, *sequence, "RET"]


def test_unknown_node_is_outside_the_model():
    dag = Builder()
    with pytest.raises(OutsideModel, match="pseudoprobe"):
        schedule_function(dag.returning(dag.add("pseudoprobe", "ch", dag.entry)), V3)
