"""Predicts ConnectedVNInfoEqClasses: the parts of an interval that needn't share a register.

A value is connected with whatever is live just before it: at a phi, in each predecessor.
"""

from bpfmodel.machine.function import MachineFunction
from bpfmodel.regalloc.ranges import Interval, Value


def components(interval: Interval) -> list[int]:
    """The part that each value is in. Parts are numbered in the order of their first values."""
    values = interval.values
    leaders = list(range(len(values)))
    # Unused values go with the last one that is used.
    host = len(values) - 1
    while host > 0 and values[host].unused:
        host -= 1
    for value in values:
        if value.unused:
            _unite(leaders, value, values[host])
        elif value.is_phi():
            for source in value.point.block.predecessors:
                _unite(leaders, value, interval.value_before(source.end))
        else:
            _unite(leaders, value, interval.value_before(value.point))
    parts: list[int] = []
    count = 0
    for number, leader in enumerate(leaders):
        if leader == number:
            parts.append(count)
            count += 1
        else:
            parts.append(parts[leader])
    return parts


def _unite(leaders: list[int], value: Value, other: Value | None) -> None:
    if other is not None:
        first, second = _leader(leaders, value.id), _leader(leaders, other.id)
        leaders[max(first, second)] = min(first, second)


def _leader(leaders: list[int], number: int) -> int:
    while leaders[number] != number:
        leaders[number] = leaders[leaders[number]]
        number = leaders[number]
    return number


def split_off(interval: Interval, function: MachineFunction) -> list[Interval]:
    """Moves every part but the first, with its operands, to a new register."""
    if len(interval.values) < 2:
        return []
    parts = components(interval)
    if not any(parts):
        return []
    register = interval.reg
    homes = [interval]
    for _ in range(max(parts)):
        homes.append(Interval(function.new_virtual(register.wide)))
        homes[-1].reg.variables = register.variables
    for operand in register.operands():
        point = operand.instruction.point
        value = interval.value_in(point) if operand.reads() else interval.value_defined(point)
        if value is not None:
            operand.set_register(homes[parts[value.id]].reg)
    segments, values = interval.segments, interval.values
    interval.segments, interval.values = [], []
    for segment in segments:
        homes[parts[segment.value.id]].segments.append(segment)
    for value in values:
        home = homes[parts[value.id]]
        value.id = len(home.values)
        home.values.append(value)
    return homes[1:]
