"""One real schedule, with the registers that are live beside each line."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from bpfmodel.allocate import pressure
from bpfmodel.dag import SelectedFunction
from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.schedule import Pick, explain_schedule
from bpfspill.results import Result


class Decision(NamedTuple):
    """The scheduler rule that most often pushed an instruction up across the peak."""

    rule: str
    times: int
    out_of: int
    # One such pick: the line that it placed, and the line that lost and so comes earlier.
    winner: int
    loser: int


class Side(NamedTuple):
    result: Result
    lines: list[str]
    live: list[int]
    # How many values there are registers for; at a call, only those that survive it.
    room: list[int]
    # The first and last line of each stretch in which a virtual register is live.
    ranges: dict[int, list[tuple[int, int]]]
    # Empty unless the model's scheduler gives this very order.
    picks: Sequence[Pick | None]

    @property
    def peak(self) -> int:
        return max(self.live, default=0)

    @property
    def overflow(self) -> int | None:
        """The first line at which more values are live than there are registers."""
        return next((line for line, count in enumerate(self.live) if count > self.room[line]), None)

    @property
    def decision(self) -> Decision | None:
        if self.overflow is None:
            return None
        top = max(range(len(self.live)), key=lambda line: self.live[line] - self.room[line])
        crossing = [
            (pick.rule, line, pick.runner_up)
            for line, pick in enumerate(self.picks)
            if pick and pick.runner_up is not None and pick.runner_up <= top < line
        ]
        for rule, times in Counter(rule for rule, _, _ in crossing).most_common(1):
            _, winner, loser = next(pick for pick in reversed(crossing) if pick[0] == rule)
            return Decision(rule, times, len(crossing), winner, loser)
        return None


def side_of(
    result: Result, function: Function, selected: SelectedFunction | None, profile: Profile
) -> Side:
    """`selected` is the DAG that the model's scheduler turns into `function`, if there is one."""
    picks: list[Pick | None] = []
    for block in explain_schedule(selected, profile) if selected else ():
        start = len(picks)
        picks += [
            pick._replace(runner_up=start + pick.runner_up)
            if pick and pick.runner_up is not None
            else pick
            for pick in block
        ]
    used = pressure(function)
    lines = [str(instr) for block in function.blocks for instr in block.instrs]
    return Side(result, lines, [*chain(*used.live)], [*chain(*used.room)], used.ranges, picks)
