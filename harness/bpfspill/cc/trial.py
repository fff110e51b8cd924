"""What the backend makes of a file, function by function."""

from typing import NamedTuple

from bpfspill.cc.child import Ran
from bpfspill.cc.job import Job
from bpfspill.cc.screen import LIBRARY, is_object
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.formats.elf import ObjectFunction, read_object
from bpfspill.llvm.formats.instructions import CALL, EXIT, JMP, JMP32

# IR goes on to an llc whose CPU isn't known here. v2 spills like v1, and v4 like v3.
_LIKELY_CPUS = ("v1", "v3")
_JUMP_REACH = 1 << 15


class Use(NamedTuple):
    # For each CPU that is tried.
    stacks: tuple[int, ...]
    # The functions of LIBRARY that it calls and nothing defines.
    calls: frozenset[str]
    # Whether a jump in it may be too long for its 16 bits.
    is_too_long: bool

    def is_deeper_than(self, other: "Use") -> bool:
        return any(mine > theirs for mine, theirs in zip(self.stacks, other.stacks, strict=True))


class Trial:
    def __init__(self, runs: list[Ran]) -> None:
        self.runs = runs
        self.failed = any(run.status for run in runs)
        # Written to standard output, an object survives the backend's errors, but not a crash.
        whole = all(is_object(run.output) and run.status in (0, 1) for run in runs)
        objects = [read_object(run.output).functions for run in runs] if whole else [{}]
        self.uses = {name: _use([each[name] for each in objects]) for name in objects[0]}


def baseline(job: Job, own: Ran) -> Trial:
    """Clang alone."""
    if job.command.writes_ir:
        return try_ir(job, own.output)
    if job.command.writes_text or (own.status and not job.is_held_back):
        return Trial([job.again("-c", "-fno-crash-diagnostics", "-ferror-limit=0")])
    return Trial([own])


def try_ir(job: Job, ir: bytes) -> Trial:
    flags = ["-c", "-fno-crash-diagnostics"]
    if not job.command.writes_ir:
        return Trial([job.backend(ir, *flags)])
    is_bpf = (job.command.target or job.clang.default_target).startswith("bpf")
    flags += ["-O2"] if is_bpf else ["-O2", "--target=bpf", "-fno-stack-protector"]
    named = job.command.cpu
    cpus = [named] if named else _LIKELY_CPUS
    return Trial([job.backend(ir, *flags, f"-mcpu={cpu}") for cpu in cpus])


def _use(versions: list[ObjectFunction]) -> Use:
    return Use(
        tuple(stack_depth(version.instructions) for version in versions),
        frozenset(name for each in versions for name in each.undefined_calls if name in LIBRARY),
        any(_is_too_long(version) for version in versions),
    )


def _is_too_long(function: ObjectFunction) -> bool:
    return len(function.instructions) > _JUMP_REACH and any(
        each.opcode & 7 in (JMP, JMP32) and each.opcode not in (CALL, EXIT)
        for each in function.instructions
    )
