"""Judges clang's own result from what is at hand, which settles nearly every compile."""

import re

from bpfmodel.behaviours import JUMPS_WRAP
from bpfmodel.outcome import Outcome, is_more_severe
from bpfspill.cc.child import Ran
from bpfspill.cc.job import Job
from bpfspill.cc.settings import Settings
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles import suspects
from bpfspill.core.measure.examining import Limits, examine
from bpfspill.core.measure.libcalls import is_library_function
from bpfspill.core.uses import FunctionUse
from bpfspill.core.verifier.kernels import DEFAULT_LINUX
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import read_object
from bpfspill.system.errors import InputError

# So little code is measured in any case.
_SMALL_IR_BYTES = 8_000
# Types and operations that the backend may turn into a libcall.
_LIBCALL_SIGNS = ("i128", "i96", "i65", "half", "float", "double", "fp128", "mul.with.overflow")
# The fewest accesses with which an operation spills much, or becomes a call.
_MANY_ACCESSES = {"memmove": 8, "memcpy": 64, "memset": 128, "memcmp": 128, "bcmp": 128}
# Its name, the arguments before its length, and the start of that.
_OPERATION = rf"@(?:llvm\.)?({'|'.join(_MANY_ACCESSES)})[.(](.*), i\d\d (?:noundef )?(\d+|%|\w+ \()"


def is_settled(job: Job, own: Ran) -> bool:
    """Whether clang's result stands as it is, with nothing to fix and nothing to add."""
    if own.status:  # With no IR, it was the front end that refused.
        return job.ir is None or job.command.writes_ir
    if not job.is_compiled and job.command.writes_text:
        return True
    if job.is_compiled and not is_clear_of_wrong_code(job):
        return False
    try:
        if job.is_compiled and job.command.writes_ir:
            return not (job.command.uses_lto or _needs_the_backend(job, job.ir or ""))
        uses = examine_own(job, own)
    except InputError:
        return False
    return not any(failures(use) or is_over_budget(use, job.settings) for use in uses)


def is_clear_of_wrong_code(job: Job) -> bool:
    return job.ir is not None and not any(suspects(each, job.ir) for each in job.backends())


def examine_own(job: Job, own: Ran) -> list[FunctionUse]:
    """Raises InputError if there is no object to go by."""
    if job.command.writes_text and job.can_run_again:
        own = job.again("-c", "-w")
    return examine_object(own.output, job.settings)


def examine_object(data: bytes, settings: Settings) -> list[FunctionUse]:
    elf = read_object(data, "the output")
    limits = Limits(linux=settings.linux or DEFAULT_LINUX)
    uses = examine(elf, Btf(elf, "the output"), {}, limits, named=False)
    return [without_allowed_calls(use, settings) for use in uses]


def without_allowed_calls(use: FunctionUse, settings: Settings) -> FunctionUse:
    calls = [fault for fault in use.findings if fault.kind == Kind.SILENT_CALL]
    allowed = [fault for fault in calls if fault.callee in settings.allowed_calls]
    return use.with_faults(*(f for f in use.findings if f not in allowed)) if allowed else use


def failures(use: FunctionUse) -> list[Fault]:
    return [fault for fault in use.findings if is_more_severe(fault.outcome, Outcome.SPILLS)]


def is_over_budget(use: FunctionUse, settings: Settings) -> bool:
    needed = max(use.used or 0, use.chain_depth or 0)
    return settings.budget is not None and needed > settings.budget


def _needs_the_backend(job: Job, ir: str) -> bool:
    """Whether IR that goes on to llc is worth a backend run here, which doubles llc's time.

    It is if the backend may fail without a word, or in a way that a strategy can fix.
    """
    if job.settings.budget is not None or len(ir) < _SMALL_IR_BYTES:
        return True
    if job.backends()[0].has(JUMPS_WRAP):
        return True
    declared = {*re.findall(r"\ndeclare [^@\n]*@(\w+)\(", ir)} - {"memcmp", "bcmp"}
    code = ir[ir.find("\ndefine ") :]
    if any(map(is_library_function, declared)) or any(sign in code for sign in _LIBCALL_SIGNS):
        return True
    for op, pointers, length in re.findall(_OPERATION, code):
        aligns = [int(align) for align in re.findall(r" align (\d+)", pointers)]
        width = min(8, *aligns) if len(aligns) == (1 if op == "memset" else 2) else 1
        if not length.isdigit() or int(length) >= _MANY_ACCESSES[op] * width:
            return True
    return False
