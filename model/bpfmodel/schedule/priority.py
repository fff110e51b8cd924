"""Which of two ready units list-ilp places first, and by which rule.

The scheduler works bottom-up, so the unit placed first comes later in the code. Each rule gives
each of the two a score. The first rule whose scores differ decides, for the lower one.

| rule                | goes first                                                        | calls |
|---------------------|-------------------------------------------------------------------|-------|
| token factor        | a TokenFactor                                                     | yes   |
| register pressure   | the one that makes fewer registers live                           | no    |
| coalescing          | if both make some live, the one that may let a copy be coalesced  | no    |
| critical path       | the deeper, if the depths differ by more than the window          | no    |
| height window       | the lower, if the heights differ by more than the window          | no    |
| physical register   | the one whose result comes in a fixed register                    | yes   |
| Sethi-Ullman number | the lower `priority`                                              | yes   |
| source order        | one with no place in the IR, then the later                       | only  |
| nearest use         | the one whose result was read most recently                       | yes   |
| fewer operands      | the one that reads fewer units' registers                         | yes   |
| height              | the lower                                                         | some  |
| depth               | the deeper                                                        | some  |
| queue order         | the one that became ready first                                   | yes   |

The last column says whether the rule applies when either unit is a call. Height and depth then
apply only if the priority is 0. Against a call, the operand of a call has its priority lowered by
its number of results. Between other units, `loop_penalty` counts as one higher and one shallower.

The two windows make the order intransitive, so units can't simply be sorted.
"""

from typing import Final

from bpfmodel.schedule.rules import UNBOUNDED, Rules
from bpfmodel.schedule.units import Unit

_RULES: Final = (
    "token factor",
    "register pressure",
    "coalescing",
    "critical path",
    "height window",
    "physical register",
    "Sethi-Ullman number",
    "nearest use",
    "fewer operands",
    "height",
    "depth",
    "queue order",
)
_RULES_FOR_CALLS: Final = (
    "token factor",
    "physical register",
    "Sethi-Ullman number",
    "source order",
    "nearest use",
    "fewer operands",
    "height",
    "depth",
    "queue order",
)


class Priority:
    """Predicts ilp_ls_rr_sort, with BURRSort and BUCompareLatency."""

    def __init__(self, rules: Rules) -> None:
        self.depth_window = rules.reorder_window
        self.height_window = rules.reorder_window if rules.height_rule else UNBOUNDED

    def deciding_rule(self, unit: Unit, rival: Unit) -> str | None:
        """The rule by which `unit` goes before `rival`, or None if it doesn't."""
        names = _RULES_FOR_CALLS if unit.is_call or rival.is_call else _RULES
        own, other = self._scores(unit, rival), self._scores(rival, unit)
        for name, score, rival_score in zip(names, own, other, strict=True):
            if score != rival_score:
                return name if score < rival_score else None
        return None

    def beats(self, unit: Unit, rival: Unit) -> bool:
        """Whether there is a deciding rule. It is fast, as it reads what `summarise` stored."""
        if unit.is_call or rival.is_call:
            return _call_scores(unit, rival) < _call_scores(rival, unit)
        if unit.tier != rival.tier:
            return unit.tier < rival.tier
        deeper, lower = unit.depth - rival.depth, rival.height - unit.height
        if not -self.depth_window <= deeper <= self.depth_window:
            return deeper > 0
        if not -self.height_window <= lower <= self.height_window:
            return lower > 0
        return unit.tie_breakers < rival.tie_breakers

    def scan(self, units: list[Unit]) -> Unit:
        """Predicts popFromQueueImpl: each unit in turn is compared with the best so far."""
        best = units[0]
        for unit in units:
            if unit is not best and self.beats(unit, best):
                best = unit
        return best

    def _scores(self, unit: Unit, rival: Unit) -> tuple[int, ...]:
        if unit.is_call or rival.is_call:
            return _call_scores(unit, rival)
        return (
            not unit.is_token_factor,
            unit.pressure,
            not (unit.pressure > 0 and unit.coalesces),
            rival.depth - unit.depth > self.depth_window,
            unit.height - rival.height > self.height_window,
            *_tie_breakers(unit),
        )


def summarise(unit: Unit) -> None:
    """Stores the scores that don't depend on the rival. `tier` stands for the first three."""
    favoured = unit.pressure > 0 and unit.coalesces
    unit.tier = -UNBOUNDED if unit.is_token_factor else 2 * unit.pressure - favoured
    unit.tie_breakers = _tie_breakers(unit)


def _tie_breakers(unit: Unit) -> tuple[int, ...]:
    # LLVM also asks which unit would stall, but with no latency above 1 that is the higher one.
    return (
        not unit.defines_physical,
        unit.priority,
        -unit.nearest_use,
        len(unit.operands),
        unit.height + unit.loop_penalty,
        unit.loop_penalty - unit.depth,
        unit.arrival,
    )


def _call_scores(unit: Unit, rival: Unit) -> tuple[int, ...]:
    priority = unit.priority
    if unit.is_call_operand and rival.is_call:
        priority = max(priority - len(unit.node.types), 0)
    return (
        not unit.is_token_factor,
        not unit.defines_physical,
        priority,
        -(unit.node.order or UNBOUNDED),
        -unit.nearest_use,
        len(unit.operands),
        0 if priority else unit.height,
        0 if priority else -unit.depth,
        unit.arrival,
    )
