"""Keeps one llvmlite child for each thread that needs it, and hands it requests."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bpfspill.system.errors import ToolchainError
from bpfspill.system.process import MAX_MEMORY, MAX_OUTPUT, Finished

_PROGRAM = Path(__file__).with_name("assertion_build_child.py")
_LIMIT_BY_STATUS = {-signal.SIGALRM: "time", -signal.SIGXFSZ: "output"}
_kept = threading.local()


def run_in_llvmlite(request: Mapping[str, object], timeout: float) -> tuple[Finished, str]:
    """How the request ended, and the version of llvmlite's LLVM."""
    child: _Child | None = getattr(_kept, "child", None)
    if child is None or child.owner != os.getpid() or child.process.poll() is not None:
        child = _kept.child = _Child()
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        limits = {"timeout": timeout, "max_output": MAX_OUTPUT, "max_memory": MAX_MEMORY}
        try:
            status = child.ask({**request, **limits, "outputs": [out.name, err.name]})
        except BaseException:  # Its answer would otherwise go to the next request.
            child.close()
            _kept.child = None
            raise
        exceeded = _LIMIT_BY_STATUS.get(status, "")
        log = "" if exceeded else err.read().decode(errors="replace")
        return Finished(status, out.read(), log, exceeded), child.version


class _Child:
    """It ends when its input is closed, so also when this process dies."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        with tempfile.TemporaryFile() as diagnostics:
            self.process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=diagnostics,
                start_new_session=True,
            )
            self.close = weakref.finalize(self, _end, self.process, self.owner)
            self.version = self._answer()
            if not self.version:
                diagnostics.seek(0)
                reason = diagnostics.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise ToolchainError(f"can't start llvmlite, which provides isel logs: {reason}")

    def ask(self, request: Mapping[str, object]) -> int:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
        if not (status := self._answer()):
            raise ToolchainError("the llvmlite process was killed; is memory short?")
        return int(status)

    def _answer(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().decode().strip()


def _end(process: "subprocess.Popen[bytes]", owner: int) -> None:
    """Forked workers hold copies of the child's input, so closing ours may not be enough."""
    if owner == os.getpid() and process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(BrokenPipeError), process:
        pass
