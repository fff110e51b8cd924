"""Reads as much of clang's command line as it takes to know what a compile makes."""

# pathlib is slow to import.
# ruff: noqa: PTH110, PTH112, PTH113, PTH118, PTH119, PTH122, PTH123
import os

from bpfspill.system.errors import InputError

# The options whose value is the next word.
_SEPARATE = frozenset(
    """-o --output -x --language -target -arch -I -D -U -A -B -F -L -T -e -l -u -z -G -include
    -include-pch -imacros -idirafter -iprefix -iquote -isysroot -isystem -isystem-after -iwithprefix
    -iwithprefixbefore -iwithsysroot -imultilib -ivfsoverlay -cxx-isystem --sysroot --include
    --include-directory --define-macro --undefine-macro --imacros --std --param --config -MF -MT -MQ
    -MJ -mllvm -mmlir -Xclang -Xpreprocessor -Xassembler -Xlinker -Xanalyzer -resource-dir
    -working-directory -serialize-diagnostics --serialize-diagnostics -dependency-file -dumpdir
    -fdebug-compilation-dir -gcc-toolchain -gen-cdb-fragment-path -ccc-gcc-name -ccc-install-dir
    -mthread-model -meabi""".split()  # noqa: SIM905
)
# With any of these, clang makes no code.
_NO_CODE = (
    *("-E", "-M", "-MM", "-###", "-fsyntax-only", "-emit-ast", "-help", "-dumpversion"),
    *("-dumpmachine", "--version", "--help", "--preprocess", "--precompile", "--analyze"),
)
_DEPENDENCIES = ("-M", "-Wp,-M", "--write-dependencies", "--write-user-dependencies")
# These write files of their own, which the first run has done.
_BY_PRODUCTS = (
    *_DEPENDENCIES,
    *("-save-temps", "--save-temps", "-serialize-diagnostics", "--serialize-diagnostics"),
    *("-ftime-trace", "-fsave-optimization-record", "-foptimization-record", "-fstack-usage"),
    *("-save-stats", "-gsplit-dwarf"),
)
_ACTIONS = ("-c", "--compile", "-S", "--assemble", "-emit-llvm")
_SUFFIXES = (".c", ".i", ".cc", ".cpp", ".cxx", ".C", ".ii", ".ll", ".bc")
_LANGUAGES = ("c", "cpp-output", "c++", "c++-cpp-output", "ir")
_MAX_RESPONSE_FILES = 1000


class Command:
    """One run of clang."""

    def __init__(self, words: list[str]) -> None:
        # As given, response files and all.
        self.words = words
        # Each option with its value, and each input with "" in front.
        self.items = _items(expand_response_files(words))
        self.inputs = [item[1] for item in self.items if not item[0]]
        self.writes_ir = self.has("-emit-llvm")
        self.writes_text = self.has("-S", "--assemble")

    def has(self, *options: str) -> bool:
        return any(item[0] in options for item in self.items)

    def values(self, *spellings: str) -> list[str]:
        """The values of an option, whether they are joined to it or follow it."""
        found = []
        for item in self.items:
            if item[0] in spellings and len(item) == 2:
                found.append(item[1])
            elif item[0].startswith(spellings):
                joined = next(s for s in spellings if item[0].startswith(s))
                found.append(item[0][len(joined) :].removeprefix("="))
        return found

    def last(self, *spellings: str) -> str:
        return ["", *self.values(*spellings)][-1]

    @property
    def target(self) -> str:
        return self.last("-target", "--target=")

    @property
    def makes_code(self) -> bool:
        """Whether it compiles, with no link, and with every pass before the backend."""
        if not self.has("-c", "--compile", "-S", "--assemble") or self.has(*_NO_CODE):
            return False
        is_unoptimised = {"-disable-llvm-passes", "-disable-llvm-optzns"} & {
            *self.values("-Xclang")
        }
        links_later = [item[0] for item in self.items if item[0].startswith(("-flto", "-fno-lto"))]
        return not (
            any(item[0].startswith(("-print-", "--print-")) for item in self.items)
            or (self.writes_ir and is_unoptimised)
            or (links_later and links_later[-1].startswith("-flto"))
            or (len(self.inputs) > 1 and self.last("-o", "--output"))
        )

    @property
    def compiles_a_source(self) -> bool:
        """Whether its one input goes through the backend, which assembly and headers don't."""
        language = "none"
        for item in self.items:
            if item[0].startswith(("-x", "--language")):
                language = item[-1].removeprefix("-x").removeprefix("--language=")
            elif not item[0]:
                return item[1].endswith(_SUFFIXES) if language == "none" else language in _LANGUAGES
        return False

    @property
    def output(self) -> str:
        """Where its one input's code goes: "-" is standard output."""
        text, binary = (".ll", ".bc") if self.writes_ir else (".s", ".o")
        stem = os.path.splitext(os.path.basename(self.inputs[0]))[0]
        output = self.last("-o", "--output") or stem + (text if self.writes_text else binary)
        return output if output == "-" else self.path(output)

    @property
    def writes_dependencies(self) -> bool:
        return any(item[0].startswith(_DEPENDENCIES) for item in self.items)

    def path(self, given: str) -> str:
        """A path from the command line, as clang will find it."""
        return os.path.join(self.last("-working-directory"), given)

    def split(self) -> list["Command"]:
        """One command for each input."""
        if len(self.inputs) == 1:
            return [self]
        return [
            Command(_words([item for item in self.items if item[0] or item is kept]))
            for kept in self.items
            if not kept[0]
        ]

    def again(self, with_input: bool = True) -> list[str]:
        """The words for a further run: with no action, no output and no by-products."""
        dropped = ("-o", "--output", *_BY_PRODUCTS)
        kept = [i for i in self.items if i[0] not in _ACTIONS and not i[0].startswith(dropped)]
        return _words([item for item in kept if item[0] or with_input])


def _items(words: list[str]) -> list[list[str]]:
    items = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            items += [["", name] for name in rest]
        elif word in _SEPARATE:
            items.append([word, next(rest, "")])
        elif word.startswith("-") and word != "-":
            items.append([word])
        elif word and items and len(items[-1]) == 1 and not _may_be_input(word):
            items[-1].append(word)  # The value of an option that isn't listed here.
        elif word:
            items.append(["", word])
    return items


def _may_be_input(word: str) -> bool:
    is_file = os.path.exists(word) and not os.path.isdir(word)
    return is_file or word == "-" or word.endswith((*_SUFFIXES, ".s", ".S", ".h", ".o"))


def _words(items: list[list[str]]) -> list[str]:
    words = []
    for option, *values in items:
        if option:
            words += [option, *values]
        else:
            is_like_an_option = values[0].startswith("-") and values[0] != "-"
            words.append("./" * is_like_an_option + values[0])
    return words


def expand_response_files(words: list[str]) -> list[str]:
    """A word that names no readable file stays, for clang to complain about."""
    expanded, pending, files = [], words[::-1], 0
    while pending:
        word = pending.pop()
        if not (word.startswith("@") and os.path.isfile(word[1:]) and os.access(word[1:], os.R_OK)):
            expanded.append(word)
            continue
        files += 1
        if files > _MAX_RESPONSE_FILES:
            raise InputError(f"the response file {word[1:]} includes itself")
        with open(word[1:], encoding="utf-8", errors="surrogateescape") as file:
            pending += reversed(_split(file.read().removeprefix("\ufeff")))
    return expanded


def _split(text: str) -> list[str]:
    """As clang does it: unlike in a shell, a backslash also escapes within single quotes."""
    words, word, quote = [], "", ""
    characters = iter(text)
    for character in characters:
        if character == "\\":
            word += next(characters, "\\")
        elif character == quote:
            quote = ""
        elif not quote and character in "'\"":
            quote = character
        elif quote or character not in " \t\r\n":
            word += character
        elif word:
            words.append(word)
            word = ""
    return [*words, word] if word else words
