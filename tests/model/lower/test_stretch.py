"""Copying the middle pieces must give the DAG that rewriting each of them gives."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bpfmodel.case import parse_case
from bpfmodel.dag import Dag, Node, Value
from bpfmodel.lower import lower
from bpfmodel.lower.stretch import Gap, fill_gap
from bpfmodel.profile import Profile
from bpfspill import strategies


def shape(lowered):
    """The nodes that the root reaches, numbered as they are found."""
    nodes = [lowered.function.dags[0].root]
    numbers = {nodes[0]: 0}

    def spelled(operand):
        if not isinstance(operand, Value):
            return operand
        if operand.node not in numbers:
            numbers[operand.node] = len(nodes)
            nodes.append(operand.node)
        return numbers[operand.node], operand.result

    return [(node.opcode, node.order, list(map(spelled, node.operands))) for node in nodes]


@settings(max_examples=60)
@given(strategies.cases(max_size=8), st.integers(48, 180), strategies.profiles(fixes=["none"]))
@example(parse_case("memcpy:8:stack8:global4"), 116, Profile(19, "v3"))  # Chains in reverse.
@example(parse_case("memmove:8:ptr1:self3"), 128, Profile(22, "v1"))  # The last to be searched.
@example(parse_case("memmove:8:ptr1:self3"), 129, Profile(22, "v1"))
@example(parse_case("memcpy:8:ptr1:stack64"), 150, Profile(22, "v3"))  # Addresses that are ORs.
def test_copies_are_what_the_combiner_would_make(case, size, profile):
    case = case._replace(size=size)
    assert shape(lower(case, profile)) == shape(lower(case, profile, every_piece=True))


@pytest.mark.parametrize(
    ("offsets", "filled"),
    [((0, 8, 32), [0, 8, 16, 24, 32]), ((32, 8, 0), [32, 24, 16, 8, 0]), ((0, 32, 8), None)],
)
def test_copies_go_between_the_neighbours_or_nowhere(offsets, filled):
    stores = [Node("STD_imm", ("ch",), [0, "base", offset]) for offset in offsets]
    root = Node("TokenFactor", ("ch",), [Value(store) for store in stores])
    done = fill_gap(Dag(0, [*stores, root], root), Gap(8, 8, size=8, missing=2))
    assert ([chain.node.operands[2] for chain in root.operands] if done else None) == filled
