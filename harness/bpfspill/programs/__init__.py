"""The stack use of users' real programs."""

from bpfspill.programs.measuring import measure, measure_build, measure_object
from bpfspill.programs.recipe import Impossible
from bpfspill.programs.uses import Finding, FunctionUse, Local

__all__ = [
    "Finding",
    "FunctionUse",
    "Impossible",
    "Local",
    "measure",
    "measure_build",
    "measure_object",
]
