"""The two schedulers without heuristics that -pre-RA-sched can choose."""

from bpfmodel.dag import Dag, Node
from bpfmodel.schedule.units import Unit, build_units, in_code_order


def fast(dag: Dag) -> list[Node]:
    """Predicts ScheduleDAGFast: the unit that became ready last is placed next."""
    ready = build_units(dag)[-1:]
    placed: list[Unit] = []
    while ready:
        placed.append(ready.pop())
        for source in placed[-1].predecessors:
            source.successors_left -= 1
            if not source.successors_left:
                ready.append(source)
    return in_code_order(placed)


def linearize(dag: Dag) -> list[Node]:
    """Predicts ScheduleDAGLinearize: a depth-first walk that enters a unit by its last edge."""
    placed = build_units(dag)[-1:]
    edges = [source for root in placed for source in root.predecessors]
    while edges:
        unit = edges.pop()
        unit.successors_left -= 1
        if not unit.successors_left:
            placed.append(unit)
            edges.extend(unit.predecessors)
    return in_code_order(placed)
