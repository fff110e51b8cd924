"""Runs a case's compiled code and checks every byte that it touches."""

from bpfspill.core.oracle.execute.memory import Fault
from bpfspill.core.oracle.execute.operation import wrong_behaviour

__all__ = ["Fault", "wrong_behaviour"]
