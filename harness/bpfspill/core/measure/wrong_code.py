"""Finds the known miscompiles in a compile without running it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from bpfmodel.profile import Profile
from bpfspill.core.faults import Fault
from bpfspill.core.fixes.miscompiles import Backend, find, suspects, with_marks
from bpfspill.core.fixes.skipping import without_skipping
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.compiler import (
    WITH_USE_ORDERS,
    Unit,
    optimised_ir,
    select,
    without_asm_use_orders,
)
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import InputError
from bpfspill.system.process import run


def known_miscompiles(
    toolchain: Toolchain, unit: Unit, profile: Profile, ir: Module, has_witness: bool = False
) -> list[Fault]:
    """Those that show by the end of selection. `ir` is the unit's optimised IR."""

    def selected(text: str, flags: tuple[str, ...]) -> str:
        return select(toolchain, without_skipping(unit).with_ir(text).with_flags(*flags)).text

    backend = backend_of(toolchain, unit, profile)
    if all(row.needs_source for row in suspects(backend, ir.text)):
        return find(ir, backend, selected)  # It has the marks, which are dear to make again.
    # Plain text loses the order of each value's uses, by which loop strength reduction decides.
    ordered = without_asm_use_orders(marked_ir(toolchain, unit.with_flags(*WITH_USE_ORDERS)))
    return find(Module(ordered), backend, selected, has_witness)


def marked_ir(toolchain: Toolchain, unit: Unit) -> str:
    """The optimised IR, with what the detectors can't read from that alone."""
    if unit.is_ir:
        return optimised_ir(toolchain, unit)
    backend = backend_of(toolchain, unit, Profile(toolchain.release, "v1"))
    return with_marks(backend, lambda flags: optimised_ir(toolchain, unit.with_flags(*flags)))


def marked_output_of_opt(toolchain: Toolchain, unit: Unit, opt: Sequence[str | Path]) -> str:
    """The same for a source or IR that goes through an opt command."""

    @cache
    def front_end(*flags: str) -> bytes:
        if unit.is_ir and isinstance(unit.source, bytes):
            return unit.source
        return marked_ir(toolchain, unit.with_flags(*flags)).encode(errors="surrogateescape")

    def optimise(flags: tuple[str, ...]) -> str:
        arguments = Arguments(flags)
        argv = [*opt, *arguments.backend_options, "-S", "-o", "-"]
        finished = run(argv, stdin=front_end(*arguments.without("-mllvm")), timeout=unit.timeout)
        if finished.status:
            raise InputError(f"opt failed: {finished.stderr.strip().partition(chr(10))[0]}")
        return finished.stdout.decode(errors="surrogateescape")

    return with_marks(backend_of(toolchain, unit, Profile(toolchain.release, "v1")), optimise)


def backend_of(toolchain: Toolchain, unit: Unit, profile: Profile) -> Backend:
    # A build of the user's own may be from before a change that its release has.
    is_snapshot = toolchain.spec != toolchain.version
    return Backend.of(profile, Arguments(["-O2", *unit.flags]), is_snapshot)
