"""Groups clang's words into options, and gives each option one name however it is spelled."""

# ruff: noqa: PTH110, PTH112, PTH118, SIM905
import os

# The name of an Option that is an input file.
INPUT = ""
# By suffix, the languages that go through the backend, and the others that clang knows.
COMPILED_SUFFIXES = (
    *(".c", ".i", ".ll", ".bc", ".m", ".mi", ".mm", ".M", ".mii", ".cl", ".clcpp", ".ii", ".iim"),
    *(".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CC", ".CPP", ".CXX", ".C++"),
    *(".ccm", ".cppm", ".cxxm", ".c++m", ".pcm", ".ast"),
)
ASSEMBLY_SUFFIXES = (".s", ".S", ".sx", ".asm")
_INPUT_SUFFIXES = (*COMPILED_SUFFIXES, *ASSEMBLY_SUFFIXES, ".h", ".o")

# The options whose value is the next word.
_SEPARATE = frozenset(
    """-o --output -x --language -target -arch -I -D -U -A -B -F -L -T -e -l -u -z -G -include
    -include-pch -imacros -idirafter -iprefix -iquote -isysroot -isystem -isystem-after -iwithprefix
    -iwithprefixbefore -iwithsysroot -imultilib -ivfsoverlay -cxx-isystem --sysroot --include
    --include-directory --define-macro --undefine-macro --imacros --std --param --config --prefix
    -MF -MT -MQ -MJ -mllvm -mmlir -Xclang -Xpreprocessor -Xassembler -Xlinker -Xanalyzer
    -resource-dir -working-directory -serialize-diagnostics --serialize-diagnostics -dumpdir
    -dependency-file -dependency-dot -module-dependency-dir -fdebug-compilation-dir -gcc-toolchain
    -gen-cdb-fragment-path -ccc-gcc-name -ccc-install-dir -ccc-arcmt-migrate -ccc-objcmt-migrate
    -index-store-path -index-unit-output-path -object-file-name -arcmt-migrate-report-output
    -mthread-model -meabi -triple""".split()
)
# The options whose value may follow with nothing in between.
_JOINED = ("-MF", "-MT", "-MQ", "-MJ", "-o", "-x", "-O", "-I", "-D", "-U", "-B", "-Wp,")
# Options of their own, which only start like one of those.
_NOT_JOINED = ("-object", "-objcmt-", "-ObjC")
_SYNONYMS = {
    "--output": "-o",
    "--language": "-x",
    "--target": "-target",
    "--optimize": "-O",
    "--compile": "-c",
    "--assemble": "-S",
    "--preprocess": "-E",
    "--include": "-include",
    "--include-directory": "-I",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--prefix": "-B",
    "--dependencies": "-M",
    "--user-dependencies": "-MM",
    "--write-dependencies": "-MD",
    "--write-user-dependencies": "-MMD",
    "--serialize-diagnostics": "-serialize-diagnostics",
    "--save-temps": "-save-temps",
    "--save-stats": "-save-stats",
    "-EB": "-mbig-endian",
    "-EL": "-mlittle-endian",
}


class Option:
    """An option with its value, or an input file."""

    __slots__ = ("name", "value", "words")

    def __init__(self, name: str, value: str, words: list[str]) -> None:
        self.name = _SYNONYMS.get(name, name)
        self.value = value
        # As it was given.
        self.words = words

    @property
    def lacks_value(self) -> bool:
        return len(self.words) == 1 and self.words[0] in _SEPARATE


def read_options(words: list[str], folder: str = "") -> list[Option]:
    options: list[Option] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            options += map(_input, rest)
        elif word in _SEPARATE:
            value = next(rest, None)
            options.append(Option(word, value or "", [word] if value is None else [word, value]))
        elif word.startswith("-") and word != "-":
            options.append(_joined(word))
        elif word and options and _is_value(word, options[-1], folder):
            options[-1].value = word
            options[-1].words.append(word)
        elif word:
            options.append(_input(word))
    return options


def words_of(options: list[Option]) -> list[str]:
    return [word for option in options for word in option.words]


def _joined(word: str) -> Option:
    if word.startswith(_JOINED) and not word.startswith(_NOT_JOINED):
        name = next(prefix for prefix in _JOINED if word.startswith(prefix))
        return Option(name, word[len(name) :], [word])
    name, _, value = word.partition("=")
    return Option(name, value, [word])


def _input(name: str) -> Option:
    is_like_an_option = name.startswith("-") and name != "-"
    return Option(INPUT, name, ["./" * is_like_an_option + name])


def _is_value(word: str, before: Option, folder: str) -> bool:
    """A word that can't be an input belongs to an option that isn't listed here."""
    if before.value or before.name in ("-c", "-S") or word == "-" or word.endswith(_INPUT_SUFFIXES):
        return False
    path = os.path.join(folder, word)
    return not word.startswith("@") and (os.path.isdir(path) or not os.path.exists(path))
