"""The interpreter. It runs any function of an object, or a case's copy with every byte checked."""

from bpfspill.core.oracle.execute.executable import Buffer, Executable, Packet, Run
from bpfspill.core.oracle.execute.memory import OutOfSteps, StrayAccess, WrongBehaviour
from bpfspill.core.oracle.execute.operation import wrong_behaviour
from bpfspill.core.oracle.execute.process import Call, Mock, Pointer, Process

__all__ = [
    "Buffer",
    "Call",
    "Executable",
    "Mock",
    "OutOfSteps",
    "Packet",
    "Pointer",
    "Process",
    "Run",
    "StrayAccess",
    "WrongBehaviour",
    "wrong_behaviour",
]
