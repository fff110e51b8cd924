"""From machine IR as instruction selection leaves it to the final frame."""

from bpfmodel.allocate.branching import Bounds, allocate_without_spills, bounds
from bpfmodel.allocate.frame import Allocation
from bpfmodel.allocate.opcodes import REGISTER_COUNT
from bpfmodel.allocate.register_pressure import Pressure, pressure
from bpfmodel.allocate.straight import allocate_straight
from bpfmodel.mir import Function
from bpfmodel.profile import OutsideModel, Profile

__all__ = ["REGISTER_COUNT", "Allocation", "Bounds", "Pressure", "allocate", "bounds", "pressure"]


def allocate(function: Function, profile: Profile) -> Allocation:
    """Exact for a straight-line function, and for any other that is sure not to spill."""
    obstacle = OutsideModel("it has branches, and enough live values that it may spill")
    if function.is_straight():
        try:
            return allocate_straight(function, profile)
        except OutsideModel as error:
            obstacle = error
    allocation = allocate_without_spills(function, profile)
    if allocation is None:
        raise obstacle
    return allocation
