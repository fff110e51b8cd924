"""The bucketed queue must pick exactly what LLVM's plain scan would."""

import random

import pytest

from bpfmodel.dag import Node
from bpfmodel.schedule import Rules
from bpfmodel.schedule.priority import Priority
from bpfmodel.schedule.ready import ReadyQueue
from bpfmodel.schedule.units import Unit


def random_unit(draw, call_share):
    kind = draw.choices(["TokenFactor", "ADD_rr"], [1, 30])[0]
    unit = Unit(Node(kind, ("i64",), [], order=draw.randrange(4)))
    unit.is_call = kind == "ADD_rr" and draw.random() < call_share
    unit.is_call_operand = draw.random() < 0.2
    unit.coalesces = draw.random() < 0.1
    unit.pressure, unit.priority = draw.choice([0, 1, 1, 1]), draw.randrange(3)
    unit.depth, unit.height = draw.randrange(0, 16, 4), draw.randrange(0, 20, 5)
    unit.nearest_use, unit.loop_penalty = draw.randrange(4), draw.randrange(2)
    if unit.is_token_factor:
        unit.pressure = 0  # It reads no register.
    return unit


@pytest.mark.parametrize("call_share", [0, 0.02])
@pytest.mark.parametrize("rules", [Rules(), Rules(scan_limit=10), Rules(height_rule=False)])
def test_picks_as_a_plain_scan_does(rules, call_share):
    draw = random.Random(1)
    queue, plain, priority = ReadyQueue(rules), [], Priority(rules)
    for _ in range(25):
        for _ in range(draw.randrange(40)):
            plain.append(random_unit(draw, call_share))
            queue.push(plain[-1])
        for unit in draw.sample(plain, len(plain) // 5):
            queue.leave_bucket(unit)
            unit.pressure -= not unit.is_token_factor
            queue.enter_bucket(unit)
        for _ in range(min(len(plain), 20)):
            best = plain[0]
            for unit in plain[: rules.scan_limit]:
                best = unit if priority.deciding_rule(unit, best) else best
            plain[plain.index(best)] = plain[-1]
            plain.pop()
            assert queue.pop() is best
