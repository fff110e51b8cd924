"""Finds the known miscompiles in a compile without running it."""

from bpfspill.core.faults import Fault
from bpfspill.core.measure.compiling import Compiled
from bpfspill.core.measure.half_copy import half_copies


def known_miscompiles(compiled: Compiled) -> list[Fault]:
    return half_copies(compiled.toolchain, compiled.selection.text)
