"""Steers runs towards the outcomes of comparisons and switches that no run has had yet.

Where a run passes such a goal, the value that decided is followed back through the instructions
that made it, to a choice. A later run makes the same choices up to there, with that one changed.
This is a guess: it costs a run if it is wrong, and never a verdict.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from bpfspill.core.oracle.differential.choices import Choice, Chooser, Key
from bpfspill.core.oracle.reference import Discarded
from bpfspill.core.oracle.reference.routine import Block, Frame, Origin, Routine
from bpfspill.core.oracle.reference.values import Value, ones, width

Accepts = Callable[[int], bool]
Changes = dict[Key, int]

_TRIES = 4
_MOST_VISITS = 60
_MOST_HINTS = 24
_ENTERING = ("load", "atomicrmw", "cmpxchg", "alloca")
_PURE_CALLS = tuple(
    f"@llvm.{name}" for name in ("bswap", "bpf.passthrough", "bpf.compare", "umin", "umax", "smin")
)


class Goal(NamedTuple):
    block: Block
    slot: int
    # None for a switch's default.
    value: int | None


class Decision(NamedTuple):
    """A value, and the goals that it decides between."""

    slot: int
    goals: dict[int | None, Goal]


class Steering:
    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        # The blocks that have no goal left to try for.
        self.settled: set[Block] = set()
        # The choices that may reach each goal.
        self._plans: dict[Goal, Changes] = {}
        self._decisions: dict[Block, list[Decision]] = {}
        self._tries: Counter[Goal] = Counter()
        self._met: set[Goal] = set()
        self._met_in_run: set[Goal] = set()

    def next_plan(self) -> Changes | None:
        """The newest, mostly: it leads on from where the last run got to."""
        while self._plans:
            rng, goals = self._chooser.rng, list(self._plans)
            goal = goals[-1] if rng.random() < 0.5 else rng.choice(goals)
            plan = self._plans.pop(goal)
            if goal not in self._met:
                return plan
        return None

    def end_run(self, counts: bool) -> None:
        """What a discarded run has met is still to be met."""
        if counts:
            self._met |= self._met_in_run
        self._met_in_run = set()

    def watch(self, block: Block, frame: Frame, choices: list[Choice]) -> None:
        if block not in self._decisions:
            self._decisions[block] = list(_decisions(block, frame))
        is_open = False
        for slot, goals in self._decisions[block]:
            value = frame[slot]
            if isinstance(value, int):
                self._met_in_run.add(goals.get(value) or goals[None])
            for goal in goals.values():
                if goal in self._met or self._tries[goal] >= _TRIES:
                    continue
                is_open = True
                if goal not in self._plans and goal not in self._met_in_run:
                    self._plan(goal, goals, frame, choices)
        if not is_open:
            self.settled.add(block)

    def _plan(
        self, goal: Goal, goals: dict[int | None, Goal], frame: Frame, choices: list[Choice]
    ) -> None:
        self._tries[goal] += 1
        solver = _Solver(goal.block.routine, frame, choices, self._chooser.rng)
        if goal.value is None:
            hints = [(case or 0) + step for case in goals for step in (1, -1)]
            changes = solver.solve(goal.slot, lambda value: value not in goals, hints)
        else:
            changes = solver.solve(goal.slot, goal.value.__eq__, [goal.value])
        if changes:
            self._plans[goal] = {each.key: each.value for each in choices} | changes
            for key, value in changes.items():
                self._chooser.turning.setdefault(key.site, []).append(value)


def _decisions(block: Block, frame: Frame) -> Iterator[Decision]:
    routine, last = block.routine, block.last
    slots = [
        routine.named(each.result)
        for each in block.instructions
        if each.opcode == "icmp" and each.type.kind == "integer"
    ]
    if last.opcode == "br" and last.operands:
        slots.append(block.operand)
    for slot in dict.fromkeys(slots):
        yield Decision(slot, {value: Goal(block, slot, value) for value in (0, 1)})
    if last.opcode == "switch":
        cases = [(each.integer or 0) & ones(each.type.bits) for each in last.operands[1:]]
        goals = {value: Goal(block, block.operand, value) for value in (*cases, None)}
        yield Decision(block.operand, goals)


class _Solver:
    def __init__(self, routine: Routine, frame: Frame, choices: list[Choice], rng: Random) -> None:
        self._routine, self._frame, self._choices, self._rng = routine, frame, choices, rng
        self._visits = 0

    def solve(self, slot: int, accepts: Accepts, hints: list[int]) -> Changes:
        """What to change so that the slot gets an accepted value. `hints` are values to try."""
        self._visits += 1
        origin, value = self._routine.origins.get(slot), self._frame[slot]
        if self._visits > _MOST_VISITS or not isinstance(value, int):
            return {}
        if origin is None:
            is_parameter = slot <= len(self._routine.parameters)
            return self._change("", value, accepts, hints) if is_parameter else {}
        instruction = origin.instruction
        if instruction.opcode == "phi" or instruction.callee == "asm":
            alike = [each for each in origin.operands if self._holds(each, value)]
            found = next(filter(None, (self.solve(each, accepts, hints) for each in alike)), {})
            if found or instruction.opcode == "phi":
                return found
        is_call = instruction.opcode == "call" and not instruction.callee.startswith(_PURE_CALLS)
        if is_call or instruction.opcode in _ENTERING:
            return self._change(instruction.result, value, accepts, hints)
        positions = list(range(len(origin.operands)))
        self._rng.shuffle(positions)
        for position in positions:
            if changes := self._through(origin, position, value, accepts, hints):
                return changes
        return self._all_operands(origin, value)

    def _holds(self, slot: int, value: int) -> bool:
        return slot < len(self._frame) and self._frame[slot] == value

    def _through(
        self, origin: Origin, position: int, result: int, accepts: Accepts, hints: list[int]
    ) -> Changes:
        slot, operation = origin.operands[position], origin.operation
        values = [self._frame[each] for each in origin.operands]
        old, operand = values[position], origin.instruction.operands[position]
        if not (operation and isinstance(old, int) and operand.value.startswith("%")):
            return {}
        mask = ones(width(operand.type))

        def computed(new: int) -> Value:
            values[position] = new & mask
            try:
                return operation(*values)
            except Discarded:
                return []

        def accepts_operand(new: int) -> bool:
            return isinstance(value := computed(new), int) and accepts(value)

        others = [each for at, each in enumerate(values) if at != position]
        guesses = dict.fromkeys(guess & mask for guess in _guesses(old, result, others, hints))
        guesses |= dict.fromkeys(each for each in map(computed, hints) if isinstance(each, int))
        guesses |= dict.fromkeys((0, mask, mask >> 1, mask ^ mask >> 1))
        fitting = [*filter(accepts_operand, guesses)][:_MOST_HINTS]
        return self.solve(slot, accepts_operand, fitting) if fitting else {}

    def _all_operands(self, origin: Origin, value: int) -> Changes:
        """A conjunction of conditions may need each of them turned."""
        changes: Changes = {}
        instruction, wanted = origin.instruction, 1 - value
        if instruction.type.bits == 1 and instruction.opcode in ("and", "or", "select"):
            for slot in origin.operands:
                if self._frame[slot] == value:
                    changes |= self.solve(slot, wanted.__eq__, [wanted])
        return changes

    def _change(self, name: str, value: int, accepts: Accepts, hints: list[int]) -> Changes:
        """A value that has been through memory or a call is known only by its number."""
        alike = [each for each in self._choices if each.value == value]
        function = self._routine.function
        own = [c for c in alike if c.key.site.name == name and c.key.site.function is function]
        if not alike:
            return {}
        choice = own[-1] if own else self._rng.choice(alike[-3:])
        site = choice.key.site
        fitting = [
            hint
            for hint in (each & ones(choice.bits) for each in hints)
            if accepts(hint) and site.promise.allows(hint) and _is_safe(choice, hint)
        ]
        if not fitting:
            return {}
        return {choice.key: fitting[0] if self._rng.random() < 0.7 else self._rng.choice(fitting)}


def _is_safe(choice: Choice, new: int) -> bool:
    """A pointer mustn't come to point into the memory of a `noalias` parameter."""
    site = choice.key.site
    has_noalias = "noalias" in site.function.header
    return not (new and has_noalias and choice.bits == 64 and choice.value >> 63)


def _guesses(old: int, result: int, others: list[Value], hints: list[int]) -> Iterator[int]:
    """Values of an operand that may give one of the hints, whatever the operation is."""
    numbers = [each for each in others if isinstance(each, int)]
    for other in numbers:
        yield from (other, other + 1, other - 1, ~other, old | other, old & ~other)
    for hint in hints:
        yield from (hint, old + hint - result, old - hint + result, old ^ hint ^ result)
        for other in numbers:
            if 0 < other < 128:
                yield from (hint << other, hint >> other)
            if other:
                yield from (hint * other, hint // other)
