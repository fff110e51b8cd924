"""Orders each block's nodes and emits them."""

from bpfmodel.dag import Dag, Node, SelectedFunction
from bpfmodel.mir import Block, Function
from bpfmodel.profile import Profile
from bpfmodel.schedule.emit import Emitter
from bpfmodel.schedule.list_ilp import Decision, list_ilp
from bpfmodel.schedule.rules import Rules, rules_of
from bpfmodel.schedule.simple import fast, linearize


def schedule_function(
    selected: SelectedFunction, profile: Profile, rules: Rules | None = None
) -> Function:
    """Predicts the scheduling and emitting steps of SelectionDAGISel::CodeGenAndEmitDAG.

    `rules` replaces those of the profile.
    """
    rules = rules or rules_of(profile)
    orders = [order_nodes(dag, profile, rules) for dag in selected.dags]
    return emit_function(selected, profile, orders)


def order_nodes(
    dag: Dag, profile: Profile, rules: Rules, decisions: dict[Node, Decision] | None = None
) -> list[Node]:
    if profile.fix == "fast":
        return fast(dag)
    if profile.fix == "linearize":
        return linearize(dag)
    return list_ilp(dag, rules, decisions)


def emit_function(
    selected: SelectedFunction,
    profile: Profile,
    orders: list[list[Node]],
    positions: dict[Node, range] | None = None,
) -> Function:
    """`positions`, if given, gets where in its block each node's instructions are."""
    emitter = Emitter(selected, profile, positions)
    code = [emitter.block(dag, order) for dag, order in zip(selected.dags, orders, strict=True)]
    blocks: list[Block] = []
    for index, dag in enumerate(selected.dags):
        head = emitter.live_in_copies() if index == 0 else list(dag.phis)
        blocks.append(Block(dag.block, head + code[index], dag.successors))
        if positions is not None:
            for node in orders[index]:
                span = positions[node]
                positions[node] = range(span.start + len(head), span.stop + len(head))
    return Function(selected.name, blocks, emitter.classes, selected.locals)
