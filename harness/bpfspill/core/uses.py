"""What is known of one function after one compile."""

from typing import NamedTuple

from bpfmodel.figures import Figures
from bpfmodel.outcome import OUTCOMES
from bpfspill.llvm.formats.frames import Variable


class Finding(NamedTuple):
    """Something wrong with a function. `line` is 0 where no source line is known."""

    # The outcome that it causes; "ok" for a warning.
    outcome: str
    message: str
    file: str = ""
    line: int = 0
    # The function that is called, for a libcall.
    callee: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else self.message


class Local(NamedTuple):
    """A slot in the frame. Variables that are never alive together may share one."""

    size: int
    # From r10, so negative.
    offset: int
    # Empty without debug info, and for the compiler's own temporaries.
    variables: tuple[Variable, ...] = ()

    @property
    def name(self) -> str:
        names = list(dict.fromkeys(variable.name for variable in self.variables))
        return "/".join(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"])


class Calls(NamedTuple):
    """A function's place in its object's call graph."""

    # What it calls, and the callbacks that run on top of its stack.
    callees: tuple[str, ...] = ()
    tail_calls: bool = False


class FunctionUse(NamedTuple):
    # Empty where the compile failed and no one function is to blame.
    name: str
    figures: Figures
    findings: tuple[Finding, ...] = ()
    # Where it is defined, if that is known.
    file: str = ""
    line: int = 0
    # Largest first. For an object, only the variables that its debug info puts in the frame.
    locals: tuple[Local, ...] | None = None
    # The bytes below the frame in which registers wait out a bpf_fastcall helper.
    saves: int | None = None
    calls: Calls = Calls()

    @property
    def outcome(self) -> str:
        return self.figures.outcome

    def with_findings(self, *findings: Finding) -> "FunctionUse":
        """Their outcomes join its problems."""
        faults = {*self.figures.problems, *(finding.outcome for finding in findings)} - {"ok"}
        problems = tuple(outcome for outcome in OUTCOMES if outcome in faults)
        figures = self.figures._replace(problems=problems)
        return self._replace(figures=figures, findings=(*self.findings, *findings))

    @property
    def used(self) -> int | None:
        """The bytes that count against the limit."""
        known = [size for size in (self.figures.stack, self.figures.frame) if size is not None]
        return max(known, default=None)

    @property
    def local_bytes(self) -> int | None:
        if self.locals is None or self.figures.frame is None:
            return None
        return sum(local.size for local in self.locals)
