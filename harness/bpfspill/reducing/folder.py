"""Where a reduction goes: always a folder of its own, so nothing is ever overwritten."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from bpfspill.system.errors import InputError


@contextmanager
def fresh_folder(out: Path | None) -> Iterator[Path]:
    """`out` if it is new or empty, else a new folder in it. One made in vain is removed."""
    made = None
    try:
        if out and out.is_dir() and not any(out.iterdir()):
            folder = out
        elif out and not out.exists():
            out.mkdir(parents=True)
            folder = made = out
        else:
            folder = made = _numbered(out or Path())
    except OSError as error:
        raise InputError(f"can't make a folder in {out or Path.cwd()}: {error.strerror}") from None
    try:
        yield folder
    finally:
        if made:
            with suppress(OSError):
                made.rmdir()


def _numbered(parent: Path) -> Path:
    for number in count(1):
        folder = parent / ("reduced" if number == 1 else f"reduced-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def write_new(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
