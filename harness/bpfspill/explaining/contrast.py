"""The opening of an explanation: why the worst compile fares as it does, and the others differ."""

from collections import Counter
from collections.abc import Sequence

from bpfmodel.outcome import Outcome, is_more_severe
from bpfspill.core.compare.results import Result
from bpfspill.core.measure.spills import loads_come_first
from bpfspill.explaining.backend import Backend, worst_of
from bpfspill.explaining.fixes import FIX_MEANINGS
from bpfspill.explaining.sides import Side
from bpfspill.report.glossary import OUTCOME_MEANINGS

_ROUTES = {
    "inline expansion": "is expanded into loads and stores",
    "MEMCPY pseudo": "becomes the backend's MEMCPY pseudo",
    "library call": "becomes a call",
}


def contrast_sentences(found: Backend) -> list[str]:
    """One for each compile, the worst first."""
    worst = worst_of(found.results)
    sides = {id(side.result): side for side in found.sides}
    sentences = []
    for result in sorted(found.results, key=lambda result: result is not worst):
        side, opening = sides.get(id(result)), _opening(result, found.results)
        if result.real and is_more_severe(result.real.outcome, Outcome.OVER_LIMIT):
            sentences.append(f"{opening}, {_failure(result, side)}")
        elif side:
            against = sides.get(id(worst))
            cause = _difference(side, against) if against and against is not side else _cause(side)
            sentences.append(f"{opening}, {cause + ': ' if cause else ''}{_effect(side)}.")
    return sentences


def _opening(result: Result, results: Sequence[Result]) -> str:
    """Names a compile by what tells it from the others."""
    words = {
        "function": f"in {result.function}",
        "llvm": f"on LLVM {result.llvm}",
        "cpu": f"at {result.cpu}",
        "fix": "with no fix" if result.fix == "none" else f"with the {result.fix} fix",
    }
    varying = [key for key in words if len({getattr(each, key) for each in results}) > 1]
    text = " ".join(words[key] for key in varying or ("llvm", "cpu"))
    return text[0].upper() + text[1:]


def _failure(result: Result, side: Side | None) -> str:
    assert result.real
    outcome = result.real.outcome
    route = f"the operation {_ROUTES[side.route]}, and " if side and side.route in _ROUTES else ""
    faults = (fault.message for fault in result.faults if fault.outcome == outcome)
    return (
        f"{route}the outcome is {outcome}: {next(faults, OUTCOME_MEANINGS[outcome]).rstrip('.')}."
    )


def _cause(side: Side) -> str:
    """Empty where the values fit, or where the model has no DAG to tell from."""
    if side.overflow is None:
        return ""
    if side.decision and side.waits_on_subregister:
        is_store = side.instructions[side.decision.loser].opcode.startswith("ST")
        return (
            f"{'a store' if is_store else 'an instruction'} reads its value through a 32-bit "
            "sub-register, which the scheduler mistakes for a new value, so it ends up far "
            "from the value's other uses"
        )
    if side.decision:
        return (
            f'the scheduler\'s "{side.decision.rule}" rule has it start on new values before it '
            "has finished with those in hand"
        )
    if loads_come_first(side.code) and side.rules:
        return "every load must come before the first store, whatever the scheduler does"
    return "the instructions' dependences leave the scheduler no choice" if side.rules else ""


def _difference(side: Side, worst: Side) -> str:
    """What takes away the cause of the worst compile's trouble; failing that, its own cause."""
    if side.result.function != worst.result.function:
        return _cause(side)
    if side.result.fix not in (worst.result.fix, "none"):
        return FIX_MEANINGS[side.result.fix]
    if side.route != worst.route and side.route in _ROUTES and worst.route:
        return f"the operation {_ROUTES[side.route]}"
    if side.overflow is not None:
        cause = _cause(side)
        return "the same happens" if cause and cause == _cause(worst) else cause
    if worst.overflow is None:
        return ""
    if loads_come_first(worst.code) and not loads_come_first(side.code):
        return "the stores needn't wait for the last load"
    for kind in ("load", "store"):
        here, there = _usual_width(side, kind), _usual_width(worst, kind)
        if here and there and here != there:
            return f"the code uses {here}-byte {kind}s in place of {there}-byte ones"
    if worst.waits_on_subregister and not side.has_subregisters:
        return "there are no sub-registers, so each value's uses stay together"
    return ""


def _usual_width(side: Side, kind: str) -> int | None:
    widths = Counter(width for each, width, _ in side.code.accesses or () if each == kind)
    return max(widths, key=widths.__getitem__, default=None)


def _effect(side: Side) -> str:
    live = f"at most {side.peak} values are live"
    if side.overflow is not None:
        live = f"{side.live[side.worst]} values compete for {side.room[side.worst]} registers"
    real = side.result.real
    if real is None or real.spill is None:
        return live
    limit = ", which is over the stack limit" if real.outcome == Outcome.OVER_LIMIT else ""
    return (
        f"{live}, and {real.spill} bytes spill{limit}" if real.spill else f"{live}, and none spills"
    )
