"""From a selected DAG to the machine code that leaves instruction selection."""

from typing import NamedTuple

from bpfmodel.dag import Dag, Node, SelectedFunction
from bpfmodel.mir import Block, Function
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.schedule.emit import Emitter
from bpfmodel.schedule.list_ilp import Contest, list_ilp
from bpfmodel.schedule.rules import Rules, rules_of

__all__ = ["Pick", "Rules", "explain_schedule", "rules_of", "schedule_function"]


class Pick(NamedTuple):
    """Why an instruction was placed when it was. Placing runs from the end of the block up."""

    rule: str
    # The position in the block of the instruction that it beat, which therefore comes earlier.
    # None when the runner-up is a node that emits nothing.
    runner_up: int | None


def schedule_function(
    selected: SelectedFunction, profile: Profile, rules: Rules | None = None
) -> Function:
    """Predicts the scheduling and emitting steps of SelectionDAGISel::CodeGenAndEmitDAG."""
    rules = rules or rules_of(profile)
    emitter = Emitter(selected, profile)
    code = [emitter.block(dag, _order(dag, profile, rules)) for dag in selected.dags]
    if code:
        code[0] = emitter.live_in_copies() + code[0]
    blocks = [
        Block(dag.block, [*dag.phis, *instrs], dag.successors)
        for dag, instrs in zip(selected.dags, code, strict=True)
    ]
    return Function(selected.name, blocks, emitter.classes, selected.locals)


def explain_schedule(
    selected: SelectedFunction, profile: Profile, rules: Rules | None = None
) -> list[list[Pick | None]]:
    """A pick for each instruction of each block of `schedule_function`'s result.

    It is None where the instruction had no rival, or the list scheduler didn't place it.
    """
    function = schedule_function(selected, profile, rules)
    emitter = Emitter(selected, profile)
    picks: list[list[Pick | None]] = []
    for dag, block in zip(selected.dags, function.blocks, strict=True):
        contests: dict[Node, Contest] = {}
        origins: list[Node] = []
        emitter.block(dag, _order(dag, profile, rules or rules_of(profile), contests), origins)
        unscheduled = len(block.instrs) - len(origins)
        positions = {node: unscheduled + index for index, node in enumerate(origins)}
        picks.append([None] * unscheduled)
        for node in origins:
            won = contests.get(node)
            picks[-1].append(Pick(won.rule, positions.get(won.runner_up)) if won else None)
    return picks


def _order(
    dag: Dag, profile: Profile, rules: Rules, contests: dict[Node, Contest] | None = None
) -> list[Node]:
    if profile.fix in ("fast", "linearize"):
        raise OutsideModel(f"the {profile.fix} scheduler")
    return list_ilp(dag, rules, contests)
