"""Sorts each command: one to hand on to clang, or a compile for BPF to examine."""

import gc
import os
import sys

from bpfspill.cc import child, choice
from bpfspill.cc.job import Job
from bpfspill.cc.settings import Settings
from bpfspill.llvm.arguments import INPUT, Arguments, is_bpf
from bpfspill.llvm.arguments.makefile import LIKELY_CPUS, later_llcs, llc_runs_in_makefile
from bpfspill.system.errors import BpfspillError


def run() -> None:
    """The executable. Taking the interpreter apart would add a tenth to a small compile."""
    status = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main(words: list[str] | None = None) -> int:
    gc.disable()  # The process is short, and makes next to no cycles.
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
    clang, settings = choice.choose(), Settings()
    child.keep_pipes(words)
    if edits := os.environ.pop("CCC_OVERRIDE_OPTIONS", ""):
        from bpfspill.cc.overrides import overridden

        words = overridden(words, edits)
    command = Arguments(words)
    backends = [] if is_nested else _backends_to_examine(command, clang, settings)
    if not backends:
        child.become([clang.path, *words])
    statuses = [_compile(Job(clang, each, backends, settings)) for each in command.split()]
    return next(filter(None, statuses), 0)


def _backends_to_examine(
    command: Arguments, clang: choice.Clang, settings: Settings
) -> list[list[str]]:
    """The flags of each backend run that the code may get. Records the compile on the way."""
    if not (command.makes_code and command.sources):
        return []
    target = command.target or clang.default_target
    if not command.target and command.has("--config"):
        target = child.run([clang.path, *command.words, "-dumpmachine"]).output.decode().strip()
    if not (is_bpf(target) or command.emits_llvm):
        return []
    if settings.database:
        from bpfspill.cc.record import record

        record(settings.database, clang.path, command)
    is_refused = len(command.sources) > 1 and command.has("-o") and not command.links
    if settings.record_only or is_refused or (settings.host_ir is False and not is_bpf(target)):
        return []
    llc_runs = llc_runs_in_makefile(".", target) if command.writes_ir else []
    if reason := _why_out_of_reach(command, is_bpf(target) or bool(llc_runs or settings.host_ir)):
        source = next(iter(command.sources))
        print(f"{source}: warning: not examined: {reason}", file=sys.stderr, flush=True)
        return []
    if not command.writes_ir:
        return [["-O0", f"--target={target}", *command.without(INPUT)]]
    llcs = [["-O2", *llc] for llc in later_llcs(command, target, llc_runs)]
    is_known = llc_runs or Arguments(llcs[0]).cpu
    return llcs if is_known else [[*llcs[0], f"-mcpu={cpu}"] for cpu in LIKELY_CPUS]


def _why_out_of_reach(command: Arguments, is_for_bpf: bool) -> str:
    if not is_for_bpf:
        return "its IR is not for BPF; set BPFSPILL_HOST_IR to 1 if llc makes BPF of it, else to 0"
    if command.has("-cc1"):
        return "it runs clang -cc1; give the driver's flags instead"
    if command.links:
        return "it is compiled and linked in one step; compile it with -c first"
    if command.writes_ir and not command.runs_the_optimiser:
        return "its IR is still to be optimised; give `bpfspill stack` the whole pipeline"
    return ""


def _compile(job: Job) -> int:
    try:
        job.start()
        # These imports take a while, in which clang is at work.
        from bpfspill.cc import first_look

        own, is_settled = first_look.take(job)
        result = own
        if not is_settled:
            from bpfspill.cc.verdict import best_result

            result = best_result(job, own)
        return job.deliver(result, is_in_place=result.output is own.output)
    except BaseException:
        job.discard()  # Or the build would take clang's unchecked object for done.
        raise
    finally:
        job.close()
