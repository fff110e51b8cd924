"""Drives llvm-reduce, C-Vise and shrinkray. They propose; this process judges."""

import select
import shlex
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bpfspill.llvm.toolchains import DEFAULT_RELEASE, Toolchain, resolve
from bpfspill.reducing import ask
from bpfspill.reducing.candidate import OutOfTime, Smallest
from bpfspill.system.errors import ToolchainError
from bpfspill.system.process import kill_children, run

# One test at a time is judged, so more at once would only be thrown away.
C_REDUCERS = {
    "cvise": ("--n=1", "--tidy", "--no-timing", "--timeout=3600", "{test}", "{file}"),
    "shrinkray": ("--parallelism=1", "--ui=basic", "--timeout=3600", "{test}", "{file}"),
}
_POLL_INTERVAL = 0.02


class Reducer(NamedTuple):
    name: str
    program: Path
    arguments: tuple[str, ...]
    suffix: str


def c_reducer(name: str) -> Reducer:
    if not (program := shutil.which(name)):
        raise ToolchainError(f"{name} is not on PATH; install it, or leave out --reducer")
    return Reducer(name, Path(program).absolute(), C_REDUCERS[name], ".c")


def llvm_reduce(toolchain: Toolchain) -> Reducer:
    """The toolchain's own, which writes the IR that it reads, or else that of a nearby release."""
    if not toolchain.tool("llvm-reduce"):
        nearby = min(toolchain.release + 1, int(DEFAULT_RELEASE.partition(".")[0]))
        toolchain = resolve(nearby)
    if not (program := toolchain.tool("llvm-reduce")):
        raise ToolchainError(f"LLVM {toolchain.version} came without llvm-reduce")
    return Reducer(f"llvm-reduce {toolchain.version}", program, ("--test={test}", "{file}"), ".ll")


def run_reducer(reducer: Reducer, smallest: Smallest) -> str | None:
    """Lets it work on `smallest`, and says why it gave up if it did."""
    with (
        TemporaryDirectory(prefix="bpfspill-", ignore_cleanup_errors=True) as name,
        socket.socket(socket.AF_UNIX) as server,
        ThreadPoolExecutor(1) as waiter,
    ):
        folder, file = Path(name), f"candidate{reducer.suffix}"
        (folder / file).write_text(smallest.text, "utf-8", "surrogateescape")
        test = folder / "test.sh"
        asking = shlex.join([sys.executable, "-I", "-S", ask.__file__, name, file])
        test.write_text(f'#!/bin/sh\nexec {asking} "$@"\n', "utf-8")
        test.chmod(0o700)
        with chdir(folder):  # A socket's path must be short.
            server.bind(ask.SOCKET)
        server.listen()
        argv = [
            str(reducer.program),
            *(word.format(test=test, file=file) for word in reducer.arguments),
        ]
        timeout = smallest.deadline - time.monotonic()
        working = waiter.submit(run, argv, folder=folder, env={"TMPDIR": name}, timeout=timeout)
        try:
            while not working.done():
                if select.select([server], [], [], _POLL_INTERVAL)[0]:
                    _answer(server.accept()[0], smallest)
        finally:
            while not working.done():
                kill_children()
                time.sleep(_POLL_INTERVAL)
    finished = working.result()
    if finished.exceeded == "time":
        raise OutOfTime
    if finished.status:
        lines = (finished.stderr.strip() or finished.text.strip()).splitlines()
        errors = [line for line in lines if "error" in line.lower()]
        return (errors or lines or [f"status {finished.status}"])[0 if errors else -1].strip()
    return None


def _answer(connection: socket.socket, smallest: Smallest) -> None:
    # A reducer may withdraw a test at any point.
    with connection, suppress(ConnectionError), connection.makefile("rb") as received:
        text = received.read().decode(errors="surrogateescape")
        connection.sendall(b"y" if smallest.offer(text) else b"n")
