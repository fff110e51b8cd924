"""Which scheduler rule kept values live across a given instruction."""

from collections import Counter
from typing import NamedTuple

from bpfmodel.dag import Dag, Node
from bpfmodel.schedule.list_ilp import Scheduler
from bpfmodel.schedule.rules import Rules
from bpfmodel.schedule.units import Unit

# Stands for the rule when none favours the winner. The order is intransitive and the scan has a
# limit, so a unit can lose to one that it would beat.
QUEUE_POSITION = "queue position"


class Blame(NamedTuple):
    """Going up a block, placing a value's definition ends its live range.

    A value is held if its definition was ready, or was blocked by just one ready instruction, and
    that loser lost to picks that opened new live ranges. `held` counts such values. The other
    fields describe the one that was held longest.
    Instructions are given by their position in the block.
    """

    held: int
    definition: int
    loser: int
    # From here up, the value was live and the loser ready.
    waiting_from: int
    losses: int
    # The rule that decided most of the losses, how many, and the first instruction to win by it.
    rule: str
    times: int
    winner: int


class _Wait(NamedTuple):
    since: int  # A count of picks.
    value: Unit
    blocker: Unit


def blame_in_block(dag: Dag, rules: Rules, positions: dict[Node, range], at: int) -> Blame | None:
    """None if the DAG's edges left the scheduler no way to end a range that crosses `at`."""
    waits, placed = _waits(dag, rules, positions, at)
    if not waits:
        return None
    wait = min(waits, key=lambda wait: wait.since)
    # What the units were compared on has changed since, so the picks are made again.
    scheduler = Scheduler(dag, rules)
    blocker = next(unit for unit in scheduler.units if unit.node is wait.blocker.node)
    losses: list[tuple[str, Unit]] = []
    for step in range(len(placed)):
        winner = scheduler.pick()
        if step >= wait.since and _opens_range(winner, positions):
            rule = scheduler.ready.priority.deciding_rule(winner, blocker)
            losses.append((rule or QUEUE_POSITION, winner))
        scheduler.place(winner)
    name, times = Counter(name for name, _ in losses).most_common(1)[0]
    return Blame(
        len(waits),
        _position(wait.value, positions),
        _position(blocker, positions),
        positions[placed[wait.since - 1].nodes[0]].start,
        len(losses),
        name,
        times,
        next(_position(winner, positions) for rule, winner in losses if rule == name),
    )


def _waits(
    dag: Dag, rules: Rules, positions: dict[Node, range], at: int
) -> tuple[list[_Wait], list[Unit]]:
    """Schedules as far up as `at`. Gives the values that are then held, and the units placed."""
    scheduler = Scheduler(dag, rules)
    placed: list[Unit] = []
    live_since: dict[Unit, int] = {}
    ready_since: dict[Unit, int] = {}
    last_opening = -1
    for step in range(len(scheduler.units)):
        unit = scheduler.pick()
        if 0 <= _position(unit, positions) <= at:
            break
        if _opens_range(unit, positions):
            last_opening = step
        scheduler.place(unit)
        placed.append(unit)
        for source in unit.operands:
            live_since.setdefault(source, step + 1)
        for source in unit.predecessors:
            ready_since[source] = step + 1
    done = set(placed)
    waits: list[_Wait] = []
    for value, since in live_since.items():
        blocker = _blocker(value, done) if value not in done else None
        if (
            blocker is not None
            and min(_position(blocker, positions), _position(value, positions)) >= 0
        ):
            waits.append(_Wait(max(since, ready_since.get(blocker, 0)), value, blocker))
    return [wait for wait in waits if wait.since <= last_opening], placed


def _blocker(value: Unit, done: set[Unit]) -> Unit | None:
    """The one ready unit whose placing leads straight to the value's definition, if any."""
    unit = value
    while unit.successors_left:
        waiting = [user for user in unit.users if user not in done]
        if unit.successors_left > 1 or not waiting:
            return None
        unit = waiting[0]
    return unit


def _opens_range(unit: Unit, positions: dict[Node, range]) -> bool:
    return unit.pressure > 0 and _position(unit, positions) >= 0


def _position(unit: Unit, positions: dict[Node, range]) -> int:
    """The position of the unit's last instruction, or -1 if it emits none."""
    return max(positions[node][-1] if positions[node] else -1 for node in unit.nodes)
