"""A second opinion from the running kernel. Programs are loaded and test-run, never attached."""

from bpfspill.kernel.cases import Opinion, ask_kernel_about
from bpfspill.kernel.syscall import unavailable

__all__ = ["Opinion", "ask_kernel_about", "unavailable"]
