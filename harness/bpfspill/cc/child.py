"""Runs clang as the build would have: with its descriptors, its process group and no time limit."""

# pathlib is slow to import.
# ruff: noqa: PTH110, PTH113, PTH123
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


class Child:
    """A run that has begun. Standard input, unless `given`, is this process's.

    Standard output goes to the descriptor `output`, or else is kept. Messages are always held back.
    """

    def __init__(self, argv: list[str], given: bytes | None, output: int | None = None) -> None:
        self._output, self._terminal = _scratch(), None
        if output == 1 and os.isatty(2):  # On a terminal, clang gives itself other flags.
            self._terminal, messages = os.openpty()
            self._messages: BinaryIO = open(messages, "wb")  # noqa: SIM115
        else:
            self._messages = _scratch()
        with _scratch() as source:
            source.write(given or b"")
            source.seek(0)
            streams = {1: output or self._output.fileno(), 2: self._messages.fileno()}
            streams |= {} if given is None else {0: source.fileno()}
            actions = [(os.POSIX_SPAWN_DUP2, held, to) for to, held in streams.items()]
            try:
                self._pid = os.posix_spawn(
                    argv[0], argv, os.environ, file_actions=actions, setsigdef=_IGNORED
                )
            except OSError as error:
                raise ToolchainError(f"can't run {argv[0]}: {error.strerror}") from None

    def wait(self) -> Ran:
        try:
            shown = None if self._terminal is None else self._read_terminal(self._terminal)
            status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
            self._pid = 0
            return Ran(
                status, _whole(self._output), _whole(self._messages) if shown is None else shown
            )
        finally:
            self.stop()

    def stop(self, number: int = signal.SIGTERM) -> None:
        if self._pid:
            os.kill(self._pid, number)
            os.waitpid(self._pid, 0)
            self._pid = 0
        self._output.close()
        self._messages.close()

    def _read_terminal(self, terminal: int) -> bytes:
        self._messages.close()
        shown = bytearray()
        try:
            while block := os.read(terminal, 1 << 16):
                shown += block
        except OSError:  # Linux's way to say that the other side has closed.
            pass
        os.close(terminal)
        return bytes(shown).replace(b"\r\n", b"\n")


def run(argv: list[str], given: bytes | None = None) -> Ran:
    return Child(argv, given).wait()


def keep_pipes(words: list[str]) -> None:
    """Lets what a shell gives as `<(...)` be read again, under the same name."""
    for word in words:
        _, named, number = word.replace("/proc/self/", "/dev/").rpartition("/dev/fd/")
        is_descriptor = named and number.isdigit() and os.path.exists(path := named + number)
        if is_descriptor and sys.platform == "linux" and not os.path.isfile(path):
            import fcntl

            if fcntl.fcntl(int(number), fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                with open(int(number), "rb", closefd=False) as pipe, _scratch() as copy:
                    copy.write(pipe.read())
                    os.dup2(copy.fileno(), int(number))


def _whole(file: "BinaryIO") -> bytes:
    file.seek(0)
    return file.read()


def _scratch() -> "BinaryIO":
    if sys.platform == "linux":
        return open(os.memfd_create("bpfspill-cc"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()
