"""A second opinion from the running kernel. Programs are loaded and test-run, never attached."""

from bpfspill.core.oracle.kernel.cases import Opinion, ask_kernel_about
from bpfspill.core.oracle.kernel.syscall import unavailable

__all__ = ["Opinion", "ask_kernel_about", "unavailable"]
