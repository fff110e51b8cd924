"""The stack use of users' real programs."""

from bpfspill.core.inputs.recipe import Impossible
from bpfspill.core.uses import Finding, FunctionUse, Local
from bpfspill.programs.api import stack
from bpfspill.programs.baseline import compare, load_baseline, save_baseline
from bpfspill.programs.changes import histories
from bpfspill.programs.measuring import measure, measure_object
from bpfspill.programs.results import StackResult, StackResults

__all__ = [
    "Finding",
    "FunctionUse",
    "Impossible",
    "Local",
    "StackResult",
    "StackResults",
    "compare",
    "histories",
    "load_baseline",
    "measure",
    "measure_object",
    "save_baseline",
    "stack",
]
