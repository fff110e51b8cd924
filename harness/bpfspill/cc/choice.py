"""Which clang to run. Resolving a toolchain costs more than a compile, so the answer is kept."""

# pathlib is slow to import.
# ruff: noqa: PTH100, PTH110, PTH111, PTH113, PTH116, PTH118, PTH119, PTH123
import os
import sys
import time

from bpfspill.system.errors import InputError, ToolchainError

_OWN_NAME = "bpfspill-cc"
# The clangs that the bpfspill-cc processes above this one have started.
_CALLERS = "BPFSPILL_CC_CALLERS"
_FORMAT = "6"
_LATEST_SECONDS = 3600


class Clang:
    """Made of words, so that a note can hold it."""

    def __init__(
        self, path: str, spec: str, version: str, target: str, cpu: str, dumps: str
    ) -> None:
        self.path, self.spec = path, spec
        self.release = int(version.partition(".")[0])
        # A build of the user's own may be from before a change that its release has.
        self.is_snapshot = spec != version
        self.default_target, self.default_cpu = target, cpu
        # The moments at which a compile is to dump its IR; none if the release can't.
        self.dumps = dumps.split()


def is_nested() -> bool:
    """Whether a script that bpfspill-cc took for clang has started it again."""
    return _CALLERS in os.environ


def choose() -> Clang:
    """What BPFSPILL_CLANG names, else the clang on PATH, else the default release."""
    callers = os.environ.get(_CALLERS, "").split(os.pathsep)
    spec = os.environ.get("BPFSPILL_CLANG", "").strip()
    is_release = spec.lower() == "latest" or spec.replace(".", "").isdigit()
    if not spec:
        found = _on_path("clang", callers) or ""
    elif is_release:
        found = spec
    else:
        found = ("/" not in spec and _on_path(spec, callers)) or os.path.expanduser(spec)
        found = os.path.abspath(found) if os.path.exists(found) else found
        if found in callers or _is_this_program(found):
            raise InputError(f"BPFSPILL_CLANG={spec} leads back to {_OWN_NAME}; name a real clang")
    os.environ[_CALLERS] = os.pathsep.join(filter(None, [*callers, found]))
    return _remembered(found) or _resolve(found, is_default=not spec)


def _on_path(name: str, callers: list[str]) -> str | None:
    for folder in os.get_exec_path():
        path = os.path.abspath(os.path.join(folder, name))
        is_program = os.path.isfile(path) and os.access(path, os.X_OK)
        if is_program and path not in callers and not _is_this_program(path):
            return path
    return None


def _is_this_program(path: str) -> bool:
    real = os.path.realpath(path)
    return os.path.basename(real) == _OWN_NAME or real == os.path.realpath(sys.argv[0])


def _cache_folder() -> str:
    """`files.cache_folder` as it is on Linux, without the imports."""
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("BPFSPILL_CACHE") or os.path.join(shared, "bpfspill")


def _note_path(spec: str) -> str:
    digest = int.from_bytes(os.fsencode(spec), "big") % (2**89 - 1)
    return os.path.join(_cache_folder(), "cc", f"{digest:x}")


def _stamp(spec: str, clang: str) -> str:
    """Changes when the answer may: with the programs, the fetched releases or, for latest, time."""
    paths = (clang, spec if "/" in spec else os.path.join(_cache_folder(), "toolchains"))
    states = [os.stat(path) for path in paths if os.path.exists(path)]
    age = int(time.time()) // _LATEST_SECONDS if spec.lower() == "latest" else 0
    return ascii([_FORMAT, spec, age, [(s.st_ino, s.st_size, s.st_mtime_ns) for s in states]])


def _remembered(spec: str) -> Clang | None:
    try:
        with open(_note_path(spec), "rb") as note:
            stamp, *words = os.fsdecode(note.read()).split("\0")
        return Clang(*words) if stamp == _stamp(spec, words[0]) else None
    except (OSError, ValueError, IndexError):
        return None


def _resolve(spec: str, is_default: bool) -> Clang:
    from contextlib import suppress
    from pathlib import Path

    from bpfmodel.profile import Profile
    from bpfspill.core.fixes.miscompiles import Backend, moments_to_dump
    from bpfspill.llvm.toolchains import DEFAULT_RELEASE, expand_specs, resolve
    from bpfspill.system.files import write_atomically
    from bpfspill.system.process import run

    specs = [spec] if "/" in spec else expand_specs(spec or None)
    if len(specs) != 1:
        raise InputError(f"BPFSPILL_CLANG={spec} names {len(specs)} toolchains; it takes one")
    try:
        toolchain = resolve(specs[0])
    except ToolchainError:
        if not (is_default and spec):
            raise
        toolchain = resolve(DEFAULT_RELEASE)  # The clang on PATH has no BPF target.
    path = str(toolchain.clang)
    target, cpu = run([path, "-dumpmachine"]).text.strip(), toolchain.abilities.default_cpu
    # Clang does all the work, also where the spec names an llc.
    own_spec = path if toolchain.llc_is_backend else toolchain.spec
    profile = Profile(toolchain.release, cpu)
    backend = Backend(profile, profile.alu32, is_snapshot=own_spec != toolchain.version)
    words = [path, own_spec, toolchain.version, target, cpu, " ".join(moments_to_dump(backend))]
    note = "\0".join([_stamp(spec, path), *words])
    if "/" not in spec or not is_default or path == spec:
        with suppress(OSError):
            write_atomically(Path(_note_path(spec)), os.fsencode(note))
    return Clang(*words)
