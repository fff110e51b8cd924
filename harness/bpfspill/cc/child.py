"""Runs clang as the build would have: with its descriptors, its process group and no time limit."""

# pathlib is slow to import.
# ruff: noqa: PTH123
import os
import sys

from bpfspill.system.errors import ToolchainError

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import BinaryIO, NoReturn
else:
    import _signal as signal  # `signal` adds only enums, and takes longer than all of this.

# Python ignores these, and a child would inherit that.
_IGNORED = (signal.SIGPIPE, signal.SIGXFSZ)


class Ran:
    def __init__(self, status: int, output: bytes, messages: bytes) -> None:
        # Negative for a signal.
        self.status = status
        self.output = output
        self.messages = messages


class Stopped(BaseException):
    """A signal asked this process to end. Its number is the argument."""


def stop_on_signals() -> None:
    """Makes the usual signals unwind, so that an unchecked object isn't left behind."""

    def unwind(number: int, _frame: object) -> None:
        raise Stopped(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)


def become(argv: list[str]) -> "NoReturn":
    for number in _IGNORED:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        raise ToolchainError(f"can't run {argv[0]}: {error.strerror}") from None


def run(argv: list[str], given: bytes | None = None, keep_output: bool = True) -> Ran:
    """Standard input, unless `given`, and standard output, unless kept, are this process's."""
    with _scratch() as source, _scratch() as output, _scratch() as messages:
        source.write(given or b"")
        source.seek(0)
        streams = ((source, 0, given is not None), (output, 1, keep_output), (messages, 2, True))
        actions = [(os.POSIX_SPAWN_DUP2, file.fileno(), to) for file, to, used in streams if used]
        try:
            pid = os.posix_spawn(
                argv[0], argv, os.environ, file_actions=actions, setsigdef=_IGNORED
            )
        except OSError as error:
            raise ToolchainError(f"can't run {argv[0]}: {error.strerror}") from None
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        except Stopped:
            os.kill(pid, signal.SIGTERM)
            os.waitpid(pid, 0)
            raise
        output.seek(0)
        messages.seek(0)
        return Ran(status, output.read(), messages.read())


def colour_flags() -> list[str]:
    """Clang can't see the terminal while its messages are held back."""
    is_plain = os.environ.get("TERM", "dumb") == "dumb" or os.environ.get("NO_COLOR")
    return ["-fcolor-diagnostics"] if os.isatty(2) and not is_plain else []


def _scratch() -> "BinaryIO":
    if sys.platform == "linux":
        return open(os.memfd_create("bpfspill-cc"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()
