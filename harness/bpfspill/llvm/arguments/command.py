"""What a list of clang's arguments asks for."""

# ruff: noqa: PTH118, PTH119, PTH122
import os

from bpfspill.llvm.arguments.options import (
    ASSEMBLY_SUFFIXES,
    COMPILED_SUFFIXES,
    INPUT,
    Option,
    read_options,
    words_of,
)
from bpfspill.llvm.arguments.response_files import configuration, expand_response_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# With any of these, clang makes no code.
_NO_CODE = (
    *("-E", "-M", "-MM", "-###", "-fsyntax-only", "-emit-ast", "-help", "-dumpversion"),
    *("-dumpmachine", "--version", "--help", "--precompile", "--analyze"),
)
_LEVELS = {"": "1", "g": "1", "fast": "3"}


def is_bpf(target: str) -> bool:
    return target.partition("-")[0] in ("bpf", "bpfel", "bpfeb", "bpf_le", "bpf_be")


class Arguments:
    """A whole command line less the program, or only some flags.

    An answer is empty where the arguments leave it to the compiler. Response files are found from
    `folder`, where clang runs.
    """

    def __init__(self, words: "Iterable[str]", folder: "os.PathLike[str] | str | None" = None):
        # As given, response files and all.
        self.words = list(words)
        self.folder = os.fspath(folder or "")
        given = read_options(expand_response_files(self.words, self.folder), self.folder)
        # Those of a configuration file come first, wherever it is named.
        configured: list[Option] = []
        self.options: list[Option] = []
        for option in given:
            is_path = option.name == "--config" and "/" in option.value
            found = configuration(os.path.join(self.folder, option.value)) if is_path else None
            configured += read_options(found or [], self.folder)
            self.options += [option] if found is None else []
        self.options[:0] = configured

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def values(self, *names: str) -> list[str]:
        return [option.value for option in self.options if option.name in names]

    def last(self, name: str) -> str:
        return ["", *self.values(name)][-1]

    def without(self, *names: str) -> list[str]:
        return words_of([option for option in self.options if option.name not in names])

    # What code is made

    @property
    def target(self) -> str:
        return self.last("-triple" if self.has("-cc1") else "-target")

    @property
    def bpf_target(self) -> str:
        """The target of a compile that is known to be for BPF, with its byte order."""
        target = self.target if is_bpf(self.target) else "bpf"
        order = self._last_of("-mbig-endian", "-mlittle-endian")
        if not order:
            return target
        _, dash, rest = target.partition("-")
        return ("bpfeb" if order == "-mbig-endian" else "bpfel") + dash + rest

    @property
    def is_big_endian(self) -> bool:
        return self.bpf_target.startswith(("bpfeb", "bpf_be"))

    @property
    def cpu(self) -> str:
        named = [self.last("-mcpu"), *self._front_end_values("-target-cpu")][-1]
        return "v1" if named == "generic" else named

    @property
    def features(self) -> list[str]:
        """Each has its sign, as in `+alu32`."""
        given = self._front_end_values("-target-feature")
        return [feature for value in given for feature in value.split(",") if feature]

    @property
    def asks_for_alu32(self) -> bool:
        """Whether the feature is switched on. A CPU that brings alu32 has it either way."""
        return [feature for feature in self.features if feature[1:] == "alu32"][-1:] == ["+alu32"]

    @property
    def level(self) -> str:
        """The optimisation level: 0 to 3, s or z."""
        passed = [word[2:] for word in self.values("-Xclang") if word.startswith("-O")]
        levels = [_LEVELS.get(level, level) for level in (*self.values("-O"), *passed)]
        level = ["", *levels][-1]
        return "3" if level.isdigit() and level.lstrip("0") > "3" else level

    @property
    def backend_options(self) -> list[str]:
        return [*self.values("-mllvm"), *self._front_end_values("-mllvm")]

    def backend_option(self, name: str) -> str | None:
        """The last value of `-name` or `--name`: empty for a bare switch, None if it is absent."""
        options, found = self.backend_options, None
        for option, following in zip(options, [*options[1:], "-"], strict=False):
            key, equals, value = option.lstrip("-").partition("=")
            if key == name and option.startswith("-"):
                found = value if equals or following.startswith("-") else following
        return found

    def has_backend_switch(self, name: str) -> bool:
        value = self.backend_option(name)
        return value is not None and value.lower() not in ("0", "false")

    @property
    def stack_size(self) -> int | None:
        """The limit that `-bpf-stack-size` sets. LLVM reads it as C reads a number."""
        value = self.backend_option("bpf-stack-size") or ""
        try:
            return int(value, 8 if value.isdigit() and value.startswith("0") else 0)
        except ValueError:
            return None

    @property
    def runs_the_optimiser(self) -> bool:
        return not {"-disable-llvm-passes", "-disable-llvm-optzns"} & {*self.values("-Xclang")}

    @property
    def may_have_debug_info(self) -> bool:
        is_passed = any(word.startswith("-debug-info") for word in self.values("-Xclang"))
        named = (o.name for o in self.options if o.name.startswith(("-g", "--debug")))
        return is_passed or "ir" in self.sources.values() or ["-g0", *named][-1] != "-g0"

    # What is read and written

    @property
    def inputs(self) -> list[str]:
        return self.values(INPUT)

    @property
    def sources(self) -> dict[str, str]:
        """The inputs that become code, each with its kind: "source", "ir" or "assembly"."""
        kinds, language = {}, "none"
        for option in self.options:
            if option.name == "-x":
                language = option.value
            elif option.name == INPUT and (kind := _kind(option.value, language)):
                kinds[option.value] = kind
        return kinds

    @property
    def makes_code(self) -> bool:
        prints = any(option.name.startswith(("-print-", "--print-")) for option in self.options)
        return bool(self.inputs) and not prints and not self.has(*_NO_CODE)

    @property
    def links(self) -> bool:
        return self.makes_code and not self.has("-c", "-S")

    @property
    def uses_lto(self) -> bool:
        return self._last_of("-flto", "-fno-lto") == "-flto"

    @property
    def emits_llvm(self) -> bool:
        passed = {"-emit-llvm", "-emit-llvm-bc"} & {*self.values("-Xclang")}
        return self.has("-emit-llvm") or bool(passed)

    @property
    def writes_ir(self) -> bool:
        return self.emits_llvm or self.uses_lto

    @property
    def writes_text(self) -> bool:
        return self.has("-S") or "-emit-llvm" in self.values("-Xclang")

    @property
    def writes_dependencies(self) -> bool:
        passed = any(value.startswith("-M") for value in self.values("-Wp,"))
        return passed or self.has("-MD", "-MMD")

    @property
    def output(self) -> str:
        """Where the first source's code goes: "-" is standard output."""
        if self.has("-S"):
            suffix = ".ll" if self.has("-emit-llvm") else ".s"
        else:
            suffix = ".bc" if self.has("-emit-llvm") else ".o"
        stem = os.path.splitext(os.path.basename([*self.sources, *self.inputs][0]))[0]
        output = self.last("-o") or ("a.out" if self.links else stem + suffix)
        return output if output == "-" else self.path(output)

    def path(self, given: str) -> str:
        """A path from the command line, as clang will find it."""
        return os.path.join(self.folder, self.last("-working-directory"), given)

    def split(self) -> list["Arguments"]:
        """One command for each source."""
        sources = self.sources.keys()
        if len(sources) == 1:
            return [self]
        each = (
            [o for o in self.options if o.name != INPUT or o.value not in sources - {kept}]
            for kept in sources
        )
        return [Arguments(words_of(options), self.folder) for options in each]

    def _last_of(self, *names: str) -> str:
        return ["", *(option.name for option in self.options if option.name in names)][-1]

    def _front_end_values(self, name: str) -> list[str]:
        """Each comes as `-Xclang NAME -Xclang VALUE`."""
        passed = self.values("-Xclang")
        return [value for key, value in zip(passed, passed[1:], strict=False) if key == name]  # noqa: RUF007


def _kind(name: str, language: str) -> str:
    if language == "ir" or (language == "none" and name.endswith((".ll", ".bc"))):
        return "ir"
    if language != "none":
        if language.startswith("assembler"):
            return "assembly"
        return "" if "header" in language else "source"
    if name.endswith(ASSEMBLY_SUFFIXES):
        return "assembly"
    return "source" if name.endswith(COMPILED_SUFFIXES) else ""
