"""Adds compiles to a compile_commands.json that other jobs of the build write too."""

import fcntl
import json
import os
from pathlib import Path

from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.arguments.response_files import expand_response_files
from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text, write_atomically

_IDENTITY = ("directory", "file", "output")


def record(database: str, clang: str, command: Arguments) -> None:
    """An earlier entry for the same file and output is replaced. A pipe can't be compiled again."""
    for each in command.split():
        ((source, kind),) = each.sources.items()
        is_pipe = source.startswith(("/dev/fd/", "/dev/std", "/proc/"))
        if kind != "assembly" and Path(each.path(source)).is_file() and not is_pipe:
            entry: dict[str, object] = {
                "directory": str(Path.cwd()),
                "file": source,
                "output": each.output,
                # A build often deletes its response files.
                "arguments": [clang, *expand_response_files(each.words)],
            }
            _add(database, entry)


def _add(database: str, entry: dict[str, object]) -> None:
    path = Path(database).resolve()
    if path.is_dir():
        path /= "compile_commands.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    # The file is replaced at each write, so it can't hold the lock itself.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        others = [e for e in _entries(path) if any(e.get(key) != entry[key] for key in _IDENTITY)]
        lines = ",\n".join(sorted(json.dumps(each) for each in [*others, entry]))
        write_atomically(path, f"[\n{lines}\n]\n")
    finally:
        os.close(folder)


def _entries(path: Path) -> list[dict[str, object]]:
    try:
        entries = json.loads((read_text(path).strip() if path.exists() else "") or "[]")
    except (ValueError, RecursionError):
        entries = None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} is not a compilation database, so it is left as it is")
    return entries
