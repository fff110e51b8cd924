"""One real schedule, with the registers that are live beside each line."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from bpfmodel.dag import SelectedFunction
from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.regalloc.pressure import pressure
from bpfmodel.schedule import Blame, blame_pressure, explain_schedule
from bpfspill.core.compare.results import Result


class Side(NamedTuple):
    result: Result
    lines: list[str]
    live: list[int]
    # How many values there are registers for; at a call, only those that survive it.
    room: list[int]
    # The first and last line of each stretch in which a virtual register is live.
    ranges: dict[int, list[tuple[int, int]]]
    # The rule that decided each line's pick. Empty unless the list scheduler's model gives this
    # very order.
    rules: Sequence[str | None] = ()
    # What kept values live across the worst line, with its positions as lines.
    decision: Blame | None = None

    @property
    def peak(self) -> int:
        return max(self.live, default=0)

    @property
    def overflow(self) -> int | None:
        """The first line at which more values are live than there are registers."""
        return next((line for line, count in enumerate(self.live) if count > self.room[line]), None)

    @property
    def worst(self) -> int:
        """The line at which the live values exceed the registers by most."""
        return max(range(len(self.live)), key=lambda line: self.live[line] - self.room[line])


def side_of(
    result: Result, function: Function, selected: SelectedFunction | None, profile: Profile
) -> Side:
    """`selected` is the DAG that the model's scheduler turns into `function`, if there is one."""
    used = pressure(function, profile)
    lines = [str(instr) for block in function.blocks for instr in block.instrs]
    side = Side(result, lines, [*chain(*used.live)], [*chain(*used.room)], used.ranges)
    if not selected or profile.fix in ("fast", "linearize"):
        return side
    picks = chain(*explain_schedule(selected, profile))
    side = side._replace(rules=[pick.rule if pick else None for pick in picks])
    if side.overflow is None:
        return side
    starts = [*accumulate((len(block.instrs) for block in function.blocks), initial=0)]
    block = bisect_right(starts, side.worst) - 1
    start = starts[block]
    if not (found := blame_pressure(selected, profile, block, side.worst - start)):
        return side
    return side._replace(
        decision=found._replace(
            definition=start + found.definition,
            loser=start + found.loser,
            waiting_from=start + found.waiting_from,
            winner=start + found.winner,
        )
    )
