"""How an input is compiled and judged."""

from pathlib import Path
from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.profile import STACK_LIMIT, Profile
from bpfspill.core.compare.results import Result, Skipped
from bpfspill.core.fixes.apply import unavailable
from bpfspill.llvm.compiler import effective_cpu, is_big_endian
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.process import TIMEOUT


class Setup(NamedTuple):
    # A spec and not a Toolchain, so that a worker on another machine finds its own.
    llvm: str
    # None leaves the choice to the flags, or else to the compiler.
    cpu: str | None = None
    fix: str = "none"
    # A fix that only the model applies.
    assume: str | None = None
    flags: tuple[str, ...] = ()
    stack_limit: int = STACK_LIMIT
    schedule: bool = False
    # Whether to read the isel log even where nothing disagrees.
    isel: bool = False
    kernel: bool = False
    timeout: float = TIMEOUT

    @property
    def clang_flags(self) -> tuple[str, ...]:
        return (*self.flags, f"-mcpu={self.cpu}") if self.cpu else self.flags

    def profile(self, toolchain: Toolchain) -> Profile:
        return Profile(
            toolchain.release,
            effective_cpu(toolchain, self.clang_flags),
            self.assume or self.fix,
            is_big_endian(self.flags),
            toolchain.abilities.assertions,
        )

    def impossible(self, toolchain: Toolchain) -> str | None:
        """Why the toolchain can't compile this way."""
        if self.cpu and self.cpu not in toolchain.abilities.cpus:
            return f"LLVM {toolchain.version} has no -mcpu={self.cpu}"
        return unavailable(toolchain, self.fix)

    def blank_result(self, toolchain: Toolchain, subject: Case | Path, function: str) -> Result:
        profile = self.profile(toolchain)
        return Result(
            str(subject),
            function,
            toolchain.version,
            profile.cpu,
            self.fix,
            case=subject if isinstance(subject, Case) else None,
            big_endian=profile.big_endian,
        )

    def skipped(self, toolchain: Toolchain, subject: Case | Path | None, reason: str) -> Skipped:
        name = None if subject is None else str(subject)
        return Skipped(name, toolchain.version, self.profile(toolchain).cpu, self.fix, reason)


class Job(NamedTuple):
    """A case, or a source file or saved isel log, and the way to judge it."""

    subject: Case | Path
    setup: Setup
