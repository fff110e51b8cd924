"""Runs the user's build commands, with their output on standard error and in a log."""

import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import psutil
import subprocess_tee

from bpfspill.bisecting import relay
from bpfspill.system.errors import InputError

_SHELL_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}


def split_command(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"can't read the build command {command!r}: {error}") from None
    if not words:
        raise InputError("the build command is empty")
    if operator := next((word for word in words if word in _SHELL_OPERATORS), None):
        raise InputError(
            f"no shell runs the build, so {operator} means nothing; repeat --build or use a script"
        )
    # A path may lead to a script that only some commits have.
    if "/" not in words[0] and not shutil.which(words[0]):
        raise InputError(f"the build command {words[0]!r} is not on PATH")
    return words


def run_builds(commands: Sequence[Sequence[str]], log: Path) -> str | None:
    """Runs the commands in turn, and says how the first one that fails did."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", encoding="utf-8", errors="replace") as file, _no_strays():
        output = _Both(sys.stderr, file)
        for command in commands:
            output.write(f"[{time.strftime('%F %T')} in {Path.cwd()}] {shlex.join(command)}\n")
            status = subprocess_tee.run(
                [sys.executable, "-I", relay.__file__, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ).returncode
            output.write(f"[exit status {status}]\n")
            if status:
                return f"`{shlex.join(command)}` ended with status {status}; its log is {log}"
    return None


class _Both:
    def __init__(self, *streams: TextIO) -> None:
        self.streams = streams

    def write(self, text: str) -> None:
        for stream in self.streams:
            # An error raised in here would stop the reading, and the build with it.
            with suppress(OSError):
                stream.write(text)
                stream.flush()


@contextmanager
def _no_strays() -> Iterator[None]:
    """A step that is told to end takes its build with it."""
    others = set(psutil.Process().children(recursive=True))
    try:
        yield
    finally:
        for process in set(psutil.Process().children(recursive=True)) - others:
            with suppress(psutil.Error):
                process.terminate()
