"""Finds the known miscompiles in a compile without running it."""

from bpfmodel.profile import Profile
from bpfspill.core.faults import Fault
from bpfspill.core.fixes.miscompiles import Backend, find
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.compiler import Unit, select
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.toolchains import Toolchain


def known_miscompiles(
    toolchain: Toolchain, unit: Unit, profile: Profile, ir: Module
) -> list[Fault]:
    """Those that show by the end of selection. `ir` is the unit's optimised IR."""

    def selected(text: str, flags: tuple[str, ...]) -> str:
        return select(toolchain, unit.with_ir(text).with_flags(*flags)).text

    return find(ir, backend_of(toolchain, unit, profile), selected)


def backend_of(toolchain: Toolchain, unit: Unit, profile: Profile) -> Backend:
    # A build of the user's own may be from before a change that its release has.
    is_snapshot = toolchain.spec != toolchain.version
    return Backend.of(profile, Arguments(["-O2", *unit.flags]), is_snapshot)
