"""Reads the BPF compiles out of a compile_commands.json. No program that it names is run."""

import json
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bpfspill.core.inputs.entries import Entry, Failure, shown
from bpfspill.core.inputs.flags import code_runners, expanded, harmless, options_of
from bpfspill.core.inputs.shell import split_arguments, split_command
from bpfspill.llvm.compiler import backend_flags
from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text, require_file

_TOOL = re.compile(
    r"(?:(?P<target>.+?)-)??(?P<name>clang(?:\+\+)?|gcc|[gc]\+\+|cc|llc|opt|llvm-dis)(?:-[\d.]+)?"
)
_BPF = re.compile(r"bpf(e[lb]|_[lb]e)?(-.*)?")
_SUFFIXES = (".c", ".i", ".cc", ".cpp", ".cxx", ".s", ".S", ".ll", ".bc")
_LLC_VALUED = ("-o", "-march", "-mtriple", "-mcpu", "-mattr", "-filetype")
_OPT_OPTION = re.compile(r"--?(O[0-3sz]|mtriple=[\w-]+|passes=default<O[0-3sz]>)")


class Database(NamedTuple):
    entries: list[Entry]
    failures: list[Failure]
    # How many entries compile for something other than BPF.
    other_targets: int


class _Step(NamedTuple):
    """One program of a command. Wrappers such as ccache are taken off."""

    tool: str
    # From a name such as bpfel-clang.
    target: str
    words: list[str]


def read_database(path: Path, flags: Sequence[str] = ()) -> Database:
    """`flags` follow each entry's own. A broken entry costs only itself."""
    try:
        records = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(records, list):
        raise InputError(f"{path} is not a compilation database: it holds no list of entries")
    entries, failures, other_targets = [], [], 0
    home = path.absolute().parent
    for number, record in enumerate(records, 1):
        try:
            if entry := _entry(record, home, flags):
                entries.append(entry)
            else:
                other_targets += 1
        except InputError as error:
            file = record.get("file") if isinstance(record, dict) else None
            place = f"{shown(path)}, entry {number}"
            failures.append(Failure(f"{place} ({file})" if _is_text(file) else place, str(error)))
    return Database(entries, failures, other_targets)


def _entry(record: object, home: Path, extra: Sequence[str]) -> Entry | None:
    if not isinstance(record, dict):
        raise InputError("it is not a JSON object")
    folder, file = home / _field(record, "directory"), _field(record, "file")
    programs = _programs(record)
    steps = list(map(_step, programs))
    start = _compiler_among(steps)
    for words in programs[:start]:
        folder /= words[-1] if words[0] == "cd" else ""
    del steps[:start]
    first = steps[0]
    if first.tool in ("gcc", "g++"):
        if first.target:
            raise InputError("it is built with GCC; give its object instead")
        return None
    words = expanded(first.words, folder)
    if not first.tool and not any(file.rpartition("/")[2] in word for word in words):
        raise InputError("its command names no compiler, and doesn't name its file")
    llc = next((step for step in steps if step.tool == "llc"), None)
    target = _target(words) or first.target
    llc_flags = _llc_flags(expanded(llc.words, folder), target) if llc else None
    if "-cc1" in words or not _BPF.fullmatch(_target(llc_flags) if llc_flags else target):
        return None
    spelling = next((word for word in words if _is_same(folder, word, file)), file)
    path = _source(folder, file)
    if first is llc:
        return Entry(path, spelling, folder, (), llc_flags)
    # Without these, clang doesn't optimise, and compiles for the machine that it runs on.
    implied = ("-O0", f"--target={target or platform.machine() + '-linux-gnu'}")
    own = harmless([word for word in words if word != spelling])
    _refuse_what_runs([*own, *(llc_flags or ())], extra)
    flags = (*(flag for flag in implied if not _is_overridden(flag, own)), *own, *extra)
    if llc_flags:
        return Entry(path, spelling, folder, flags, (*llc_flags, *_for_llc(extra)), _opt(steps))
    if "-emit-llvm" in words:  # Its llc ran later, and went unrecorded.
        return Entry(path, spelling, folder, flags, (f"--target={target}", *_for_llc(flags)))
    return Entry(path, spelling, folder, flags)


def _is_text(value: object) -> bool:
    """Whether it can be a path or a program's argument."""
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def _field(record: dict[str, object], key: str) -> str:
    if key not in record:
        raise InputError(f'it has no "{key}"')
    if not record[key] or not _is_text(record[key]):
        raise InputError(f'its "{key}" is not a usable string')
    return str(record[key])


def _programs(record: dict[str, object]) -> list[list[str]]:
    if "arguments" in record:
        arguments = record["arguments"]
        if not isinstance(arguments, list) or not all(map(_is_text, arguments)):
            raise InputError('its "arguments" is not a list of strings')
        programs = split_arguments(arguments)
    elif "command" in record:
        programs = split_command(_field(record, "command"))
    else:
        raise InputError('it has neither "arguments" nor "command"')
    if not programs:
        raise InputError("its command is empty")
    return programs


def _step(words: list[str]) -> _Step:
    for index, word in enumerate(words):
        if word.startswith("-") or words[0] in ("cd", "echo", "mkdir", "rm"):
            break
        if "=" not in word and (tool := _TOOL.fullmatch(word.rpartition("/")[2])):
            target = tool["target"] if _BPF.fullmatch(tool["target"] or "") else ""
            return _Step(tool["name"], target, words[index + 1 :])
    return _Step("", "", words[1:])


def _compiler_among(steps: list[_Step]) -> int:
    """The first that has a compiler's name, or that is given a target; else the last."""
    for index, step in enumerate(steps):
        if step.tool or any(word.startswith(("-target", "--target=")) for word in step.words):
            return index
    return len(steps) - 1


def _target(flags: Sequence[str]) -> str:
    named = [o[-1] for o in options_of(flags) if o[0] == "-target" or o[0].startswith("--target=")]
    return named[-1].removeprefix("--target=") if named else ""


def _is_same(folder: Path, word: str, file: str) -> bool:
    if not word.endswith(file.rpartition("/")[2]) or word.startswith("-"):
        return False
    return os.path.normpath(folder / word) == os.path.normpath(folder / file)


def _source(folder: Path, file: str) -> Path:
    if not os.path.isdir(folder):  # noqa: PTH112  # Path.is_dir raises on a name that is too long.
        raise InputError(f"its directory {folder} doesn't exist")
    if not file.endswith(_SUFFIXES):
        raise InputError(f"its file is not a source ({', '.join(_SUFFIXES)})")
    require_file(folder / file)
    return folder / file


def _is_overridden(implied: str, flags: Sequence[str]) -> bool:
    return (
        any(flag.startswith("-O") for flag in flags) if implied == "-O0" else bool(_target(flags))
    )


def _refuse_what_runs(flags: Sequence[str], allowed: Sequence[str]) -> None:
    for flag in flags:
        if flag.startswith(("$(", "`")) or (flag.startswith("-I") and re.search(r"\$\(|`", flag)):
            raise InputError(f"{flag} needs a shell, and none is run")
    for flag in code_runners(flags):
        if flag not in code_runners(allowed):
            raise InputError(f"{flag} could run other code; to allow it, give it after `--` too")


def _llc_flags(words: list[str], target: str) -> tuple[str, ...]:
    """llc's options as clang's flags, starting with the target."""
    flags: list[str] = []
    arch = ""
    remaining = iter(words)
    for word in remaining:
        name, equals, value = ("-" + word.lstrip("-")).partition("=")
        if name in _LLC_VALUED and not equals:
            value = next(remaining, "")
        if name == "-march":
            arch = value
        elif name == "-mtriple":
            target = value
        elif name == "-mcpu" or re.fullmatch("-O[0-3]", name):
            flags.append(f"{name}={value}" if name == "-mcpu" else name + value)
        elif name == "-mattr":
            for feature in value.split(","):
                signed = feature if feature.startswith(("+", "-")) else f"+{feature}"
                flags += ["-Xclang", "-target-feature", "-Xclang", signed]
        elif word.startswith("-") and name not in (*_LLC_VALUED, "-"):
            flags += backend_flags(word)
    return harmless([f"--target={arch or target}", *flags])


def _for_llc(flags: Sequence[str]) -> list[str]:
    """Those of clang's flags that are meant for the backend."""
    options = options_of(flags)
    return [w for o in options if o[0] == "-mllvm" or o[0].startswith("-mcpu=") for w in o]


def _opt(steps: list[_Step]) -> tuple[str, ...] | None:
    """The options of the opt between clang and llc, if there is one."""
    options = None
    for step in steps[1 : [step.tool for step in steps].index("llc")]:
        if step.tool == "opt" and options is None:
            options = tuple(
                w for w in step.words if w.startswith("-") and w not in ("-", "-o", "-S")
            )
            if unknown := [word for word in options if not _OPT_OPTION.fullmatch(word)]:
                raise InputError(f"opt {unknown[0]} can't be replayed; give the IR instead")
        elif step.tool != "llvm-dis":
            raise InputError("a step between clang and llc can't be replayed; give the IR instead")
    return options
