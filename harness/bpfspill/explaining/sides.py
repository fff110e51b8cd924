"""One real schedule, with the registers that are live after each step.

A step is an instruction's position in the schedule, counted from 0 through all blocks.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from bpfmodel.dag import SelectedFunction
from bpfmodel.figures import Figures
from bpfmodel.mir import Function, Instr, Reg
from bpfmodel.profile import Profile
from bpfmodel.regalloc.pressure import pressure
from bpfmodel.schedule import Blame, blame_pressure, explain_schedule
from bpfspill.core.compare.results import Result


class Side(NamedTuple):
    result: Result
    instructions: list[Instr]
    # The schedule as text, and its loads and stores.
    code: Figures
    live: list[int]
    # How many values there are registers for; at a call, only those that survive it.
    room: list[int]
    # The first and last step of each stretch in which a virtual register is live.
    ranges: dict[int, list[tuple[int, int]]]
    # The rule that decided each step's pick. Empty unless the list scheduler's model gives this
    # very order.
    rules: Sequence[str | None] = ()
    # What kept values live across the worst step, with its positions as steps.
    decision: Blame | None = None
    # For a case: what the model sees become of its operation.
    route: str = ""

    @property
    def lines(self) -> Sequence[str]:
        return self.code.schedule or ()

    @property
    def has_subregisters(self) -> bool:
        return any(map(_takes_low_half, self.instructions))

    @property
    def waits_on_subregister(self) -> bool:
        """Whether the instruction that the scheduler put off reads the low half of a value."""
        if not self.decision:
            return False
        reads = self.instructions[self.decision.loser].uses
        return any(_takes_low_half(each) and each.defs[0] in reads for each in self.instructions)

    @property
    def peak(self) -> int:
        return max(self.live, default=0)

    @property
    def overflow(self) -> int | None:
        """The first step at which more values are live than there are registers."""
        return next((step for step, count in enumerate(self.live) if count > self.room[step]), None)

    @property
    def worst(self) -> int:
        """The step at which the live values exceed the registers by most."""
        return max(range(len(self.live)), key=lambda step: self.live[step] - self.room[step])


def _takes_low_half(instr: Instr) -> bool:
    return instr.opcode == "COPY" and any(isinstance(r, Reg) and r.low_half for r in instr.uses)


def side_of(
    result: Result, function: Function, selected: SelectedFunction | None, profile: Profile
) -> Side:
    """`selected` is the DAG that the model's scheduler turns into `function`, if there is one."""
    used = pressure(function, profile)
    instructions = [instr for block in function.blocks for instr in block.instrs]
    code = Figures(()).with_schedule(function)
    side = Side(result, instructions, code, [*chain(*used.live)], [*chain(*used.room)], used.ranges)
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
