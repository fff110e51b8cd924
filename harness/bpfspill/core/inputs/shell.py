"""Splits a database's command into its programs' words. Nothing is run or expanded.

The format makes only `"` and `\\` special, so `-DSIZE=1<<10` and `-DSEP=';'` are plain words. Many
generators copy a shell's command line all the same, so these shell forms count too, where they
can't be part of a flag:

- `|`, `&&`, `;` and redirections at the start of a word, and the pipe of `-o -|`
- a `;` that ends a word with no `=` in it, as in `cd DIR;`
- single quotes around a word or a flag's value, unless they make a C character constant
"""

import re
from collections.abc import Iterable

from bpfspill.system.errors import InputError

_DOUBLE = r'"(?:[^"\\]++|\\.)*+"'
_CHARACTER = r"'(?:[^'\\]|\\[^']{1,3})'"
# What shlex.quote, Meson and ninja write, and a Makefile's -DNAME='"text"' or -I'a b'.
_OPENING = rf"""(?:-[IDU]|[^\s'"\\=]++=(?!{_CHARACTER}))?'[^']*+'"""
_QUOTED = rf"""{_OPENING}(?:'[^']*+'|{_DOUBLE}|\\.|[^\s'"\\])*+"""
_TOKEN = re.compile(
    rf"""(?P<dash>(?:-o)?-(?=\|))|(?P<operator>\|++|&&|;)|(?P<redirection>[\d&]?[<>]{{1,2}}&?\s*+)?
    (?:(?P<quoted>{_QUOTED})(?!\S)|(?P<plain>(?:[^\s"\\]++|\\.|{_DOUBLE})++))|(?P<stray>\S)""",
    re.DOTALL | re.VERBOSE,
)
_PART = rf"\\(?P<escaped>.)|(?P<double>{_DOUBLE})"
_PLAIN_PART = re.compile(_PART, re.DOTALL)
_QUOTED_PART = re.compile(rf"{_PART}|'(?P<single>[^']*+)'", re.DOTALL)
_LAST_WORD = re.compile(r"[^=]*[^=\\];")
_OPERATORS = ("|", "&&", ";")


def split_command(command: str) -> list[list[str]]:
    """The words of each program in a pipeline or a list, less redirections."""
    programs: list[list[str]] = [[]]
    for token in _TOKEN.finditer(command.replace("\\\n", "")):
        if token["stray"]:
            raise InputError(f"the command has a stray {token[0]} at column {token.start() + 1}")
        ends = bool(_LAST_WORD.fullmatch(token[0])) or (
            programs[-1] == ["cd"] and token[0].endswith(";")
        )
        if not (token["operator"] or token["redirection"]):
            parts = _QUOTED_PART if token["quoted"] else _PLAIN_PART
            programs[-1].append(parts.sub(_unquoted, token[0][:-1] if ends else token[0]))
        if token["operator"] or ends:
            programs.append([])
    return [words for words in programs if words]


def _unquoted(part: re.Match[str]) -> str:
    if part["double"]:
        return re.sub(r'\\([\\"$`])', r"\1", part[0][1:-1])
    return part["escaped"] or part["single"]


def split_arguments(arguments: Iterable[str]) -> list[list[str]]:
    """Some generators put a whole pipeline in the list form too."""
    programs: list[list[str]] = [[]]
    for word in arguments:
        if word in _OPERATORS:
            programs.append([])
        else:
            programs[-1].append(word)
    return [words for words in programs if words]
