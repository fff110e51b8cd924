"""What `check` and `predict` return."""

from typing import TYPE_CHECKING, NamedTuple

from bpfmodel.case import Case
from bpfmodel.figures import Figures
from bpfspill.core.disagreement import Disagreement

if TYPE_CHECKING:
    from bpfspill.core.oracle.kernel import Opinion


class IselCheck(NamedTuple):
    """The model's scheduler, run on the DAG in an isel log and held against that log's code."""

    # The LLVM that wrote the log; None if there is no log, or if a saved one doesn't say.
    llvm: str | None
    # "toolchain", "llvmlite" or "saved".
    source: str
    # Only a log from the very version under test bears on the result's verdict.
    counts: bool
    agrees: bool | None
    note: str = ""


class FrameBounds(NamedTuple):
    """What the model can say of a function with branches: least and most, both included."""

    frame: tuple[int, int]
    spill: tuple[int, int]
    peak_pressure: int


class Result(NamedTuple):
    """One function, on one release and CPU, with one fix."""

    input: str
    function: str
    llvm: str
    cpu: str
    fix: str
    real: Figures | None = None
    model: Figures | None = None
    disagreement: Disagreement | None = None
    # The case that the function is, or is recognised as.
    case: Case | None = None
    big_endian: bool = False
    # Whether the code was run and did right; None if it wasn't run.
    bytes_right: bool | None = None
    isel: IselCheck | None = None
    bounds: FrameBounds | None = None
    kernel: "Opinion | None" = None
    # The compiler's errors, what went wrong in execution, why it lies outside the model.
    notes: tuple[str, ...] = ()

    @property
    def agrees(self) -> bool | None:
        """None for what lies outside the model, and for a prediction alone."""
        if self.disagreement:
            return False
        if self.real is None:
            return self.isel.agrees if self.isel else None
        return True if self.model else None

    @property
    def figures(self) -> Figures | None:
        """The compiler's figures where there are any, else the model's."""
        return self.real or self.model


class Skipped(NamedTuple):
    """A combination that can't exist, or a source that the front end refuses."""

    input: str | None
    llvm: str
    cpu: str
    fix: str
    reason: str
    # Whether it is the input that is at fault.
    refused: bool = False


class Results(NamedTuple):
    results: list[Result]
    skipped: list[Skipped]

    @property
    def disagreements(self) -> list[Result]:
        return [result for result in self.results if result.agrees is False]
