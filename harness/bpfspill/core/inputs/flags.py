"""Takes out of a user's clang flags all that doesn't bear on the code, above all other outputs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bpfspill.llvm.arguments import INPUT, Arguments, Option, words_of
from bpfspill.llvm.arguments.options import ASSEMBLY_SUFFIXES, COMPILED_SUFFIXES
from bpfspill.system.errors import InputError
from bpfspill.system.files import require_file

# These are matched against the driver's options and against the words that it hands on.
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
_RUNS_CODE = re.compile(
    r"-f(pass-)?plugin=.*|--?load(-pass-plugin)?(=.*)?|--config-\w+-dir=.*|@.*|-Xarch_.*"
    r"|--(offload|cuda|hip|[\w-]+-arch-tool).*|-fopenmp-targets=.*"
    r"|(-x|--language=)(?!(c|c\+\+|(c\+\+-)?cpp-output|ir|assembler(-with-cpp)?|none)$).+"
)
# Other passes and options of opt's can write files.
_PASS = r"default<O[0-3sz]>|bpf-[\w-]+(<[\w;-]*>)?|sroa|mem2reg|inline|instcombine|simplifycfg"
_OPT_OPTION = re.compile(
    rf"--?(O[0-3sz]|mtriple=[\w-]+|mcpu=\w+|bpf-[\w-]+(=\w+)?|passes=(?:(?:{_PASS})(?:,|$))+)"
)
_HANDED_ON = ("-Xclang", "-Xpreprocessor", "-mllvm")


def sanitise_flags(flags: Sequence[str], folder: Path | None = None) -> tuple[str, ...]:
    """The flags with response files read in, less inputs, outputs, and what picks the action."""
    options = Arguments(flags, folder).options
    for option in options:
        _require_whole(option, folder or Path())
    return tuple(words_of(list(_kept(_spelled_out(options)))))


def code_runners(flags: Sequence[str]) -> list[str]:
    """The flags with which the compiler would load a plugin or start another program."""
    spelled = (
        option.value if option.name in _HANDED_ON else _as_one_word(option)
        for option in _spelled_out(Arguments(flags).options)
    )
    return [flag for flag in spelled if _RUNS_CODE.fullmatch(flag)]


def opt_options(words: Sequence[str]) -> tuple[str, ...]:
    """Those of an opt command that choose what it does. Raises InputError for any unsafe one."""
    options = tuple(w for w in words if w.startswith("-") and w not in ("-", "-o", "-S"))
    if unknown := [word for word in options if not _OPT_OPTION.fullmatch(word)]:
        raise InputError(f"opt {unknown[0]} can't be replayed; give the IR instead")
    return options


def _require_whole(option: Option, folder: Path) -> None:
    if option.lacks_value:
        raise InputError(f"the flag {option.words[0]} lacks its value")
    # A file of flags that is still named here couldn't be read in.
    unread = [word[1:] for word in option.words if word.startswith("@")]
    for name in [option.value] if option.name == "--config" and "/" in option.value else unread:
        require_file(folder / name)
        raise InputError(f"can't read the flags in {folder / name}")


def _spelled_out(options: Iterable[Option]) -> Iterator[Option]:
    """With each word that is handed on as an option of its own."""
    for option in options:
        if option.name == "-Wp,":
            # To a preprocessor, -MD takes the name of the file to write.
            passed = ("-MF" if w in ("-MD", "-MMD") else w for w in option.value.split(","))
            yield from (Option("-Xpreprocessor", w, ["-Xpreprocessor", w]) for w in passed)
        elif option.name in _HANDED_ON:
            yield Option(option.name, option.value, [option.name, option.value])
        else:
            yield option


def _as_one_word(option: Option) -> str:
    return ("=" if option.words[0].startswith("--") else "").join(option.words)


def _kept(options: Iterable[Option]) -> Iterator[Option]:
    # Whether the last word that was handed on was dropped, and its value is still to come.
    awaits_value = False
    for option in options:
        value = option.value
        if option.name == "-mllvm":
            is_value = awaits_value and not value.startswith("-")
            dropped = is_value or bool(_DROPPED_FOR_BACKEND.fullmatch(value))
            awaits_value = dropped and not is_value and "=" not in value
        elif option.name in _HANDED_ON:
            takes_value = not awaits_value and bool(_DROPPED_WITH_VALUE.fullmatch(value))
            dropped = awaits_value or takes_value or bool(_DROPPED.fullmatch(value))
            awaits_value = takes_value
        elif option.name == INPUT:
            # Any other file may be the value of an option that the reader doesn't know.
            dropped = value == "-" or value.endswith((*COMPILED_SUFFIXES, *ASSEMBLY_SUFFIXES, ".o"))
            awaits_value = False
        else:
            dropped = any(f.fullmatch(option.words[0]) for f in (_DROPPED, _DROPPED_WITH_VALUE))
            awaits_value = False
        if not dropped:
            yield option
