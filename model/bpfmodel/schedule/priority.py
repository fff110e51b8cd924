"""Which of two ready units list-ilp places first, and by which rule.

The scheduler works bottom-up, so the unit placed first comes later in the code.
"""

from typing import Final

from bpfmodel.schedule.rules import UNBOUNDED, Rules
from bpfmodel.schedule.units import Unit

TOKEN_FACTOR: Final = 1
PRESSURE: Final = 2
COALESCING: Final = 3
CRITICAL_PATH: Final = 4
LONG_WAIT: Final = 5
PHYSICAL_REGISTER: Final = 6
SETHI_ULLMAN: Final = 7
SOURCE_ORDER: Final = 8
NEAREST_USE: Final = 9
FEWER_OPERANDS: Final = 10
HEIGHT: Final = 11
DEPTH: Final = 12
ARRIVAL: Final = 13

RULE_NAMES: Final = {
    TOKEN_FACTOR: "token factor",
    PRESSURE: "register pressure",
    COALESCING: "coalescing",
    CRITICAL_PATH: "critical path",
    LONG_WAIT: "height window",
    PHYSICAL_REGISTER: "physical register",
    SETHI_ULLMAN: "Sethi-Ullman number",
    SOURCE_ORDER: "source order",
    NEAREST_USE: "nearest use",
    FEWER_OPERANDS: "fewer operands",
    HEIGHT: "height",
    DEPTH: "depth",
    ARRIVAL: "queue order",
}


class Priority:
    """Predicts ilp_ls_rr_sort. Its two windows make it intransitive, so it is no sort key."""

    def __init__(self, rules: Rules) -> None:
        self.depth_window = rules.reorder_window
        self.height_window = rules.reorder_window if rules.height_rule else UNBOUNDED

    def compare(self, a: Unit, b: Unit) -> int:
        """The rule that decides: positive if `a` goes first, negative if `b` does."""
        if a.is_token_factor != b.is_token_factor:
            return _verdict(a.is_token_factor, TOKEN_FACTOR)
        if a.is_call or b.is_call:
            return _reduce_registers(a, b)
        if a.pressure != b.pressure:
            return _verdict(a.pressure < b.pressure, PRESSURE)
        if a.pressure > 0 and a.coalesces != b.coalesces:
            return _verdict(a.coalesces, COALESCING)
        if a.depth > b.depth + self.depth_window or b.depth > a.depth + self.depth_window:
            return _verdict(a.depth > b.depth, CRITICAL_PATH)
        if a.height > b.height + self.height_window or b.height > a.height + self.height_window:
            return _verdict(a.height < b.height, LONG_WAIT)
        return _reduce_registers(a, b)

    def scan(self, units: list[Unit]) -> Unit:
        """Predicts popFromQueueImpl: each unit in turn challenges the best so far."""
        best = units[0]
        for unit in units:
            if unit is not best and self.compare(unit, best) > 0:
                best = unit
        return best


def tier(unit: Unit) -> int:
    """Sums up the rules before the windows: calls aside, a lower tier always goes first."""
    if unit.is_token_factor:
        return -UNBOUNDED
    return 2 * unit.pressure - int(unit.pressure > 0 and unit.coalesces)


def _verdict(first: bool, rule: int) -> int:
    return rule if first else -rule


def _reduce_registers(a: Unit, b: Unit) -> int:
    """Predicts BURRSort."""
    if a.defines_physical != b.defines_physical:
        return _verdict(a.defines_physical, PHYSICAL_REGISTER)
    has_call = a.is_call or b.is_call
    priority = _priority_against(a, b) if has_call else a.priority
    other_priority = _priority_against(b, a) if has_call else b.priority
    if priority != other_priority:
        return _verdict(priority < other_priority, SETHI_ULLMAN)
    if has_call and a.node.order != b.node.order:
        return _verdict((a.node.order or UNBOUNDED) > (b.node.order or UNBOUNDED), SOURCE_ORDER)
    if a.nearest_use != b.nearest_use:
        return _verdict(a.nearest_use > b.nearest_use, NEAREST_USE)
    if len(a.operands) != len(b.operands):
        return _verdict(len(a.operands) < len(b.operands), FEWER_OPERANDS)
    if not has_call or priority == 0:
        # BUCompareLatency also asks which unit would stall, but with every latency at most 1
        # that is the higher one.
        penalty = 0 if has_call else a.loop_penalty - b.loop_penalty
        if a.height + penalty != b.height:
            return _verdict(a.height + penalty < b.height, HEIGHT)
        if a.depth - penalty != b.depth:
            return _verdict(a.depth - penalty > b.depth, DEPTH)
    return _verdict(a.arrival < b.arrival, ARRIVAL)


def _priority_against(unit: Unit, other: Unit) -> int:
    """An argument of a later call is discouraged from moving above another call."""
    if other.is_call and unit.feeds_call:
        return max(unit.priority - len(unit.node.types), 0)
    return unit.priority
