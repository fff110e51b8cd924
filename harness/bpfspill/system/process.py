"""Runs a tool within limits, so that one bad compile costs nothing but itself."""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from bpfspill.system.errors import ToolchainError

TIMEOUT = 120.0
MAX_OUTPUT = 1 << 30
MAX_MEMORY = 8 << 30
_WATCH_INTERVAL = 1.0
# From the dynamic loader, or from a wrapper script.
_COULD_NOT_START = (126, 127)

_running: set[int] = set()


class Finished(NamedTuple):
    # Negative for a signal.
    status: int
    stdout: bytes
    stderr: str
    # The limit that it was stopped for: "time", "memory", "output", or "" for none.
    exceeded: str = ""

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


def run(
    argv: Sequence[str | Path],
    *,
    stdin: bytes = b"",
    folder: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT,
    max_output: int = MAX_OUTPUT,
    max_memory: int = MAX_MEMORY,
) -> Finished:
    """Runs `argv` with no shell. `env` adds to the environment."""
    # Files, not pipes: LLVM writes to standard error a word at a time.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        given.write(stdin)
        given.seek(0)
        try:
            child = subprocess.Popen(
                argv,
                stdin=given,
                stdout=out,
                stderr=err,
                cwd=folder,
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1", **(env or {})},
                start_new_session=True,
            )
        except OSError as error:
            raise ToolchainError(f"can't run {argv[0]}: {error}") from None
        watchdog = _Watchdog(child.pid, (out, err), timeout, max_output, max_memory)
        try:
            _running.add(child.pid)
            watchdog.start()
            child.wait()
        finally:
            watchdog.done.set()
            _kill_group(child.pid)
            child.wait()
        if child.returncode and not watchdog.exceeded:
            _require_disk_space()
        if child.returncode in _COULD_NOT_START:
            err.seek(0)
            said = err.readline(500).decode(errors="replace").strip()
            raise ToolchainError(f"can't run {argv[0]}: {said or 'it failed to start'}")
        out.seek(0)
        err.seek(0)
        kept = 1 << 16 if watchdog.exceeded else -1
        stderr = err.read(kept).decode(errors="replace")
        return Finished(child.returncode, out.read(kept), stderr, watchdog.exceeded)


@atexit.register
def kill_children() -> None:
    """Ends the tools that any thread is waiting for."""
    for pid in list(_running):
        _kill_group(pid)


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    _running.discard(pid)


def _require_disk_space() -> None:
    """A tool that fails for want of space must not pass for one that crashed."""
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < 1 << 16:
        raise ToolchainError(f"the disk that holds {folder} is full")


class _Watchdog(threading.Thread):
    def __init__(
        self,
        pid: int,
        outputs: Sequence[IO[bytes]],
        timeout: float,
        max_output: int,
        max_memory: int,
    ) -> None:
        super().__init__(daemon=True)
        self.pid, self.outputs = pid, outputs
        self.deadline = time.monotonic() + timeout
        self.max_output, self.max_memory = max_output, max_memory
        self.done = threading.Event()
        self.exceeded = ""

    def run(self) -> None:
        while not self.done.wait(_WATCH_INTERVAL):
            import psutil  # Most runs end before they need it.

            # The tool may end, and its files close, at any point in here.
            with suppress(psutil.Error, OSError, ValueError):
                tool = psutil.Process(self.pid)
                family = [tool, *tool.children(recursive=True)]
                if time.monotonic() > self.deadline:
                    self.exceeded = "time"
                elif sum(os.fstat(f.fileno()).st_size for f in self.outputs) > self.max_output:
                    self.exceeded = "output"
                elif sum(member.memory_info().rss for member in family) > self.max_memory:
                    self.exceeded = "memory"
            if self.exceeded:
                return _kill_group(self.pid)
        return None
