"""Holds what the model predicts against what a compiler did."""

from bpfspill.compare.schedule import compare_schedules
from bpfspill.results import Disagreement

__all__ = ["Disagreement", "compare_schedules"]
