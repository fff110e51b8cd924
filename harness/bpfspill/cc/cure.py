"""Decides what to hand over for a file that shows a sign of trouble."""

import os
import re
from pathlib import Path

from bpfspill.cc.child import Ran
from bpfspill.cc.complaints import complaints
from bpfspill.cc.job import Job
from bpfspill.cc.patient import Choices, Patient
from bpfspill.cc.trial import Trial, baseline
from bpfspill.llvm.formats.diagnostics import cause_of_death
from bpfspill.llvm.formats.ir import Module, find_operations
from bpfspill.system.errors import InputError, ToolchainError
from bpfspill.system.process import Finished

# No cure helps with these, and the further runs, which write no files, wouldn't meet them.
_FILE_ERRORS = (b"unable to open output file", b"error opening '")
_REPRODUCER = re.compile(rb"diagnostic msg: (.*-[0-9a-f]{6}\.\w+)(?:\x1b\[0m)?$", re.MULTILINE)


def cure(job: Job, own: Ran, allowed: set[str]) -> Ran:
    """What to hand over instead of clang's own result, or `own` itself."""
    result = _treated(job, own, allowed)
    if result is not own and _died(own):
        _remove_reproducer(own)
    return result


def _remove_reproducer(crashed: Ran) -> None:
    """The crash's messages are dropped, so nobody would learn of these files."""
    _, announced, notes = crashed.messages.rpartition(b"PLEASE ATTACH THE FOLLOWING FILES")
    for path in _REPRODUCER.findall(notes) if announced else ():
        Path(os.fsdecode(path)).unlink(missing_ok=True)


def _treated(job: Job, own: Ran, allowed: set[str]) -> Ran:
    if own.status and (job.command.writes_ir or any(e in own.messages for e in _FILE_ERRORS)):
        return own
    front = job.reprint(own.output) if job.command.writes_ir else job.front_end()
    module = _module(front)
    if own.status and (front.status or not find_operations(module)):
        return own
    _require_second_reading(job, front)
    patient = Patient(job, module, baseline(job, own), allowed)
    choices = patient.choose()
    after = patient.tried(choices)
    # Those of a run that failed have the backend's errors among them.
    messages = front.messages if own.status else own.messages
    if left := patient.left(after):
        return Ran(1, b"", messages + complaints(job, _with_lines(job, module), left))
    deeper = patient.deeper(after)
    too_long = patient.too_long(choices, after)
    if not choices or (patient.builds_right and (deeper or too_long or after.failed)):
        return own
    if too_long:
        error = _line(job, "error", f"'{too_long}' grows too long for its jumps")
        return Ran(1, b"", messages + error)
    if after.failed and not job.command.writes_ir:
        return _failure(patient, choices, after, messages)
    for name in deeper:
        messages += _line(job, "warning", f"'{name}' takes more stack than before the cure")
    if job.command.writes_dependencies and _died(own):
        job.write_dependencies()
    result = _finish(job, patient.ir(choices), after)
    is_news = own.status or result.status
    return Ran(result.status, result.output, messages + (result.messages if is_news else b""))


def _module(ran: Ran) -> Module:
    return Module(ran.output.decode(errors="surrogateescape"))


def _require_second_reading(job: Job, front: Ran) -> None:
    source = job.command.inputs[0]
    if not (
        job.given is not None or job.command.writes_ir or Path(job.command.path(source)).is_file()
    ):
        raise InputError(f"{source} can't be read again for a cure; give it as standard input")
    if front.status:
        reason = front.messages.decode(errors="replace").strip().partition("\n")[0]
        raise ToolchainError(f"clang compiles {source} but gives no IR for it: {reason}")


def _with_lines(job: Job, module: Module) -> Module:
    """The same module with source lines, which an error needs even without -g."""
    if "\n!llvm.dbg.cu = " in module.text:
        return module
    again = job.front_end("-gline-tables-only")
    return module if again.status else _module(again)


def _failure(patient: Patient, choices: Choices, after: Trial, messages: bytes) -> Ran:
    """What the backend still refuses after the cure."""
    job = patient.job
    located = Patient(job, _with_lines(job, patient.module), patient.before, patient.allowed)
    again = located.tried(choices)
    failed = (again if again.failed else after).runs[0]
    # The stack error comes once for each access.
    distinct = dict.fromkeys(failed.messages.splitlines(keepends=True))
    return Ran(failed.status, b"", messages + b"".join(distinct))


def _finish(job: Job, ir: bytes, trial: Trial) -> Ran:
    command = job.command
    action = ["-S" if command.writes_text else "-c", *["-emit-llvm"] * command.writes_ir]
    if command.has("-fstack-usage") and not job.is_held_back:  # Its file is named after the output.
        job.backend(ir, *action, "-fstack-usage", output=job.output)
        usage = Path(job.output).with_suffix(".su")
        if usage.is_file():
            source = os.fsencode(command.inputs[0])
            usage.write_bytes(usage.read_bytes().replace(b"<stdin>:", source + b":"))
    return job.backend(ir, *action) if command.writes_text or command.writes_ir else trial.runs[0]


def _died(ran: Ran) -> bool:
    return bool(cause_of_death(Finished(ran.status, b"", ran.messages.decode(errors="replace"))))


def _line(job: Job, severity: str, text: str) -> bytes:
    return f"{job.command.inputs[0]}: {severity}: {text}\n".encode(errors="surrogateescape")
