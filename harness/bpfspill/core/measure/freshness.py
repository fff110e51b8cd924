"""Tells whether a compile would read the same files, with the same content, as it did before.

The compiler lists the files that it read. That misses a new header that would now be found first,
and one that `__has_include` would now see. So every name that those files ask for is also looked
up in every folder where the compiler could look.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bpfspill.llvm.arguments import Arguments, words_of
from bpfspill.llvm.compiler import Unit, run_clang
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import InputError
from bpfspill.system.files import require_file

ENVIRONMENT = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS")
_NAME = rb"""(?:<([^>\n\0]+)>|"([^"\n\0]+)")"""
_INCLUDE = re.compile(rb"#[ \t]*(?:include(?:_next)?|import|embed)\b[ \t]*" + _NAME + b"?")
_HAS_INCLUDE = re.compile(rb"__has_(?:include(?:_next)?|embed)\s*\(\s*" + _NAME)
# What looks at a file that the compiler doesn't list, each with a text that is quick to search for.
_OPAQUE = {
    b"__has_": re.compile(rb"__has_(?<!define __has_)(?:include(?:_next)?|embed)\s*\(\s*\w"),
    b".inc": re.compile(rb'\.inc(?:bin|lude)\s*\\?"'),
}
_DEPENDENCY = re.compile(r"(?:\\[ #]|[^\s])+")
_NO_BEARING_ON_SEARCH = ("-D", "-U", "-W", "-O", "-g", "-mcpu", "-mllvm", "-include", "-imacros")
_search_paths: dict[object, list[str]] = {}


class Reads(NamedTuple):
    """What one compile read, and where it searched. All paths are absolute."""

    files: tuple[str, ...]
    folders: tuple[str, ...] = ()


class Stamp(NamedTuple):
    reads: Reads
    digest: str


def dependency_flags(path: Path) -> tuple[str, ...]:
    return "-MD", "-MF", str(path), "-MT", "object"


def reads_of(toolchain: Toolchain, unit: Unit, dependencies: Path) -> Reads | None:
    """From the file that `dependency_flags` had written. None if that can't be known."""
    folder = os.fspath(unit.folder or Path.cwd())
    try:
        listed = os.fsdecode(dependencies.read_bytes()).replace("\\\n", " ").partition(":")[2]
    except OSError:
        return None
    names = [re.sub(r"\\([ #])", r"\1", n).replace("$$", "$") for n in _DEPENDENCY.findall(listed)]
    searched = _search_path(toolchain, unit)
    if not searched or unit.arguments.has("-working-directory", "-fmodules"):
        return None
    files = [*names, *(name for name in searched if not name.endswith("/"))]
    folders = ["", *(name for name in searched if name.endswith("/"))]
    return Reads(_within(folder, files), _within(folder, folders))


def files_named_in(flags: Iterable[str], folder: Path | None) -> tuple[str, ...]:
    """Such as a plugin, a profile or a precompiled header."""
    values = (flag.rpartition("=")[2] for flag in flags if not flag.startswith(("-D", "-I", "-W")))
    paths = _within(os.fspath(folder or Path.cwd()), (v for v in values if v[:1] not in "-"))
    return tuple(filter(os.path.isfile, paths))


def _within(folder: str, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.join(folder, name) for name in names))  # noqa: PTH118


def _search_path(toolchain: Toolchain, unit: Unit) -> list[str]:
    """The include folders, missing ones too, each with a slash; and any configuration files."""
    options = [
        o for o in Arguments(unit.flags).options if not o.name.startswith(_NO_BEARING_ON_SEARCH)
    ]
    language = "-xc++" if str(unit.source).endswith((".cc", ".cpp", ".cxx")) else "-xc"
    flags = (language, *words_of(options))
    key = toolchain.fingerprint, unit.folder, flags, *map(os.environ.get, ENVIRONMENT)
    if key not in _search_paths:
        empty = Unit(Path(os.devnull), flags, folder=unit.folder)
        log = run_clang(toolchain, empty, "-E", "-v").stderr
        listed, ended, _ = log.partition("search starts here:")[2].partition("End of search list")
        folders = re.findall(r"^ (.+)", listed, re.MULTILINE)
        folders += re.findall(r'^ignoring \w+ directory "(.+)"', log, re.MULTILINE)
        files = re.findall(r"^Configuration file: (.+)", log, re.MULTILINE)
        _search_paths[key] = [*(f"{folder}/" for folder in folders), *files] if ended else []
    return _search_paths[key]


class _Content(NamedTuple):
    digest: bytes
    asks_for: frozenset[str]
    # Whether an include's name comes from a macro.
    computes_names: bool


class Snapshot:
    """The files as one run sees them. Each is read once, however many compiles include it."""

    def __init__(self) -> None:
        self._began = time.time_ns()
        self._content = cache(_content_of)
        self._exists = cache(os.path.isfile)
        self._spellings = cache(_spellings_of)
        self._reachable = cache(self._reachable_from)

    def is_fresh(self, stamp: Stamp) -> bool:
        return self._survey(stamp.reads)[0] == stamp.digest

    def stamp(self, reads: Reads) -> Stamp | None:
        """None if a file has changed since the run began: the compiler may have seen either."""
        digest, found = self._survey(reads)
        with suppress(OSError):
            states = map(os.stat, {*reads.files, *found})
            if digest and all(state.st_ctime_ns < self._began for state in states):
                return Stamp(reads, digest)
        return None

    def _survey(self, reads: Reads) -> tuple[str | None, set[str]]:
        """A digest of the files' content, and of every file that one of their includes may mean."""
        digest = hashlib.sha256()
        found: set[str] = set()
        for path in reads.files:
            content = self._content(path)
            if not content:
                return None, found
            digest.update(content.digest)
            found |= self._reachable(path, reads.folders)
            if content.computes_names:
                names = (n for file in reads.files for n in self._spellings(file, reads.folders))
                found.update(filter(self._exists, _within(path.rpartition("/")[0], names)))
        digest.update(os.fsencode("\0".join(sorted(found))))
        return digest.hexdigest(), found

    def _reachable_from(self, path: str, folders: tuple[str, ...]) -> frozenset[str]:
        content = self._content(path)
        assert content
        names = content.asks_for | self._spellings(path, folders)
        places = (path.rpartition("/")[0], *folders) if folders else ()
        return frozenset(p for place in places for p in _within(place, names) if self._exists(p))


def _spellings_of(path: str, folders: tuple[str, ...]) -> frozenset[str]:
    """The names by which the search could have found the file."""
    plain = os.path.normpath(path)
    prefixes = (os.path.normpath(folder).rstrip("/") + "/" for folder in folders)
    return frozenset(plain.removeprefix(prefix) for prefix in prefixes if plain.startswith(prefix))


def _content_of(path: str) -> _Content | None:
    """None if it can't be read, or if there is no telling what it makes the compiler read."""
    try:
        require_file(Path(path))
        data = Path(path).read_bytes()
    except (OSError, InputError):
        return None
    if any(hint in data and pattern.search(data) for hint, pattern in _OPAQUE.items()):
        return None
    names = [angled or quoted for angled, quoted in _INCLUDE.findall(data)]
    if b"__has_" in data:
        names += [angled or quoted for angled, quoted in _HAS_INCLUDE.findall(data)]
    asks_for = frozenset(os.fsdecode(name) for name in names if name)
    return _Content(hashlib.sha256(data).digest(), asks_for, not all(names))
