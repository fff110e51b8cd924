"""Reads how an LLVM test is compiled out of its RUN lines. No program that they name is run."""

import re
from collections.abc import Iterator

from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.flags import opt_options, sanitise_flags
from bpfspill.core.inputs.shell import split_command
from bpfspill.llvm.arguments import Arguments, is_bpf
from bpfspill.llvm.arguments.llc import clang_flags
from bpfspill.llvm.compiler import backend_flags
from bpfspill.system.files import read_text

_RUN = re.compile(r"^[ \t]*;+[ \t]*RUN:(.*)", re.MULTILINE)
_TRIPLE = re.compile(r'^target triple = "(.*)"', re.MULTILINE)
_CHECKER = re.compile(r"\bFileCheck\b.*")
_PREFIXES = ("not", "--crash")
# Of llc's other options, only the backend's own bear on the code. The rest choose what is printed.
_BACKEND_OPTION = re.compile(r"--?(disable-)?bpf-[\w-]+(=\w+)?")


def run_entries(entry: Entry) -> list[Entry]:
    """One for each RUN line of a .ll file that compiles it for BPF; else the entry as it is.

    An llc that doesn't read the file itself reads what the last opt made of it.
    """
    if entry.path.suffix.lower() != ".ll":
        return [entry]
    text = read_text(entry.path)
    written = _TRIPLE.search(text)
    own = written[1] if written else "bpf"
    found: dict[Entry, Entry] = {}
    opt: list[str] | None = None
    for number, line in enumerate(_lines(text), 1):
        for position, words in enumerate(split_command(line)):
            tool, *rest = [word for word in words if word not in _PREFIXES] or [""]
            if tool == "opt":
                opt = rest
            elif tool == "llc":
                is_first = not position and "%s" in line
                if run := _compile(entry, own, None if is_first else opt, rest):
                    found.setdefault(run, run._replace(output=f"RUN{number}"))
    return [*found.values()] if len(found) > 1 else [*found] or [entry]


def _lines(text: str) -> Iterator[str]:
    """Up to any FileCheck. A line that ends in a backslash goes on in the next."""
    joined = ""
    for line in map(str.strip, _RUN.findall(text)):
        joined += " " + line.removesuffix("\\")
        if not line.endswith("\\"):
            yield _CHECKER.sub("", joined)
            joined = ""


def _compile(entry: Entry, triple: str, opt: list[str] | None, llc: list[str]) -> Entry | None:
    options = None if opt is None else opt_options(opt)
    for option in options or ():
        if option.lstrip("-").startswith("mtriple="):
            triple = option.partition("=")[2]
    spelled = Arguments(clang_flags(llc, triple))
    if not is_bpf(spelled.target):
        return None
    kept = [each for each in spelled.backend_options if _BACKEND_OPTION.fullmatch(each)]
    flags = sanitise_flags([*spelled.without("-mllvm"), *backend_flags(*kept)])
    if options is None:
        return entry._replace(flags=flags)
    return entry._replace(llc_flags=flags, opt_options=options)
