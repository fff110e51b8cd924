"""Splits a shell command into its programs' words. Nothing is run or expanded."""

import re
import shlex
from collections.abc import Iterable

from bpfspill.system.errors import InputError

_TOKEN = re.compile(
    r"""(?P<redirection>\d?[<>]{1,2}&?\s*+)?"""
    r"""(?P<word>(?:[^\s'"\\|&;<>]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++)"""
    r"""|(?P<operator>[|&;]++)|(?P<stray>\S)""",
    re.DOTALL,
)
_OPERATORS = ("|", "&&", ";")


def split_command(command: str) -> list[list[str]]:
    """The words of each program in a pipeline or a list, less redirections."""
    programs: list[list[str]] = [[]]
    for token in _TOKEN.finditer(command.replace("\\\n", "")):
        word = token["word"]
        if token["stray"]:
            raise InputError(f"the command has a stray {token[0]} at column {token.start() + 1}")
        if token["operator"]:
            programs.append([])
        elif not token["redirection"]:
            programs[-1] += shlex.split(word) if re.search(r"""['"\\]""", word) else [word]
    return [words for words in programs if words]


def split_arguments(arguments: Iterable[str]) -> list[list[str]]:
    """Some generators put a whole pipeline in the list form too."""
    programs: list[list[str]] = [[]]
    for word in arguments:
        if word in _OPERATORS:
            programs.append([])
        else:
            programs[-1].append(word)
    return [words for words in programs if words]
