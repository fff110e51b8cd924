"""Runs instruction selection in llvmlite's LLVM, as a program of its own.

That LLVM is slow to load, logs to file descriptor 2, keeps its options for good and exits on any
error. So this loads it once and forks for each request, a line of JSON on standard input. It
prints LLVM's version, then each fork's exit status, and ends when its input does.
"""

import json
import os
import resource
import select
import signal
import sys
from typing import Any

import llvmlite.binding as llvm


def serve() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    print(".".join(map(str, llvm.llvm_version_info)), flush=True)
    for line in sys.stdin:
        ended, running = os.pipe()
        fork = os.fork()
        if not fork:
            os._exit(_attempt(json.loads(line)))
        os.close(running)
        # No request comes before the answer, so readable input means that the parent is gone.
        if ended not in select.select([ended, sys.stdin.fileno()], [], [])[0]:
            os.kill(fork, signal.SIGKILL)
        os.close(ended)
        print(os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]), flush=True)


def _attempt(request: dict[str, Any]) -> int:
    try:
        _confine(request)
        _select(request)
    except Exception as error:  # The fork must never go back to serving.
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


def _confine(request: dict[str, Any]) -> None:
    for descriptor, path in enumerate(request["outputs"], start=1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    for kind, limit in (
        (resource.RLIMIT_FSIZE, request["max_output"]),
        (resource.RLIMIT_DATA, request["max_memory"]),
        (resource.RLIMIT_CORE, 0),
    ):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if hard < 0 else min(limit, hard), hard))
    signal.setitimer(signal.ITIMER_REAL, request["timeout"])


def _select(request: dict[str, Any]) -> None:
    """Prints the functions that it is about to select, as JSON."""
    for option in request["options"]:
        llvm.set_option("llvmlite", option)
    module = llvm.parse_assembly(request["ir"])
    target = llvm.Target.from_triple(request["triple"])
    machine = target.create_target_machine(request["cpu"], request["features"], opt=2)
    module.data_layout = str(machine.target_data)  # Older releases spell it differently.
    defined = [
        function
        for function in module.functions
        if not function.is_declaration and function.linkage != llvm.Linkage.available_externally
    ]
    names = [function.name for function in defined]
    wanted = [name for name in names if name in (request["functions"] or [name])][request["skip"] :]
    left_out = set(names).difference(wanted)
    for function in (each for each in defined if each.name in left_out):
        function.linkage = llvm.Linkage.available_externally  # No code is generated for these.
    for function in (each for each in defined if each.name not in left_out):
        _name_pointers(function)
    print(json.dumps(wanted), flush=True)
    machine.emit_assembly(module)


def _name_pointers(function: llvm.ValueRef) -> None:
    """To print a memory operand with no name, LLVM numbers all of the function's values anew."""
    instructions = (each for block in function.blocks for each in block.instructions)
    for number, value in enumerate([*function.arguments, *instructions]):
        if not value.name and value.type.is_pointer:
            value.name = f"p{number}"


if __name__ == "__main__":
    serve()
