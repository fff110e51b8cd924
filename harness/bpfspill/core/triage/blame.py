"""Finds the first pass after which a generated program's code is wrong."""

import re
from bisect import bisect_left

from bpfspill.core.inputs.samples import Sample
from bpfspill.core.measure.compiling import backend_step, compile_subject
from bpfspill.core.measure.setup import Setup
from bpfspill.core.oracle.execute import Executable
from bpfspill.core.oracle.execute.generated import witnesses
from bpfspill.llvm.compiler import Unit, backend_flags, generate
from bpfspill.llvm.toolchains import Toolchain, resolve

# Many faults lie here, and so do those of later passes that can't be left out.
SELECTION = "the backend's instruction selection"
_RUNNING = re.compile(r"^BISECT: running pass \(\d+\) (.+?) on ", re.MULTILINE)


def first_wrong_pass(setup: Setup, sample: Sample) -> str:
    """In words, such as "the middle end's InstCombinePass". The sample must go wrong."""
    toolchain = resolve(setup.llvm)
    if "bpf_fastcall" in sample.source:
        # The saves around such a call come from a pass that the search below may leave out.
        setup = setup._replace(flags=(*setup.flags, "-Dbpf_fastcall=unused"))
        if not _is_wrong(*backend_step(toolchain, setup, {"f": sample}), sample):
            return "the backend's saves around a fastcall"
    compiled = compile_subject(toolchain, setup, {"f": sample}, builds=False)
    return _machine_pass(toolchain, compiled.unit.with_ir(compiled.ir.text), sample)


def _is_wrong(toolchain: Toolchain, unit: Unit, sample: Sample) -> bool:
    finished = generate(toolchain, unit, "obj")
    if finished.status:
        return False
    executable = Executable(finished.stdout)
    return any(witnesses(executable, {"f": sample}, executable.object.big_endian))


def _machine_pass(toolchain: Toolchain, unit: Unit, sample: Sample) -> str:
    """Machine IR can't be run, so the passes from some point on are left out instead."""

    def limited(count: int) -> Unit:
        return unit.with_flags(*backend_flags(f"-opt-bisect-limit={count}"))

    def is_wrong(count: int) -> bool:
        return _is_wrong(toolchain, limited(count), sample)

    if is_wrong(0):
        return SELECTION
    names = _RUNNING.findall(generate(toolchain, limited(1 << 30), "obj").stderr)
    first = bisect_left(range(1, len(names) + 1), True, key=is_wrong)
    if first == len(names) or "Instruction Selection" in names[first]:
        return SELECTION
    return f"the backend's {names[first]}"
