"""The combiner's searches, rule by rule, on small graphs. test_lower.py checks them with clang."""

import pytest

from bpfmodel.lower import ops
from bpfmodel.lower.combine.aliases import MAX_PASSED, better_chain
from bpfmodel.lower.combine.chains import INLINE_LIMIT, SEARCH_LIMIT, visit_token_factor
from bpfmodel.lower.combine.demanded import simplify
from bpfmodel.lower.combine.worklist import Worklist
from bpfmodel.lower.fold import binary, offset_by, shift, with_constant
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import known_bits
from bpfmodel.lower.ops import Access
from bpfmodel.lower.target import Target
from bpfmodel.profile import Profile


class Builder:
    def __init__(self):
        self.graph = Graph(Target(Profile(22, "v1")), {})
        self.entry = self.graph.entry
        self.pointer = self.argument("p")
        self.offset = 0

    def argument(self, name):
        return self.graph.node(ops.COPY_FROM, 64, [self.entry, self.graph.label(name)])

    def store(self, chain, offset=None, value=None, base=None, align=4):
        """A store of four bytes, by default to an offset that no other has."""
        self.offset += 4
        offset = self.offset if offset is None else offset
        pointer = offset_by(self.graph, base or self.pointer, offset)
        value = value or self.graph.constant(0, 64)
        return self.graph.store(chain, value, pointer, Access(4, align, offset, ()))

    def stores(self, chain, count):
        """The last of a series in which each waits for the one before."""
        for _ in range(count):
            chain = self.store(chain)
        return chain

    def factor(self, *chains):
        return self.graph.node(ops.TOKEN_FACTOR, 0, list(chains))

    def simplified(self, *chains):
        """The operands that a TokenFactor of these chains is left with."""
        factor = self.factor(*chains)
        new = visit_token_factor(Worklist(self.graph), factor) or factor
        return new.operands() if new.kind == ops.TOKEN_FACTOR else [new]

    def demand(self, value, mask):
        """What a user that needs only these bits reads after one rewrite."""
        user = self.store(self.entry, value=value)
        simplify(Worklist(self.graph), value, mask)
        return user.operand(1)


@pytest.fixture
def dag():
    return Builder()


def test_nested_token_factors_dissolve_level_by_level(dag):
    a, b, c, d, e = [dag.store(dag.entry) for _ in range(5)]
    nested = dag.factor(dag.factor(a, b), c)
    assert dag.simplified(nested, d, dag.entry, e, d) == [d, e, c, a, b]


def test_a_shared_token_factor_stays(dag):
    a, b, c = [dag.store(dag.entry) for _ in range(3)]
    shared = dag.factor(a, b)
    dag.store(shared)
    assert dag.simplified(shared, c) == [shared, c]


def test_dissolving_stops_past_the_limit(dag):
    many = [dag.store(dag.entry) for _ in range(INLINE_LIMIT + 1)]
    waiting = dag.factor(dag.store(dag.entry), dag.store(dag.entry))
    assert dag.simplified(dag.factor(*many), waiting) == [*many, waiting]


def test_an_operand_that_another_waits_for_is_pruned(dag):
    early, unrelated = dag.store(dag.entry), dag.store(dag.entry)
    late = dag.stores(early, 3)
    assert dag.simplified(early, unrelated, late) == [unrelated, late]


def test_pruning_does_not_look_above_a_call(dag):
    early = dag.store(dag.entry)
    late = dag.store(dag.graph.node(ops.CALL_END, 0, [early]))
    assert dag.simplified(early, late) == [early, late]


@pytest.mark.parametrize(("distance", "kept"), [(SEARCH_LIMIT - 2, 1), (SEARCH_LIMIT - 1, 2)])
def test_pruning_looks_at_a_limited_number_of_nodes(dag, distance, kept):
    early = dag.store(dag.entry)  # It and the entry token take two of the steps.
    assert len(dag.simplified(early, dag.stores(early, distance))) == kept


@pytest.mark.parametrize(("readers", "is_pruned"), [(1, True), (3, False)])
def test_repeated_edges_to_one_operand_end_the_search_early(dag, readers, is_pruned):
    """Each reader costs a credit for its edge, and all but the first another for running out."""
    shared, far = dag.store(dag.entry), dag.store(dag.entry)
    near = [dag.store(shared) for _ in range(readers)]
    needed = dag.simplified(*near, shared, far, dag.stores(far, 5))
    assert shared not in needed
    assert (far not in needed) == is_pruned


def test_an_access_waits_only_for_what_it_may_overlap(dag):
    left, apart, right = (dag.store(dag.entry, offset) for offset in (98, 104, 103))
    chain = dag.store(dag.factor(left, apart, right), 96)
    assert better_chain(dag.graph, dag.store(chain, 100)).operands() == [left, right]


@pytest.mark.parametrize(("count", "moves"), [(MAX_PASSED, True), (MAX_PASSED + 1, False)])
def test_the_alias_search_has_a_budget(dag, count, moves):
    chain = dag.stores(dag.entry, count)
    assert better_chain(dag.graph, dag.store(chain)) is (dag.entry if moves else chain)


@pytest.mark.parametrize(("count", "moves"), [(16, True), (17, False)])
def test_a_large_token_factor_stops_the_alias_search(dag, count, moves):
    chain = dag.factor(*[dag.store(dag.entry) for _ in range(count)])
    assert better_chain(dag.graph, dag.store(chain)) is (dag.entry if moves else chain)


@pytest.mark.parametrize(
    ("offset", "align", "moves"), [(20, 16, True), (16, 16, False), (18, 16, False), (20, 4, False)]
)
def test_alignment_can_tell_two_pointers_apart(dag, offset, align, moves):
    chain = dag.store(dag.entry, 0, base=dag.argument("q"), align=align)
    store = dag.store(chain, offset, align=align)
    assert better_chain(dag.graph, store) is (dag.entry if moves else chain)


def test_a_value_with_no_demanded_bit_is_undefined(dag):
    shifted = shift(dag.graph, ops.SHL, dag.argument("x"), 8)
    assert dag.demand(shifted, 0xFF).operand(0).kind == ops.UNDEF


def test_a_constant_loses_the_bits_that_are_not_demanded(dag):
    value = with_constant(dag.graph, ops.OR, dag.argument("x"), 0x101)
    assert dag.demand(value, 0xFF).operand(1).number == 1


def test_only_the_first_rewrite_is_made_and_the_right_operand_comes_first(dag):
    x, y = dag.argument("x"), dag.argument("y")
    left, right = (with_constant(dag.graph, ops.AND, value, 0xFF) for value in (x, y))
    assert dag.demand(binary(dag.graph, ops.OR, left, right), 0xFF).operands() == [left, y]


def test_a_shared_node_keeps_all_its_bits(dag):
    masked = with_constant(dag.graph, ops.AND, dag.argument("x"), 0xFF)
    dag.store(dag.entry, value=masked)
    assert dag.demand(masked, 0xFF) is masked


@pytest.mark.parametrize(("mask", "count"), [(0xFF00, 16), (0xFF80, 8)])
def test_opposite_shifts_merge_if_the_cleared_bits_are_not_demanded(dag, mask, count):
    down = shift(dag.graph, ops.SRL, dag.argument("x"), 24)
    assert dag.demand(shift(dag.graph, ops.SHL, down, 8), mask).operand(1).number == count


def test_known_bits_follow_a_replaced_operand(dag):
    x = dag.argument("x")
    shifted = shift(dag.graph, ops.SHL, x, 4)
    assert known_bits(dag.graph, shifted) == (0xF, 0)
    dag.graph.replace(x, with_constant(dag.graph, ops.OR, dag.argument("y"), 1), None)
    assert known_bits(dag.graph, shifted) == (0xF, 0x10)


def test_the_last_node_queued_is_visited_first_and_unused_ones_never(dag):
    first = dag.store(dag.entry, 0)
    unused = dag.store(first, 0)
    root = dag.graph.node(ops.RETURN, 0, [first])
    dag.graph.set_root(root)
    work = Worklist(dag.graph)
    work.push(first)  # It keeps its place.
    assert list(iter(work.next_visit, None)) == [root, first, dag.pointer]
    assert unused.deleted
