"""What `check` and `predict` return."""

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from bpfmodel.case import Case
from bpfmodel.figures import Figures
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.skipped import Skipped

if TYPE_CHECKING:
    from bpfspill.core.faults import Fault, Witness
    from bpfspill.core.oracle.kernel import Opinion


class Stage(StrEnum):
    """What becomes of a function, in order."""

    # Whether the backend takes its constructs at all.
    REFUSALS = "refusals"
    SELECTION = "selection"
    SCHEDULE = "schedule"
    ALLOCATION = "allocation"
    FRAME = "frame"
    EMISSION = "emission"
    # Whether the verifier's rules hold, call chains included.
    LOADING = "loading"
    EXECUTION = "execution"


class IselCheck(NamedTuple):
    """The model's scheduler, run on the DAG in an isel log and compared with that log's code."""

    # The LLVM that wrote the log; None if there is no log, or if a saved one doesn't say.
    llvm: str | None
    # "toolchain", "llvmlite" or "saved".
    source: str
    # Only a log from the very version under test bears on the result's verdict.
    counts: bool
    agrees: bool | None
    note: str = ""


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
    # The number of inputs that the code was run on, and the share of its instructions reached.
    executed: int = 0
    reached: float | None = None
    # Why it wasn't run, if it was to be.
    not_run: str = ""
    isel: IselCheck | None = None
    kernel: "Opinion | None" = None
    # The compiler's, the most severe first.
    faults: "tuple[Fault, ...]" = ()
    # The stages that the model foresaw, each from the one before. The others were only observed.
    predicted: tuple[Stage, ...] = ()
    # Why the model makes no prediction, if it was asked for one.
    outside: str = ""
    remarks: tuple[str, ...] = ()
    # What a database's command writes, which tells two compiles of one file apart.
    output: str = ""

    @property
    def agrees(self) -> bool | None:
        """None for a prediction alone, and where the outcome isn't the model's to foresee."""
        if self.disagreement:
            return False
        if self.real is None:
            return self.isel.agrees if self.isel else None
        return True if self.model and self.model.problems == self.real.problems else None

    @property
    def witness(self) -> "Witness | None":
        return next((fault.witness for fault in self.faults if fault.witness), None)

    @property
    def bytes_right(self) -> bool | None:
        """Whether the code did right on every input; None if it wasn't run."""
        return self.witness is None if self.executed else None

    @property
    def observed(self) -> tuple[Stage, ...]:
        return tuple(stage for stage in Stage if self.real and stage not in self.predicted)

    @property
    def figures(self) -> Figures | None:
        """The compiler's figures where there are any, else the model's."""
        return self.real or self.model

    def without_schedules(self) -> "Result":
        real, model = (
            side and side._replace(schedule=None, accesses=None) for side in (self.real, self.model)
        )
        return self._replace(real=real, model=model)

    @property
    def is_case(self) -> bool:
        """Whether the input was a case, and not a file that is recognised as one."""
        return self.case is not None and self.input == str(self.case)

    @property
    def fault_notes(self) -> list[str]:
        """The faults that the figures don't show by themselves, in words."""
        return [str(fault) for fault in self.faults if not fault.kind.is_in_figures]

    @property
    def notes(self) -> tuple[str, ...]:
        outside = [f"outside the model: {self.outside}"] if self.outside else []
        return (*self.fault_notes, *self.remarks, *outside)


Verdicts = list[Result | Skipped]


class Results(NamedTuple):
    results: list[Result]
    skipped: list[Skipped]

    @property
    def disagreements(self) -> list[Result]:
        return [result for result in self.results if result.agrees is False]
