"""Why each instruction is where it is, and where other rules would move it."""

from typing import NamedTuple

from bpfmodel.dag import Node, SelectedFunction
from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.schedule.blame import Blame, blame_in_block
from bpfmodel.schedule.driver import emit_function, order_nodes
from bpfmodel.schedule.list_ilp import Decision
from bpfmodel.schedule.rules import Rules, rules_of


class Pick(NamedTuple):
    """Why an instruction was placed when it was. Placing runs from the end of the block up."""

    rule: str
    # The position in the block of the instruction that it beat, which therefore comes earlier.
    # None when the runner-up is a node that emits nothing.
    runner_up: int | None


class Reordering(NamedTuple):
    before: Function
    after: Function
    # For each instruction of each block of `after`, its position in that block of `before`.
    sources: list[list[int]]


def explain_schedule(
    selected: SelectedFunction, profile: Profile, rules: Rules | None = None
) -> list[list[Pick | None]]:
    """A pick for each instruction of each block of `schedule_function`'s result.

    It is None where the instruction had no rival, or the list scheduler didn't place it.
    """
    decisions: dict[Node, Decision] = {}
    function, orders, positions = _trace(selected, profile, rules, decisions)
    picks: list[list[Pick | None]] = [[None] * len(block.instrs) for block in function.blocks]
    for block_picks, order in zip(picks, orders, strict=True):
        for node in order:
            if decision := decisions.get(node):
                rival = positions[decision.runner_up]
                for position in positions[node]:
                    block_picks[position] = Pick(decision.rule, rival[-1] if rival else None)
    return picks


def blame_pressure(
    selected: SelectedFunction, profile: Profile, block: int, position: int
) -> Blame | None:
    """Why values are live across an instruction, given by its block's index and its own.

    None if no rule of the list scheduler had a choice.
    """
    if profile.fix in ("fast", "linearize"):
        return None
    _, _, positions = _trace(selected, profile, None, None)
    return blame_in_block(selected.dags[block], rules_of(profile), positions, position)


def reordering(
    selected: SelectedFunction, profile: Profile, rules: Rules | None = None
) -> Reordering:
    """The release's own schedule beside the one under `rules`, by default the sched fix."""
    before, _, old = _trace(selected, profile._replace(fix="none"), None, None)
    after, orders, new = _trace(selected, profile._replace(fix="sched"), rules, None)
    sources = [list(range(len(block.instrs))) for block in after.blocks]
    for block_sources, order in zip(sources, orders, strict=True):
        for node in order:
            block_sources[new[node].start : new[node].stop] = old[node]
    return Reordering(before, after, sources)


def _trace(
    selected: SelectedFunction,
    profile: Profile,
    rules: Rules | None,
    decisions: dict[Node, Decision] | None,
) -> tuple[Function, list[list[Node]], dict[Node, range]]:
    rules = rules or rules_of(profile)
    orders = [order_nodes(dag, profile, rules, decisions) for dag in selected.dags]
    positions: dict[Node, range] = {}
    return emit_function(selected, profile, orders, positions), orders, positions
