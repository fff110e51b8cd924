"""Finds the one half copy that leaves no sign in the object.

At an alignment of 512 or more, a copy of under two steps shrinks to a single move, or to none.
Such an alignment has to be asked for, so the source and its headers are searched for a request.
Conditionals are ignored: a false alarm only costs time.
"""

# pathlib is slow to import.
# ruff: noqa: PTH113, PTH116, PTH118, PTH120, PTH123
import os

from bpfspill.llvm.arguments import Arguments

_SMALLEST = 512
_MAX_LINE = 200
_WORD_BYTES = b"0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_TO_WORDS = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))


def may_ask_for_huge_alignment(command: Arguments, given: bytes | None) -> bool:
    """`given` is the source, if it came from standard input."""
    texts = _sources(command, given)
    arguments = [argument for text in texts for argument in _alignment_arguments(text)]
    if any(map(_is_huge, arguments)):
        return True
    words = {word for argument in arguments for word in _words(argument) if not word.isdigit()}
    lines = (line.split(None, 2) for text in texts for line in _after(text, b"#"))
    macros = (line[1:] for line in lines if len(line) == 3 and line[0] == b"define")
    return bool(words) and any(name in words and _is_huge(body) for name, body in macros)


def _sources(command: Arguments, given: bytes | None) -> list[bytes]:
    """The command line as directives, and each file that can be reached from it."""
    folders = [command.path(folder) for folder in command.values("-I", "-iquote", "-isystem")]
    files = [*command.values("-include"), *(command.inputs if given is None else [])]
    lines = [f'#include "{name}"' for name in files]
    lines += [f"#define {macro.replace('=', ' ', 1)}" for macro in command.values("-D")]
    found = [(command.path("."), os.fsencode("\n".join([*lines, ""])) + (given or b""))]
    asked, read = set[str](), set[tuple[int, int]]()
    for home, text in found:  # It grows on the way.
        paths = {os.path.join(f, name) for name in _includes(text) for f in [home, *folders]}
        for path in paths - asked:
            if os.access(path, os.R_OK) and os.path.isfile(path):
                state = os.stat(path)
                if (state.st_dev, state.st_ino) not in read:
                    read.add((state.st_dev, state.st_ino))
                    with open(path, "rb") as file:
                        found.append((os.path.dirname(path), file.read()))
        asked |= paths
    return [text for _, text in found]


def _includes(text: bytes) -> list[str]:
    lines = (line for line in _after(text, b"#") if b"include" in line and b"\0" not in line)
    parts = (line.replace(b"<", b'"').replace(b">", b'"').split(b'"') for line in lines)
    return [os.fsdecode(each[1]) for each in parts if each[1:]]


def _after(text: bytes, marker: bytes) -> list[bytes]:
    """The rest of the line after each occurrence."""
    found, at = [], text.find(marker)
    while at >= 0:
        at += len(marker)
        found.append(text[at : at + _MAX_LINE].partition(b"\n")[0])
        at = text.find(marker, at)
    return found


def _alignment_arguments(text: bytes) -> list[bytes]:
    """Of aligned, __aligned__, _Alignas, __builtin_assume_aligned and the like."""
    calls = (rest.partition(b"(") for rest in _after(text, b"lign"))
    spellings = (b"ed", b"ed__", b"as", b"_value")
    return [rest.partition(b")")[0] for name, _, rest in calls if name.strip() in spellings]


def _words(expression: bytes) -> list[bytes]:
    return expression.translate(_TO_WORDS).split()


def _is_huge(expression: bytes) -> bool:
    if b"<<" in expression or b"PAGE" in expression:
        return True
    numbers = (word.lower().rstrip(b"ul") for word in _words(expression))
    return any(
        int(number) >= _SMALLEST if number.isdigit() else number.startswith(b"0x")
        for number in numbers
    )
