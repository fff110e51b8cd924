"""What a compiler says on standard error: its errors, and whether it died."""

import re
from typing import NamedTuple

from bpfspill.system.process import Finished

_ERROR = re.compile(
    r"^(?:(?P<before>[^\n]*?):(?P<line>\d+):\d+: |[\w.+-]+: )?(?:fatal )?error: "
    r"(?:(?P<after>[^\n:]+):(?P<llc_line>\d+):\d+: )?(?:in function (?P<function>\S+) .*?\): )?"
    r"(?P<message>.*)$",
    re.MULTILINE,
)
_LLC_PREFIX = re.compile(r"^(?:.*?llc(?:-\d+)?: (?:error: )?)+(?=.*error: )")
_DEATH = re.compile(
    r"^(?:fatal error: error in backend: |LLVM ERROR: |\S+: \S+:\d+: .*(?=Assertion )"
    r"|(?=UNREACHABLE executed)|(?=Stack dump:)|\S+: error: (?=.* failed due to signal))(.*)",
    re.MULTILINE,
)
_LIBRARY_CALL = re.compile(r"call to built-in function '(.+?)' is not supported")


class Diagnostic(NamedTuple):
    """An error. `file` is empty and `line` 0 where the compiler names no place."""

    file: str
    line: int
    message: str
    function: str = ""

    @property
    def callee(self) -> str | None:
        """The library function that the backend refuses to call, if that is the complaint."""
        match = _LIBRARY_CALL.search(self.message)
        return match[1] if match else None

    @property
    def outcome(self) -> str:
        if "BPF stack limit" in self.message:
            return "over-limit"
        return "libcall" if self.callee else "rejected"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else self.message


def parse_errors(stderr: str) -> list[Diagnostic]:
    """Each distinct error, in order."""
    said = dict.fromkeys(line for line in stderr.split("\n") if "error: " in line)
    lines = (_LLC_PREFIX.sub("", line) for line in said)
    found = (
        Diagnostic(
            match["before"] or match["after"] or "",
            int(match["line"] or match["llc_line"] or 0),
            match["message"].strip(),
            match["function"] or "",
        )
        for match in map(_ERROR.match, lines)
        if match
    )
    return list(dict.fromkeys(found))


def cause_of_death(finished: Finished) -> str | None:
    """Why the compiler crashed, or None if it ran to its end, with errors or without."""
    if finished.exceeded:
        return f"stopped at the {finished.exceeded} limit"
    if finished.status == 0:
        return None
    if match := _DEATH.search(finished.stderr):
        return "the compiler crashed" if match[1] == "Stack dump:" else match[1].strip()
    return None if finished.status == 1 else f"the compiler ended with status {finished.status}"
