"""One source on its way through clang."""

# pathlib and tempfile are slow to import.
# ruff: noqa: PTH102, PTH106, PTH108, PTH110, PTH113, PTH118, PTH123, PTH208
import os
import sys

from bpfspill.cc import child
from bpfspill.cc.child import Child, Ran
from bpfspill.cc.choice import Clang
from bpfspill.cc.settings import Settings
from bpfspill.llvm.arguments import INPUT, Arguments, Option, words_of
from bpfspill.llvm.ir_dump import (
    OPTIMISED,
    dump_flags,
    is_about_printing,
    read_dump,
    read_early_dumps,
    read_up_to_metadata,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bpfspill.core.fixes.miscompiles import Backend

# These write files of their own, which the user's run has done.
_BY_PRODUCTS = (
    *("-M", "-save-temps", "-serialize-diagnostics", "-ftime-trace", "-fstack-usage"),
    *("-fsave-optimization-record", "-foptimization-record", "-save-stats", "-gsplit-dwarf"),
    *("-gen-cdb-fragment-path", "-fproc-stat-report"),
)
# With these, further flags would show in what clang writes.
_QUOTE_THE_FLAGS = ("-frecord-", "-grecord-", "-fembed-bitcode", "-MJ", "-gen-cdb", "-save-", "-v")
# The optimiser is done. The flags that only a front end reads are still on the command line.
_BACKEND_ONLY = ("-Xclang", "-disable-llvm-passes", "-Qunused-arguments", "-Wno-override-module")
_KILL = 9


class Job:
    """`backend_flags` has those of each backend run that the code may get: clang's, or an llc's."""

    def __init__(
        self, clang: Clang, command: Arguments, backend_flags: list[list[str]], settings: Settings
    ) -> None:
        self.clang, self.command, self.settings = clang, command, settings
        self.backend_flags = backend_flags
        ((self.source, kind),) = command.sources.items()
        self.output, self.is_compiled = command.output, kind != "assembly"
        # Standard input can be read only once, and the source may be compiled again.
        self._given = sys.stdin.buffer.read() if self.source in ("-", "/dev/stdin") else None
        self.can_run_again = self._given is not None or os.path.isfile(command.path(self.source))
        # Nor can what goes to a pipe or a device be read back.
        is_stream = os.path.exists(self.output) and not os.path.isfile(self.output)
        self._is_held_back = self.output == "-" or is_stream or self.output.startswith("/dev/std")
        # The optimised IR up to its metadata, once `wait` has returned; None if there is none.
        self.ir: str | None = None
        self._optimises = command.level not in ("", "0")
        # The functions before their loop passes, where the release calls for that.
        self.early_ir: str | None = None if self._optimises else ""
        self._backends: list[Backend] = []
        self._children: list[Child] = []
        self._dump_folder, self._ir_pipe = "", -1

    @property
    def backends(self) -> "list[Backend]":
        """Made on first use, so that clang needn't wait for the imports."""
        from bpfmodel.profile import Profile
        from bpfspill.core.fixes.miscompiles import Backend

        clang = self.clang
        self._backends = self._backends or [
            Backend.of(
                Profile(clang.release, each.cpu or clang.default_cpu), each, clang.is_snapshot
            )
            for each in map(Arguments, self.backend_flags)
        ]
        return self._backends

    def start(self) -> None:
        """Begins the user's command, and sees to it that the optimised IR can be had.

        The compile itself can dump the IR, but not where it writes BTF: the order of the forward
        declarations there follows the addresses of clang's own data, which any flag may shift. Then
        a second front end runs beside it.
        """
        words = self.command.words
        if self._is_held_back and self.output != "-":
            words = [*self.command.without("-o"), "-o", "-"]
        moments = self.clang.dumps if self.is_compiled and self._optimises else []
        dump = self._dump_flags(moments) if self._may_take_flags() else []
        # After a `--`, every word would be an input.
        self._spawn([*dump, *words], None if self._is_held_back else 1)
        if self.is_compiled and self.can_run_again and not dump:
            self._ir_pipe, writer = os.pipe()
            early = self._dump_flags([each for each in moments if each != OPTIMISED])
            quiet = ("-w", "-fno-crash-diagnostics")
            self._spawn([*early, *self._again(), *quiet, "-S", "-emit-llvm", "-o", "-"], writer)
            os.close(writer)

    def wait_for_second_front_end(self) -> None:
        """It usually ends first, so its IR can be searched while clang works on."""
        if self._ir_pipe >= 0:
            with open(self._ir_pipe, "rb") as pipe:
                self._ir_pipe = -1
                ir = read_up_to_metadata(pipe)
                # The attributes follow the last function, so with them no code is missing.
                is_whole = "\nattributes #" in ir
                if is_whole:
                    self._children[1].stop(_KILL)  # Printing the metadata would take a while.
                else:
                    pipe.read()
                self.ir = ir if is_whole or not self._children[1].wait().status else None
            if self._dump_folder:
                self.early_ir = read_early_dumps(self._dump_folder)

    def wait(self) -> Ran:
        """Clang's own result."""
        self.wait_for_second_front_end()
        own = self._children[0].wait()
        if self._dump_folder and len(self._children) == 1:
            self.ir = read_dump(self._dump_folder)
            self.early_ir = read_early_dumps(self._dump_folder)
        is_readable = os.path.isfile(self.output) and os.access(self.output, os.R_OK)
        if not self._is_held_back and not own.status and is_readable:
            with open(self.output, "rb") as file:
                own.output = file.read()
        return own

    def start_backends(self, ir: bytes) -> list[Child]:
        """Begins each run of the backend that IR may get from llc."""
        rest = (*_BACKEND_ONLY, "-w", "-fno-crash-diagnostics", "-c", "-x", "ir", "-", "-o", "-")
        runs = [Child([self.clang.path, *flags, *rest], ir) for flags in self.backend_flags]
        self._children += runs
        return runs

    def object_of(self, own: Ran) -> bytes:
        """What the user's command made, or if that is text, would make with -c."""
        is_other = self.command.writes_text and self.can_run_again
        return (self.again("-c", "-w") if is_other else own).output

    def again(self, *flags: str) -> Ran:
        """Compiles the source once more, to standard output and with no by-products."""
        argv = [self.clang.path, *self._again(), "-fno-crash-diagnostics", *flags, "-o", "-"]
        return child.run(argv, self._given)

    def finish(self, ir: bytes, flags: tuple[str, ...]) -> Ran:
        """Makes of optimised IR what the user's command makes of the source."""
        options = [o for o in self._options(with_action=True) if o.name != INPUT]
        argv = [self.clang.path, *words_of(options), *flags, *_BACKEND_ONLY]
        argv += ["-fno-crash-diagnostics", "-x", "ir", "-"]
        if self.command.has("-fstack-usage") and not self._is_held_back:
            child.run([*argv, "-fstack-usage", "-o", self.output], ir)  # It names the file.
            _rename_source(os.path.splitext(self.output)[0] + ".su", self.source)  # noqa: PTH122
        return child.run([*argv, "-o", "-"], ir)

    def write_dependencies(self) -> None:
        """For when the user's run died before it got to them."""
        argv = [self.clang.path, *self.command.words, "-fsyntax-only", "-Qunused-arguments"]
        Child(argv, self._given, 1).wait()

    def deliver(self, result: Ran, is_in_place: bool) -> int:
        """Hands the result over as clang would have, and gives the exit status."""
        sys.stderr.buffer.write(result.messages)
        sys.stderr.flush()
        if self.output == "-":
            sys.stdout.buffer.write(result.output)
            sys.stdout.flush()
        elif result.status:
            self.discard()
        elif self._is_held_back:
            with open(self.output, "wb") as stream:
                stream.write(result.output)
        elif not is_in_place:
            from pathlib import Path

            from bpfspill.system.files import write_atomically

            write_atomically(Path(self.output), result.output)
        return result.status if result.status >= 0 else 128 - result.status

    def discard(self) -> None:
        self.close()
        if not self._is_held_back and os.path.isfile(self.output):
            os.unlink(self.output)

    def close(self) -> None:
        for each in self._children:
            each.stop()
        if self._dump_folder:
            for name in os.listdir(self._dump_folder):
                os.unlink(os.path.join(self._dump_folder, name))
            os.rmdir(self._dump_folder)
            self._dump_folder = ""

    def _spawn(self, words: list[str], output: int | None) -> None:
        self._children.append(Child([self.clang.path, *words], self._given, output))

    def _may_take_flags(self) -> bool:
        command = self.command
        writes_btf = command.may_have_debug_info and not command.writes_ir
        return not (
            (writes_btf and self.can_run_again and not self.settings.one_run)
            or command.uses_lto
            or any(map(is_about_printing, command.backend_options))
            or any(option.name.startswith(_QUOTE_THE_FLAGS) for option in command.options)
        )

    def _dump_flags(self, moments: list[str]) -> list[str]:
        if not moments:
            return []
        home = os.environ.get("TMPDIR") or "/tmp"
        folder = os.path.join(os.path.abspath(home), f"bpfspill-{os.urandom(8).hex()}")  # noqa: PTH100
        try:
            os.mkdir(folder, 0o700)
        except OSError:  # There are slower ways to the IR.
            return []
        self._dump_folder = folder
        return dump_flags(folder, *moments)

    def _again(self) -> list[str]:
        return words_of(self._options(with_action=False))

    def _options(self, with_action: bool) -> list[Option]:
        kept = (option for option in self.command.options if not _asks_for_output(option))
        return [option for option in kept if with_action or not _picks_the_action(option)]


def _asks_for_output(option: Option) -> bool:
    is_passed = option.name == "-Wp," and option.value.startswith("-M")
    prints = option.name.startswith("-mllvm") and is_about_printing(option.value)
    return is_passed or prints or option.name == "-o" or option.name.startswith(_BY_PRODUCTS)


def _picks_the_action(option: Option) -> bool:
    is_passed = option.name == "-Xclang" and option.value in ("-emit-llvm", "-emit-llvm-bc")
    return is_passed or option.name in ("-c", "-S", "-emit-llvm")


def _rename_source(stack_usage: str, source: str) -> None:
    if os.path.isfile(stack_usage):
        with open(stack_usage, "r+b") as file:
            text = file.read().replace(b"<stdin>:", os.fsencode(source) + b":")
            file.seek(0)
            file.write(text)
            file.truncate()
