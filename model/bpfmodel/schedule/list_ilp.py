"""The bottom-up list scheduler that BPF uses by default."""

from typing import NamedTuple

from bpfmodel.dag import Dag, Node, Value
from bpfmodel.profile import OutsideModel
from bpfmodel.schedule.opcodes import CALL_START
from bpfmodel.schedule.ready import ReadyQueue
from bpfmodel.schedule.rules import Rules
from bpfmodel.schedule.units import (
    Unit,
    build_units,
    in_code_order,
    latency,
    loop_penalty,
    mark_vreg_cycles,
    rank,
)


class Decision(NamedTuple):
    """The strongest unit that a pick beat, and the rule that decided between them."""

    rule: str
    runner_up: Node


def list_ilp(dag: Dag, rules: Rules, decisions: dict[Node, Decision] | None = None) -> list[Node]:
    """The nodes in the order of the code. Predicts ScheduleDAGRRList::ListScheduleBottomUp.

    `decisions`, if given, gets an entry for each node that was picked over another.
    """
    scheduler = Scheduler(dag, rules)
    placed: list[Unit] = []
    for _ in scheduler.units:
        unit = scheduler.pick()
        if decisions is not None:
            _record_decision(unit, scheduler.ready, decisions)
        scheduler.place(unit)
        placed.append(unit)
    for unit in placed:
        # With no cycles left, they are freed without the collector.
        unit.users.clear()
        unit.last_chain_user = None
    return in_code_order(placed)


class Scheduler:
    """Takes one `pick` and one `place` for each of its units."""

    def __init__(self, dag: Dag, rules: Rules) -> None:
        self.units = build_units(dag)
        rank(self.units)
        if dag.block in dag.successors:
            mark_vreg_cycles(self.units)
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
        """Predicts ScheduleNodeBottomUp. With no latency above 1, no unit ever has to stall."""
        unit.height = self.cycle
        self.cycle += 1
        # A CopyToReg counts as standing just above its own nearest use, wherever it is placed.
        use = unit.nearest_use + 1 if unit.is_copy_to_reg else unit.height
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
        if unit.in_vreg_cycle:
            self._end_vreg_cycle(unit)

    def _read(self, source: Unit) -> None:
        """Predicts RegReductionPQBase::scheduledNode: a value is live from its last reader up."""
        if not source.defs_left:
            return
        source.defs_left -= 1
        if source.defs_left:
            return
        for user in source.users:
            self.ready.leave_bucket(user)
            user.pressure -= source.registers
            self.ready.enter_bucket(user)
            if self.free_subregisters and user.node.opcode == "EXTRACT_SUBREG":
                self._read(user)

    def _end_vreg_cycle(self, update: Unit) -> None:
        """Predicts resetVRegCycle: once an update is placed, reading its inputs has no penalty."""
        for source in update.operands:
            if source.in_vreg_cycle:
                source.in_vreg_cycle = False
                for user in source.users:
                    self.ready.leave_bucket(user)
                    user.loop_penalty = loop_penalty(user)
                    self.ready.enter_bucket(user)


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


def _record_decision(winner: Unit, ready: ReadyQueue, decisions: dict[Node, Decision]) -> None:
    priority = ready.priority
    beaten = [unit for unit in ready.visible() if priority.beats(winner, unit)]
    runner_up = priority.scan(beaten) if beaten else winner
    if rule := priority.deciding_rule(winner, runner_up):
        decision = Decision(rule, runner_up.node)
        for node in winner.nodes:
            decisions[node] = decision
