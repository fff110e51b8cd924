"""Where bpfspill keeps things, and how it reads and writes users' files."""

import os
from pathlib import Path
from typing import TextIO

from bpfspill.system.errors import InputError

MAX_INPUT_BYTES = 512 << 20


def cache_folder() -> Path:
    if chosen := os.environ.get("BPFSPILL_CACHE"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("bpfspill")


def require_file(path: Path) -> None:
    """Raises InputError unless `path` is a regular file within the size limit."""
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if size > MAX_INPUT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB")


def open_text(path: Path) -> TextIO:
    """A user's text file, without its byte-order mark and with plain line ends."""
    require_file(path)
    return path.open(encoding="utf-8-sig", errors="replace")


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def write_atomically(path: Path, content: str | bytes) -> None:
    """After any failure, `path` holds its old content or the new one, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with partial.open("xb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
