"""Judges clang's own result from what is at hand, which settles nearly every compile."""

import re
from collections.abc import Callable

from bpfmodel.behaviours import JUMPS_WRAP
from bpfspill.cc.child import Child, Ran
from bpfspill.cc.job import Job
from bpfspill.core.fixes.miscompiles import suspects
from bpfspill.core.measure.libcalls import is_library_function
from bpfspill.llvm.arguments import is_bpf

# So little code is measured in any case.
_SMALL_IR_BYTES = 200_000
# A file of IR for a host is often one of many that are linked for a single run of llc. Starting the
# backend on each would cost several times that run.
_SMALL_HOST_IR_BYTES = 8_000
# Types and operations that the backend may turn into a libcall.
_LIBCALL_SIGNS = ("i128", "i96", "i65", "half", "float", "double", "fp128", "mul.with.overflow")
# With these attributes, the backend may leave even a short memcmp a call.
_KEEP_COMPARES = ("nobuiltin", "no-builtin", "optsize", "minsize", "optnone")
# The fewest accesses with which an operation spills much, or becomes a call.
_MANY_ACCESSES = {"memmove": 8, "memcpy": 64, "memset": 128, "memcmp": 128, "bcmp": 128}
# Its name, the arguments before its length, and the start of that.
_OPERATION = rf"@(?:llvm\.)?({'|'.join(_MANY_ACCESSES)})[.(](.*), i\d\d (?:noundef )?(\d+|%|\w+ \()"


def take(job: Job) -> tuple[Ran, bool]:
    """Waits for clang's result. Also whether it stands, with nothing to fix and nothing to add."""
    if job.is_compiled and job.command.writes_ir:
        own = job.wait()
        return own, bool(own.status) or _is_sound_ir(job, own.output)
    is_healthy = _judge_of_objects(job)
    job.wait_for_second_front_end()
    is_clear = is_clear_of_wrong_code(job) if job.ir is not None else None
    own = job.wait()
    if own.status:  # With no IR, it was the front end that refused.
        return own, job.ir is None or job.command.writes_ir
    if not job.is_compiled:
        return own, job.command.writes_text or is_healthy(job.object_of(own))
    is_clear = is_clear_of_wrong_code(job) if is_clear is None else is_clear
    return own, is_clear and is_healthy(job.object_of(own))


def _is_sound_ir(job: Job, output: bytes) -> bool:
    if job.command.uses_lto or not is_clear_of_wrong_code(job):
        return False
    if not _needs_the_backend(job, job.ir or ""):
        return True
    runs = job.start_backends(output)
    is_healthy = _judge_of_objects(job)
    return all(not built.status and is_healthy(built.output) for built in map(Child.wait, runs))


def _judge_of_objects(job: Job) -> Callable[[bytes], bool]:
    """Its import takes a while, so it is asked for when clang has begun to work."""
    from bpfspill.cc.objects import is_healthy

    return lambda data: is_healthy(data, job.settings)


def is_clear_of_wrong_code(job: Job) -> bool:
    if job.ir is None:
        return False
    # The early dumps are the optimiser's, and so the same for every backend.
    first, *others = job.backends
    is_suspect = suspects(first, job.ir, job.early_ir)
    return not (is_suspect or any(suspects(each, job.ir) for each in others))


def _needs_the_backend(job: Job, ir: str) -> bool:
    """Whether IR that goes on to llc is worth a backend run here, which doubles llc's time.

    It is if the backend may fail without a word, or in a way that a strategy can fix.
    """
    is_part = job.output != "-" and not is_bpf(job.command.target or job.clang.default_target)
    small = _SMALL_HOST_IR_BYTES if is_part else _SMALL_IR_BYTES
    if job.settings.budget is not None or len(ir) < small:
        return True
    # llc has no word for a wrapped jump, nor for saves that pass the limit.
    if job.backends[0].has(JUMPS_WRAP) or '"bpf_fastcall"' in ir:
        return True
    declared = {*re.findall(r"\ndeclare [^@\n]*@(\w+)\(", ir)}
    attributes = ir[ir.find("\nattributes #") :]
    if job.backends[0].optimises and not any(each in attributes for each in _KEEP_COMPARES):
        declared -= {"memcmp", "bcmp"}
    code = ir[ir.find("\ndefine ") :]
    if any(map(is_library_function, declared)) or any(sign in code for sign in _LIBCALL_SIGNS):
        return True
    for op, pointers, length in re.findall(_OPERATION, code):
        aligns = [int(align) for align in re.findall(r" align (\d+)", pointers)]
        width = min(8, *aligns) if len(aligns) == (1 if op == "memset" else 2) else 1
        if not length.isdigit() or int(length) >= _MANY_ACCESSES[op] * width:
            return True
    return False
