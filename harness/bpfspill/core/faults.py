"""What is wrong with a function, as data. Verdicts rest on these fields, never on a message."""

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from bpfmodel.outcome import Outcome

if TYPE_CHECKING:
    from bpfmodel.figures import Figures

_LARGEST_FRAME = 1 << 15
_UNRUNNABLE: dict[str, str] = {
    Outcome.CRASH: "the compiler crashed",
    Outcome.TIMEOUT: "the compile didn't end",
    Outcome.REJECTED: "the backend refused its code",
    Outcome.LIBCALL: "it needs a library function",
}


class Kind(Enum):
    """Each has a label, which reports and stored findings use, and the outcome that it causes."""

    CRASH = "crash", Outcome.CRASH
    TIMEOUT = "timeout", Outcome.TIMEOUT
    BACKEND_ERROR = "backend error", Outcome.REJECTED

    # Found by running the code.
    STRAY_ACCESS = "stray access", Outcome.MISCOMPILE
    WRONG_BYTES = "wrong bytes", Outcome.MISCOMPILE
    WRONG_RESULT = "wrong result", Outcome.MISCOMPILE

    # The known miscompiles.
    HALF_COPY = "half copy", Outcome.MISCOMPILE
    LOST_STORE = "lost store", Outcome.MISCOMPILE
    FOLDED_GLOBAL = "folded global", Outcome.MISCOMPILE
    WIDE_CONSTANT_STORE = "wide constant store", Outcome.MISCOMPILE
    LOST_SIGN = "lost sign", Outcome.MISCOMPILE
    ATOMIC_WITHOUT_FETCH = "atomic without fetch", Outcome.MISCOMPILE
    SELECT_IMMEDIATE = "select immediate", Outcome.MISCOMPILE
    SPLIT_MIN_MAX = "split min/max", Outcome.MISCOMPILE
    DROPPED_EXTENSION = "dropped extension", Outcome.MISCOMPILE
    DROPPED_MASK = "dropped mask", Outcome.MISCOMPILE
    UNEXTENDED_ASM_RESULT = "unextended asm result", Outcome.MISCOMPILE
    UNSAVED_REGISTER = "unsaved register", Outcome.MISCOMPILE
    WRAPPED_JUMP = "wrapped jump", Outcome.MISCOMPILE
    RELOCATION_AS_ADDRESS = "relocation as address", Outcome.MISCOMPILE
    CAPTURED_LIBCALL = "captured libcall", Outcome.MISCOMPILE
    CAPTURED_IDIOM = "captured idiom", Outcome.MISCOMPILE
    LOST_LOOP_BOUND = "lost loop bound", Outcome.MISCOMPILE

    REPORTED_CALL = "reported call", Outcome.LIBCALL
    SILENT_CALL = "silent call", Outcome.LIBCALL

    # What the verifier refuses.
    MISALIGNED_STACK_ACCESS = "misaligned stack access", Outcome.UNLOADABLE
    ACCESS_ABOVE_FRAME = "access above the frame", Outcome.UNLOADABLE
    ESCAPING_STACK_POINTER = "escaping stack pointer", Outcome.UNLOADABLE
    STACK_ARITHMETIC = "stack pointer arithmetic", Outcome.UNLOADABLE
    TRUNCATED_PACKET_POINTER = "truncated packet pointer", Outcome.UNLOADABLE
    UNREACHABLE_CODE = "unreachable code", Outcome.UNLOADABLE
    STRAY_JUMP = "stray jump", Outcome.UNLOADABLE
    CERTAIN_TRAP = "certain trap", Outcome.UNLOADABLE
    STACK_ARGUMENTS = "stack arguments", Outcome.UNLOADABLE
    RESULT_PAIR = "result pair", Outcome.UNLOADABLE
    INDIRECT_CALL = "indirect call", Outcome.UNLOADABLE
    INDIRECT_JUMP = "indirect jump", Outcome.UNLOADABLE
    TAIL_CALL_IN_CALLBACK = "tail call in a callback", Outcome.UNLOADABLE

    LARGE_LOCALS = "large locals", Outcome.OVER_LIMIT
    LARGE_SPILLS = "large spills", Outcome.OVER_LIMIT
    # The frame fits, and the code reaches below it.
    HIDDEN_SAVES = "hidden saves", Outcome.OVER_LIMIT
    # The frame and the direct accesses fit, and a pointer is moved below the limit.
    DEEP_POINTER = "deep pointer", Outcome.OVER_LIMIT
    CALL_CHAIN = "call chain", Outcome.OVER_LIMIT
    TOO_MANY_FRAMES = "too many frames", Outcome.OVER_LIMIT

    # What fills the registers.
    SCATTER_SPILL = "scatter spill", Outcome.SPILLS
    GATHER_SPILL = "gather spill", Outcome.SPILLS
    MEMMOVE_SPILL = "memmove spill", Outcome.SPILLS
    COPY_SPILL = "copy spill", Outcome.SPILLS
    CONSTANT_SPILL = "constant spill", Outcome.SPILLS
    # Values that the program computes with, which no better schedule of a copy would free.
    LIVE_VALUES = "live values", Outcome.SPILLS

    WARNING = "warning", Outcome.OK

    def __init__(self, label: str, outcome: Outcome) -> None:
        self.label = label
        self.outcome = outcome

    @property
    def is_of_chain(self) -> bool:
        return self in (Kind.CALL_CHAIN, Kind.TOO_MANY_FRAMES, Kind.TAIL_CALL_IN_CALLBACK)

    @property
    def is_in_figures(self) -> bool:
        """Whether a function's stack and spill bytes already tell of it."""
        return self.outcome == Outcome.SPILLS or self in (Kind.LARGE_LOCALS, Kind.LARGE_SPILLS)


class Witness(NamedTuple):
    """A run on which the code goes wrong, in words."""

    input: str
    # The first thing that differs: the result, some bytes of memory, or a call.
    right: str
    wrong: str
    # Which of the function's runs it was, from 0.
    number: int = 0

    def __str__(self) -> str:
        return f"{self.wrong}, but the right outcome is {self.right}, given {self.input}"


class Fault(NamedTuple):
    kind: Kind
    # Empty where no one function is to blame.
    function: str
    # For a person to read.
    message: str
    # The place in the source. `line` is 0 where none is known.
    file: str = ""
    line: int = 0
    callee: str | None = None
    # The compiler's own words, if it reported the fault.
    text: str = ""
    # The pass that was running when the compiler crashed.
    llvm_pass: str = ""
    # The first version of Linux that doesn't refuse it, such as "6.9".
    lifted_in: str | None = None
    witness: Witness | None = None

    @property
    def outcome(self) -> Outcome:
        return self.kind.outcome

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else self.message


def why_unrunnable(figures: "Figures") -> str:
    """Empty unless the function has no code worth running."""
    problems = figures.problems
    # Clang refuses such a frame. Its offsets wrap only because we raised the limit to measure it.
    if (figures.frame or 0) > _LARGEST_FRAME and Outcome.OVER_LIMIT in problems:
        return "its frame is larger than an instruction can address"
    return next((_UNRUNNABLE[each] for each in problems if each in _UNRUNNABLE), "")
