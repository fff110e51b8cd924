"""`stack`: the stack use of users' real programs, across releases and against a baseline."""

from bpfspill.programs.api import stack
from bpfspill.programs.baseline import load_baseline, save_baseline
from bpfspill.programs.changes import histories
from bpfspill.programs.gate import compare

__all__ = ["compare", "histories", "load_baseline", "save_baseline", "stack"]
