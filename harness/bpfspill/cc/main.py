"""Runs clang as asked, and cures the result only if it shows a sign of trouble."""

import os
import sys

from bpfspill.cc import child, choice
from bpfspill.cc.huge_alignment import may_ask_for_huge_alignment
from bpfspill.cc.job import Job
from bpfspill.cc.screen import LIBRARY, Signs, is_object
from bpfspill.llvm.arguments import Arguments
from bpfspill.system.errors import BpfspillError, InputError

# FOLDS_ANY_GLOBAL_LOAD and the half copy end here. The model takes too long to import.
LAST_TO_FOLD_LOADS = 10
LAST_TO_COPY_HALF = 22


def main(words: list[str] | None = None) -> int:
    try:
        return _stand_in(sys.argv[1:] if words is None else words)
    except child.Stopped as stopped:
        return 128 + int(stopped.args[0])
    except (BpfspillError, OSError) as error:
        print(f"bpfspill-cc: error: {error}", file=sys.stderr)
        return getattr(error, "exit_status", BpfspillError.exit_status)


def _stand_in(words: list[str]) -> int:
    child.stop_on_signals()
    is_nested = choice.is_nested()
    clang = choice.choose()
    command = Arguments(words)
    if command.makes_code and command.emits_llvm and not is_nested:
        _record(command, clang)
    if is_nested or not (_compiles(command) and _is_for_bpf(command, clang)):
        child.become([clang.path, *words])
    allowed = _allowed_calls()
    statuses = [_compile(Job(clang, each), allowed) for each in command.split()]
    return next(filter(None, statuses), 0)


def _record(command: Arguments, clang: choice.Clang) -> None:
    if database := os.environ.get("BPFSPILL_COMPILE_COMMANDS"):
        from bpfspill.cc.record import record

        for each in command.split():
            record(database, clang.path, each)


def _compiles(command: Arguments) -> bool:
    is_unoptimised = command.uses_lto or (command.writes_ir and not command.runs_the_optimiser)
    is_refused = len(command.inputs) > 1 and command.has("-o")
    return command.makes_code and not (command.links or is_unoptimised or is_refused)


def _is_for_bpf(command: Arguments, clang: choice.Clang) -> bool:
    target = command.target or clang.default_target
    if not command.target and command.values("--config"):
        target = child.run([clang.path, *command.words, "-dumpmachine"]).output.decode()
    if command.writes_ir and not command.target and os.environ.get("BPFSPILL_HOST_IR") == "1":
        return True
    return target.startswith("bpf")


def _allowed_calls() -> set[str]:
    names = set(os.environ.get("BPFSPILL_ALLOW_CALLS", "").replace(",", " ").split())
    if unknown := sorted(names - {"all", *LIBRARY}):
        known = ", ".join(LIBRARY)
        raise InputError(f"BPFSPILL_ALLOW_CALLS has {unknown[0]!r}; it takes all, or {known}")
    return set(LIBRARY) if "all" in names else names


def _compile(job: Job, allowed: set[str]) -> int:
    is_source = job.command.input_kinds[0] in ("source", "ir")
    if is_source and job.given is None:
        _record(job.command, job.clang)
    try:
        result = own = job.own()
        if is_source and not _is_clearly_sound(job, own):
            from bpfspill.cc.cure import cure

            result = cure(job, own, allowed)
        return job.deliver(result, is_in_place=result is own)
    except BaseException:
        job.discard()  # Or the build would take clang's unchecked object for done.
        raise


def _is_clearly_sound(job: Job, own: child.Ran) -> bool:
    if own.status:
        return False
    if job.command.writes_ir:  # Bitcode too has the names of what it calls as plain text.
        return not any(name.encode() in own.output for name in LIBRARY)
    if not is_object(own.output):
        return not job.command.writes_text
    signs = Signs(own.output)
    return not (signs.undefined or signs.suspects or _may_hide_a_fault(job))


def _may_hide_a_fault(job: Job) -> bool:
    """Whether this compile can go wrong in a way that its object doesn't show."""
    if job.clang.release > LAST_TO_COPY_HALF:
        return False
    return (
        job.clang.release <= LAST_TO_FOLD_LOADS
        or job.expands_in_order
        or job.command.inputs[0].endswith((".ll", ".bc"))
        or job.command.last("-x") == "ir"
        or may_ask_for_huge_alignment(job.command, job.given)
    )
