"""The table in priority.py, row by row."""

import pytest

from bpfmodel.dag import Node
from bpfmodel.schedule import Rules
from bpfmodel.schedule.priority import Priority, summarise
from bpfmodel.schedule.units import Unit

USUAL = {"pressure": 1, "priority": 2, "depth": 10, "height": 10, "nearest_use": 5, "arrival": 5}


def unit(order=5, reads=1, **fields):
    made = Unit(Node("ADD_rr", ("i64",), [], order))
    made.operands = [made] * reads
    for name, value in (USUAL | fields).items():
        setattr(made, name, value)
    summarise(made)
    return made


def decision(winner, loser, **rules):
    priority = Priority(Rules(**rules))
    assert priority.beats(winner, loser)
    assert not priority.beats(loser, winner)
    assert priority.deciding_rule(loser, winner) is None
    return priority.deciding_rule(winner, loser)


# Each rule, strongest first, with what makes a unit win by it.
ORDINARY = {
    "token factor": {"is_token_factor": True},
    "register pressure": {"pressure": 0},
    "coalescing": {"coalesces": True},
    "critical path": {"depth": 17},
    "height window": {"height": 3},
    "physical register": {"defines_physical": True},
    "Sethi-Ullman number": {"priority": 1},
    "nearest use": {"nearest_use": 6},
    "fewer operands": {"reads": 0},
    "height": {"height": 4},
    "depth": {"depth": 16},
    "queue order": {"arrival": 4},
}
WITH_A_CALL = {
    "token factor": {"is_token_factor": True},
    "physical register": {"defines_physical": True},
    "Sethi-Ullman number": {"priority": 1},
    "source order": {"order": 6},
    "nearest use": {"nearest_use": 6},
    "fewer operands": {"reads": 0},
    "queue order": {"arrival": 4},
}


@pytest.mark.parametrize(("table", "is_call"), [(ORDINARY, False), (WITH_A_CALL, True)])
def test_each_rule_overrides_those_below_it(table, is_call):
    rules = list(table)
    for index, rule in enumerate(rules):
        weaker = [table[name] for name in rules[index + 1 :]]
        for rival in [{}, *[fields for fields in weaker if fields.keys() != table[rule].keys()]]:
            assert decision(unit(**table[rule]), unit(**rival, is_call=is_call)) == rule


@pytest.mark.parametrize("rule", sorted(ORDINARY.keys() - WITH_A_CALL.keys()))
def test_other_rules_ignore_calls(rule):
    assert decision(unit(is_call=True, arrival=4), unit(**ORDINARY[rule])) == "queue order"


@pytest.mark.parametrize("rule", ["height", "depth"])
def test_height_and_depth_apply_to_calls_at_priority_0(rule):
    assert decision(unit(priority=0, **ORDINARY[rule]), unit(priority=0, is_call=True)) == rule


def test_a_call_operand_gains_only_against_a_call():
    operand = unit(is_call_operand=True, arrival=6)
    assert decision(operand, unit(is_call=True)) == "Sethi-Ullman number"
    assert decision(unit(), operand) == "queue order"


def test_no_place_in_the_ir_counts_as_last():
    assert decision(unit(order=0), unit(order=99, is_call=True)) == "source order"


def test_coalescing_needs_pressure():
    coalescing = unit(pressure=0, coalesces=True)
    assert decision(unit(pressure=0, arrival=4), coalescing) == "queue order"


def test_the_loop_penalty_is_one_higher_and_one_shallower():
    assert decision(unit(arrival=6), unit(loop_penalty=1)) == "height"
    assert decision(unit(arrival=6), unit(loop_penalty=1, height=9)) == "depth"


def test_the_height_window_can_be_turned_off():
    assert decision(unit(priority=1), unit(height=3), height_rule=False) == "Sethi-Ullman number"


def test_the_windows_make_a_cycle():
    a, b, c = unit(depth=10, priority=1), unit(depth=14, priority=2), unit(depth=18, priority=3)
    rules = [decision(a, b), decision(b, c), decision(c, a)]
    assert rules == ["Sethi-Ullman number", "Sethi-Ullman number", "critical path"]
