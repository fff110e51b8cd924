"""The bottom-up list scheduler that BPF uses by default."""

from typing import NamedTuple

from bpfmodel.dag import Dag, Node, Value
from bpfmodel.profile import OutsideModel
from bpfmodel.schedule.opcodes import CALL_START
from bpfmodel.schedule.priority import RULE_NAMES
from bpfmodel.schedule.ready import ReadyQueue
from bpfmodel.schedule.rules import Rules
from bpfmodel.schedule.units import (
    Unit,
    build_units,
    in_code_order,
    latency,
    loop_penalty,
    mark_loop_carriers,
    rank,
)


class Contest(NamedTuple):
    """The strongest unit that a pick beat, and the rule that decided between them."""

    rule: str
    runner_up: Node


def list_ilp(dag: Dag, rules: Rules, contests: dict[Node, Contest] | None = None) -> list[Node]:
    """The nodes in the order of the code. Predicts ScheduleDAGRRList::ListScheduleBottomUp.

    `contests`, if given, gets an entry for each node that was picked over another.
    """
    scheduler = Scheduler(dag, rules)
    placed: list[Unit] = []
    for _ in scheduler.units:
        unit = scheduler.pick()
        if contests is not None:
            _record_contest(unit, scheduler.ready, contests)
        scheduler.place(unit)
        placed.append(unit)
    return in_code_order(placed)


class Scheduler:
    """Takes one `pick` and one `place` for each of its units."""

    def __init__(self, dag: Dag, rules: Rules) -> None:
        self.units = build_units(dag)
        rank(self.units)
        if dag.block in dag.successors:
            mark_loop_carriers(self.units)
        self.ready = ReadyQueue(rules)
        if self.units:
            self.ready.push(self.units[-1])
        self.free_subregisters = rules.free_subregisters
        self.cycle = 0
        # From a call's end back to its start, no other call may be placed.
        self.open_call: Node | None = None
        self.delayed: list[Unit] = []

    def pick(self) -> Unit:
        """Predicts PickNodeToScheduleBottomUp."""
        while self.ready.units:
            unit = self.ready.pop()
            if self.open_call is None or not unit.ends_call:
                return unit
            self.delayed.append(unit)
        raise OutsideModel("one call sequence lies inside another")

    def place(self, unit: Unit) -> None:
        """Predicts ScheduleNodeBottomUp. No unit is ever higher than the cycle, so none stalls."""
        unit.height = self.cycle
        self.cycle += 1
        # Stacked copies out of the block count as being in one place.
        use = unit.nearest_use + 1 if unit.is_copy_out else unit.height
        for source in unit.operands:
            source.nearest_use = max(source.nearest_use, use)
            self._read(source)
        for source in unit.predecessors:
            source.height = unit.height + latency(source)
            source.successors_left -= 1
            if not source.successors_left:
                self.ready.push(source)
        if unit.ends_call:
            self.open_call = _call_start(unit.nodes[0])
        if self.open_call is not None and self.open_call in unit.nodes:
            self.open_call = None
            while self.delayed:
                self.ready.push(self.delayed.pop())
        if unit.carries_loop:
            self._close_loop(unit)

    def _read(self, source: Unit) -> None:
        """Predicts RegReductionPQBase::scheduledNode: a value is live from its last reader up."""
        if not source.dormant:
            return
        source.dormant -= 1
        if source.dormant:
            return
        for user in source.users:
            self.ready.unfile(user)
            user.pressure -= source.registers
            self.ready.file(user)
            if self.free_subregisters and user.node.opcode == "EXTRACT_SUBREG":
                self._read(user)

    def _close_loop(self, update: Unit) -> None:
        """Predicts resetVRegCycle."""
        for source in update.operands:
            if source.carries_loop:
                source.carries_loop = False
                for user in source.users:
                    self.ready.unfile(user)
                    user.loop_penalty = loop_penalty(user)
                    self.ready.file(user)


def _call_start(first: Node) -> Node:
    """Predicts FindCallSeqStart, from the first node of a call's unit."""
    nodes = [first]
    seen = {first}
    for node in nodes:
        if node.opcode == CALL_START:
            return node
        for operand in node.operands:
            if not isinstance(operand, Value) or operand.node in seen:
                continue
            if operand.node.types[operand.result] == "ch":
                seen.add(operand.node)
                nodes.append(operand.node)
    raise OutsideModel("a call sequence has no start")


def _record_contest(winner: Unit, ready: ReadyQueue, contests: dict[Node, Contest]) -> None:
    priority = ready.priority
    beaten = [unit for unit in ready.visible() if priority.compare(winner, unit) > 0]
    if beaten:
        runner_up = priority.scan(beaten)
        contest = Contest(RULE_NAMES[priority.compare(winner, runner_up)], runner_up.node)
        for node in winner.nodes:
            contests[node] = contest
