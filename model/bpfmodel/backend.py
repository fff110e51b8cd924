"""From machine IR as instruction selection leaves it to the final frame."""

from typing import Final

from bpfmodel import ssa
from bpfmodel.frame.allocation import Allocation, measure
from bpfmodel.frame.colouring import share_slots
from bpfmodel.machine.function import MachineFunction, Pass, run_passes
from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.regalloc import greedy, prepare

PASSES: Final = (
    *ssa.PASSES,
    *prepare.PASSES,
    *greedy.PASSES,
    Pass("stack-slot-coloring", share_slots),
)


def allocate(function: Function, profile: Profile) -> Allocation:
    """May raise OutsideModel."""
    return measure(allocated_code(function, profile))


def allocated_code(function: Function, profile: Profile) -> MachineFunction:
    """The function in physical registers. Its `Spills` and `SharedSlots` say what went where."""
    code = ssa.selected(function, profile)
    run_passes(code, PASSES)
    return code
