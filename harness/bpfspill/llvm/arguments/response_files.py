"""Reads in `@file` and `--config file`, as clang does."""

# ruff: noqa: PTH113, PTH118, PTH120, PTH123, PTH202
import os

from bpfspill.system.errors import InputError

MAX_WORDS = 100_000
_MAX_FILES = 1000
_MAX_BYTES = 64 << 20


def expand_response_files(words: list[str], folder: str = "") -> list[str]:
    """A word that names no readable file stays, as it does in clang."""
    expanded: list[str] = []
    pending, files = words[::-1], 0
    while pending:
        word = pending.pop()
        if not (word.startswith("@") and _is_readable(path := os.path.join(folder, word[1:]))):
            expanded.append(word)
            continue
        files += 1
        if files > _MAX_FILES:
            raise InputError(f"the response file {word[1:]} includes itself")
        pending += reversed(_split(_text(path)))
        if len(expanded) + len(pending) > MAX_WORDS:
            raise InputError(f"there are more than {MAX_WORDS:,} flags")
    return expanded


def configuration(path: str) -> list[str] | None:
    """The words of a configuration file, which may have comments and continued lines."""
    if not _is_readable(path):
        return None
    home = os.path.dirname(path)
    lines = _text(path).replace("\\\r\n", "").replace("\\\n", "").splitlines()
    words = (word for line in lines if not line.lstrip().startswith("#") for word in _split(line))
    return expand_response_files([word.replace("<CFGDIR>", home) for word in words], home)


def _is_readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _text(path: str) -> str:
    if os.path.getsize(path) > _MAX_BYTES:
        raise InputError(f"can't read the flags in {path}: it is over {_MAX_BYTES >> 20} MiB")
    with open(path, "rb") as file:
        data = file.read()
    is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))  # Clang takes UTF-16 too.
    text = data.decode("utf-16", "replace") if is_wide else os.fsdecode(data)
    if "\0" in text:
        raise InputError(f"can't read the flags in {path}: it isn't text")
    return text.removeprefix("\ufeff")


def _split(text: str) -> list[str]:
    """Unlike in a shell, a backslash escapes any character, within quotes of both kinds too."""
    words, word, quote = [], "", ""
    characters = iter(text)
    for character in characters:
        if character == "\\":
            word += next(characters, "\\")
        elif character == quote:
            quote = ""
        elif not quote and character in "'\"":
            quote = character
        elif quote or character not in " \t\r\n":
            word += character
        elif word:
            words.append(word)
            word = ""
    return [*words, word] if word else words
