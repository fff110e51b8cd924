"""Holds what the model predicts against what a compiler did."""

from bpfspill.core.compare.results import Disagreement
from bpfspill.core.compare.schedule import compare_schedules

__all__ = ["Disagreement", "compare_schedules"]
