"""The fetched releases in the cache folder. A release's folder exists only when it is whole."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bpfspill.system.files import cache_folder


def store_folder() -> Path:
    return cache_folder() / "toolchains"


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def matches(version: str, wanted: str) -> bool:
    return f"{version}.".startswith(f"{wanted}.")


def installed() -> list[str]:
    """The full versions that are ready to use, oldest first."""
    names = [path.name for path in store_folder().glob("[0-9]*")]
    return sorted((n for n in names if re.fullmatch(r"\d+\.\d+\.\d+", n)), key=version_key)


@contextmanager
def staging(version: str) -> Iterator[Path]:
    """A path to work in, which no other process touches and which is gone afterwards."""
    import filelock

    store_folder().mkdir(parents=True, exist_ok=True)
    folder = store_folder() / f".{version}.partial"
    with filelock.FileLock(store_folder() / f".{version}.lock"):
        shutil.rmtree(folder, ignore_errors=True)  # Left by a process that was killed.
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove(version: str) -> None:
    with staging(version) as folder:
        if version in installed():
            (store_folder() / version).rename(folder)
