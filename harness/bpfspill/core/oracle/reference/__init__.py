"""The reference: an interpreter of LLVM IR as it enters code generation.

It says what a function must do on an input, and no more than the IR does. Poison, undef and the
addresses of locals and globals are values of their own, and undefined behaviour ends the run.
It never looks at an object, and nothing of the program runs natively.
"""

from bpfspill.core.oracle.reference.interpreter import Interpreter, TooLong
from bpfspill.core.oracle.reference.values import Discarded, Unsupported

__all__ = ["Discarded", "Interpreter", "TooLong", "Unsupported"]
