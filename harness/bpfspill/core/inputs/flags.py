"""Takes out of a user's clang flags all that doesn't bear on the code, above all other outputs."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text

MAX_FLAGS = 100_000
_DEEPEST_NESTING = 16

# A flag, and its value if that is a word of its own.
Option = tuple[str, ...]

_DROPPED_WITH_VALUE = re.compile(
    r"-o|--output|-M[FTQJ]|-B|--prefix|-dumpdir|-ccc-[\w-]+|-object-file-name"
    r"|--?serialize-diagnostic(s|-file)|-dependency-(file|dot)|-module-dependency-dir"
    r"|-gen-cdb-fragment-path|-index-(store|unit-output)-path|-(stack-usage|diagnostic-log)-file"
    r"|-header-include-file|-split-dwarf-(file|output)|-opt-record-\w+|-coverage-\w+-file"
    r"|-fdiagnostics-format|-m?arcmt-migrate-\w+(-output)?|-mt-migrate-directory"
)
_DROPPED = re.compile(
    # Other outputs
    r"-o(?!paque-).+|--output=.*|-M[MDGPV]?|-MMD|-M[FTQJ].+|--(write-)?(user-)?dependencies"
    r"|--?save-(temps|stats).*|-fstack-usage|-ftime-(trace|report).*|-gsplit-dwarf.*"
    r"|-f(save-)?optimization-record.*|-fproc-stat-report.*|-ftest-coverage|--?coverage.*"
    r"|-fcrash-diagnostics.*|-gen-reproducer.*|-fmodules-cache-path=.*|-fmodule-output.*"
    r"|-fthin-link-bitcode=.*|-stats-file.*|-fixit.*|-(arc|objc)mt-.*|-stack-usage-file=.*"
    # Other actions
    r"|-[cSEHv]|-###|--(compile|assemble|preprocess|precompile|analyze|verbose|version|help)"
    r"|--?emit-.*|-fsyntax-only|-flto(=.*)?|-extract-api|--driver-mode=.*|-rewrite-.*"
    # Other programs
    r"|-f?no-integrated-as|-B.+|--prefix=.*"
    # The form of messages, which are read
    r"|-R.*|-f(no-)?diagnostics-.*|-fno-show-(column|source-location)"
)
_DROPPED_FOR_BACKEND = re.compile(
    r"--?((stop|start)-(before|after)|print|debug|view-|dot-|stats|time-|pass-remarks"
    r"|[\w-]*(output|dump|-file\b|filename|-dir)).*"
)
_KEPT_WITH_VALUE = re.compile(
    r"-[IDUFLlxzuTe]|-target|-arch|--param|--std|--language|--sysroot|-resource-dir"
    r"|--?include(-pch|-directory)?|--?imacros|--(un)?define-macro|-working-directory"
    r"|-i(system|system-after|quote|dirafter|prefix|withprefix|withprefixbefore|sysroot)"
    r"|-iwithsysroot|-ivfsoverlay|-cxx-isystem|-fdebug-compilation-dir"
    r"|-X(clang|preprocessor|assembler|linker)|-mllvm|--config"
)
_RUNS_CODE = re.compile(
    r"-f(pass-)?plugin=.*|--?load(-pass-plugin)?(=.*)?|--config-\w+-dir=.*|@.*|-Xarch_.*"
    r"|--(offload|cuda|hip|[\w-]+-arch-tool).*|-fopenmp-targets=.*"
    r"|(-x|--language=)(?!(c|c\+\+|(c\+\+-)?cpp-output|ir|assembler(-with-cpp)?|none)$).+"
)
_INPUT = re.compile(r"--?|[^-].*\.([cisSo]|cc|cpp|cxx|ii|ll|bc)", re.DOTALL)


def harmless(flags: Sequence[str], folder: Path | None = None) -> tuple[str, ...]:
    """The flags with response files read in, less inputs, outputs, and what picks the action."""
    return tuple(word for option in _kept(options_of(expanded(flags, folder))) for word in option)


def expanded(flags: Sequence[str], folder: Path | None) -> list[str]:
    """With the words of each `@file`, and of each `--config` that gives a path."""
    words = list(islice(_expand(flags, folder or Path(), 0), MAX_FLAGS + 1))
    if len(words) > MAX_FLAGS:
        raise InputError(f"there are more than {MAX_FLAGS:,} flags")
    first: list[str] = []
    rest: list[str] = []
    for option in options_of(words):
        if option[0] == "--config" and "/" in option[-1]:
            path = (folder or Path()) / option[-1]
            found = (word.replace("<CFGDIR>", str(path.parent)) for word in _words_in(path, True))
            first += islice(_expand(found, path.parent, 1), MAX_FLAGS)
        else:
            rest += option
    return first + rest


def code_runners(flags: Sequence[str]) -> list[str]:
    """The flags with which the compiler would load a plugin or start another program."""
    spelled = (
        option[-1] if option[0] in ("-Xclang", "-Xpreprocessor", "-mllvm") else _joined(option)
        for option in options_of(flags)
    )
    return [flag for flag in spelled if _RUNS_CODE.fullmatch(flag)]


def options_of(flags: Iterable[str]) -> Iterator[Option]:
    words = iter(flags)
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in ("-Xclang", "-mllvm", "--config"):
            yield name, value
        elif _KEPT_WITH_VALUE.fullmatch(word) or _DROPPED_WITH_VALUE.fullmatch(word):
            following = next(words, None)
            if following is None:
                raise InputError(f"the flag {word} lacks its value")
            yield word, following
        elif word.startswith("-Wp,"):
            passed = word.split(",")[1:]
            # To a preprocessor, -MD takes the name of the file to write.
            yield from (("-Xpreprocessor", "-MF" if p in ("-MD", "-MMD") else p) for p in passed)
        else:
            yield (word,)


def _joined(option: Option) -> str:
    return ("=" if option[0].startswith("--") else "").join(option)


def _kept(options: Iterable[Option]) -> Iterator[Option]:
    # Whether the last word that was handed on was dropped, and its value is still to come.
    awaits_value = False
    for option in options:
        flag, value = option[0], option[-1]
        if flag in ("-Xclang", "-Xpreprocessor"):
            takes_value = not awaits_value and bool(_DROPPED_WITH_VALUE.fullmatch(value))
            dropped = awaits_value or takes_value or bool(_DROPPED.fullmatch(value))
            awaits_value = takes_value
        elif flag == "-mllvm":
            is_value = awaits_value and not value.startswith("-")
            dropped = is_value or bool(_DROPPED_FOR_BACKEND.fullmatch(value))
            awaits_value = dropped and not is_value and "=" not in value
        else:
            dropped = any(f.fullmatch(flag) for f in (_DROPPED, _DROPPED_WITH_VALUE, _INPUT))
            awaits_value = False
        if not dropped:
            yield option


def _expand(flags: Iterable[str], folder: Path, depth: int) -> Iterator[str]:
    for flag in flags:
        if not flag.startswith("@"):
            yield flag
        elif depth == _DEEPEST_NESTING:
            raise InputError(f"the response file {flag[1:]} includes itself")
        else:
            yield from _expand(_words_in(folder / flag[1:], False), folder, depth + 1)


def _words_in(path: Path, comments: bool) -> list[str]:
    text = read_text(path).replace("\\\n", "")
    try:
        if "\0" in text:
            raise ValueError("it isn't text")
        return shlex.split(re.sub(r"(?m)^\s*#.*", "", text) if comments else text)
    except ValueError as error:
        raise InputError(f"can't read the flags in {path}: {str(error).lower()}") from None
