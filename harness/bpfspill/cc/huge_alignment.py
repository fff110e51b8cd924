"""Finds the one half copy that leaves no sign in the object.

At an alignment of 512 or more, a copy of under two steps shrinks to a single move, or to none.
Such an alignment has to be asked for, so the source and its headers are searched for a request.
Conditionals are ignored: a false alarm only costs time.
"""

# pathlib is slow to import.
# ruff: noqa: PTH113, PTH118, PTH120, PTH123
import os

from bpfspill.cc.arguments import Command

_SMALLEST = 512
_MAX_ARGUMENT = 200
_WORD_BYTES = b"0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_TO_WORDS = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))


def may_ask_for_huge_alignment(command: Command, given: bytes | None) -> bool:
    """`given` is the source, if it came from standard input."""
    folders = [command.path(folder) for folder in command.values("-I", "-iquote", "-isystem")]
    source = command.path(command.inputs[0])
    forced = b"".join(b'#include "%s"\n' % os.fsencode(h) for h in command.values("-include"))
    flags = os.fsencode(" ".join(command.values("-D")))
    texts = [(command.path("."), b"\n".join([forced, flags, given or b""]))]
    pending, seen = [source] if given is None else [], set()
    names: set[bytes] = set()
    defined: list[bytes] = []
    while texts or pending:
        if not texts:
            path = os.path.realpath(pending.pop())
            if path not in seen and os.path.isfile(path) and os.access(path, os.R_OK):
                seen.add(path)
                with open(path, "rb") as file:
                    texts.append((os.path.dirname(path), file.read()))
            continue
        home, text = texts.pop()
        for argument in _alignment_arguments(text):
            if _is_huge(argument):
                return True
            names.update(argument.translate(_TO_WORDS).split())
        for directive in _after(text, b"#"):
            word, _, rest = directive.strip().replace(b"\t", b" ").partition(b" ")
            if word == b"define":
                defined.append(rest.strip())
            elif word.startswith(b"include"):
                name = directive.replace(b"<", b'"').replace(b">", b'"').split(b'"')[1:2]
                paths = (os.path.join(f, os.fsdecode(n)) for n in name for f in [home, *folders])
                pending += [path for path in paths if os.path.isfile(path)]
    defined += [os.fsencode(macro).replace(b"=", b" ", 1) for macro in command.values("-D")]
    macros = (macro.partition(b" ") for macro in defined)
    return any(name in names and _is_huge(body) for name, _, body in macros)


def _after(text: bytes, marker: bytes) -> list[bytes]:
    """The rest of the line after each occurrence."""
    found, at = [], text.find(marker)
    while at >= 0:
        at += len(marker)
        found.append(text[at : at + _MAX_ARGUMENT].partition(b"\n")[0])
        at = text.find(marker, at)
    return found


def _alignment_arguments(text: bytes) -> list[bytes]:
    """Of aligned, __aligned__, _Alignas, __builtin_assume_aligned and the like."""
    calls = (rest.partition(b"(") for rest in _after(text, b"lign"))
    spellings = (b"ed", b"ed__", b"as", b"_value")
    return [rest.partition(b")")[0] for name, _, rest in calls if name.strip() in spellings]


def _is_huge(expression: bytes) -> bool:
    if b"<<" in expression or b"PAGE" in expression:
        return True
    numbers = (word.lower().rstrip(b"ul") for word in expression.translate(_TO_WORDS).split())
    return any(
        int(number) >= _SMALLEST if number.isdigit() else number.startswith(b"0x")
        for number in numbers
    )
