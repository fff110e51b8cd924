"""Shrinks a faulty input to a reproducer, a lit test and a bug report."""

from bpfspill.reducing.api import NoProblem, reduce
from bpfspill.reducing.report import Reduction

__all__ = ["NoProblem", "Reduction", "reduce"]
