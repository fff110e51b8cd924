"""Finds the release, build or commit at which an input goes bad."""

from bpfspill.bisecting.api import Bisection, bisect
from bpfspill.bisecting.flips import Flip

__all__ = ["Bisection", "Flip", "bisect"]
