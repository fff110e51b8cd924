"""One source on its way through clang."""

# pathlib is slow to import.
# ruff: noqa: PTH108, PTH110, PTH113, PTH123
import os
import sys

from bpfspill.cc import child
from bpfspill.cc.child import Ran
from bpfspill.cc.choice import Clang
from bpfspill.llvm.arguments import INPUT, Arguments

# The optimiser is done. The flags that only a front end reads are still on the command line.
_BACKEND_ONLY = ["-Xclang", "-disable-llvm-passes", "-Qunused-arguments", "-Wno-override-module"]
# With the order of each value's uses, without which the backend makes other code of it.
_AS_TEXT = ["-S", "-emit-llvm", "-Xclang", "-emit-llvm-uselists"]
_FIRST_RUN = (
    *("-c", "-S", "-emit-llvm", "-o", "-MD", "-MMD", "-MF", "-MT", "-MQ", "-MJ", "-MP"),
    *("-save-temps", "-serialize-diagnostics", "-ftime-trace", "-fsave-optimization-record"),
    *("-fstack-usage", "-save-stats", "-gsplit-dwarf"),
)


class Job:
    def __init__(self, clang: Clang, command: Arguments) -> None:
        self.clang, self.command = clang, command
        source, self.output = command.inputs[0], command.output
        # A pipe can be read only once, and its source may be compiled again.
        self.given = sys.stdin.buffer.read() if source in ("-", "/dev/stdin") else None
        # Nor can what goes to a pipe or a device be read back.
        is_stream = os.path.exists(self.output) and not os.path.isfile(self.output)
        self.is_held_back = self.output == "-" or is_stream or self.output.startswith("/dev/std")

    @property
    def expands_in_order(self) -> bool:
        """Whether copies of any size are to become the backend's MEMCPY pseudo."""
        return self.command.has_backend_switch("bpf-expand-memcpy-in-order")

    def own(self) -> Ran:
        """Runs the user's command as it is.

        Even a flag that only prints can change the object: the order of BTF's forward
        declarations follows the addresses of clang's own data.
        """
        redirected = ["-o", "-"] if self.is_held_back and self.output != "-" else []
        ran = self._run([*self.command.words, *redirected], self.given, self.is_held_back)
        if not self.is_held_back and not ran.status and os.path.isfile(self.output):
            with open(self.output, "rb") as file:
                ran.output = file.read()
        return ran

    def front_end(self, *flags: str) -> Ran:
        """The optimised IR."""
        return self.again(*_AS_TEXT, *flags)

    def reprint(self, ir: bytes) -> Ran:
        return self.backend(ir, *_AS_TEXT)

    def again(self, *flags: str) -> Ran:
        return self._run([*self.command.without(*_FIRST_RUN), *flags, "-o", "-"], self.given)

    def backend(self, ir: bytes, *flags: str, output: str = "-") -> Ran:
        words = [*self.command.without(INPUT, *_FIRST_RUN), *flags, *_BACKEND_ONLY]
        return self._run([*words, "-o", output, "-x", "ir", "-"], ir)

    def write_dependencies(self) -> None:
        """For when the first run died before it got to them."""
        self._run([*self.command.words, "-fsyntax-only", "-Qunused-arguments"], self.given, False)

    def deliver(self, result: Ran, is_in_place: bool) -> int:
        """Hands the result over as clang would have, and gives the exit status."""
        sys.stderr.buffer.write(result.messages)
        sys.stderr.flush()
        if self.output == "-":
            sys.stdout.buffer.write(result.output)
            sys.stdout.flush()
        elif result.status:
            self.discard()
        elif self.is_held_back:
            with open(self.output, "wb") as stream:
                stream.write(result.output)
        elif not is_in_place:
            from pathlib import Path

            from bpfspill.system.files import write_atomically

            write_atomically(Path(self.output), result.output)
        return result.status if result.status >= 0 else 128 - result.status

    def discard(self) -> None:
        if not self.is_held_back and os.path.isfile(self.output):
            os.unlink(self.output)

    def _run(self, words: list[str], given: bytes | None, keep_output: bool = True) -> Ran:
        return child.run([self.clang.path, *child.colour_flags(), *words], given, keep_output)
