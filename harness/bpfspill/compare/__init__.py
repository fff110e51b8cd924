"""Holds what the model predicts against what a compiler did."""

from bpfspill.compare.disagreement import Disagreement
from bpfspill.compare.schedule import compare_schedules

__all__ = ["Disagreement", "compare_schedules"]
