"""From machine IR as instruction selection leaves it to the final frame."""

from bpfmodel.allocate.straight import Allocation, allocate_straight
from bpfmodel.mir import Function
from bpfmodel.profile import OutsideModel, Profile

__all__ = ["Allocation", "allocate"]


def allocate(function: Function, profile: Profile) -> Allocation:
    if len(function.blocks) != 1:
        raise OutsideModel(f"{function.name} has branches")
    return allocate_straight(function, profile)
