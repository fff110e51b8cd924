"""Parses a subcommand's words."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import NoReturn

from bpfspill.report.document import FORMATS
from bpfspill.system.errors import InputError


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def parse_command(
    name: str, summary: str, add_arguments: Callable[[ArgumentParser], None], words: list[str]
) -> Namespace:
    """The words after `--` are clang's, and arrive as `flags`."""
    parser = _Parser(
        prog=f"bpfspill {name}", description=summary.capitalize() + ".", allow_abbrev=False
    )
    add_arguments(parser)
    parser.add_argument("--format", type=str.lower, choices=FORMATS, default=FORMATS[0])
    split = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[:split])
    arguments.flags = tuple(words[split + 1 :])
    return arguments
