"""What two faults with one outcome share only if they are the same fault."""

import re

from bpfmodel.case import Case
from bpfspill.bisecting.badness import depth
from bpfspill.bisecting.observing import Subject, case_results, unit_of
from bpfspill.checking.setup import Setup
from bpfspill.core.compare.results import Result
from bpfspill.core.fixes.apply import prepare
from bpfspill.fuzzing.cause import cause_of
from bpfspill.llvm.compiler import backend_log, machine_ir
from bpfspill.llvm.formats.mir import parse_function, split_functions
from bpfspill.llvm.toolchains import Toolchain

DISAGREEMENT = "disagreement"
_CALL = re.compile(
    r"(?:built-in function '|needs a call to )(\w+)|(?:calls|made up a call to) (\w+)"
)
# Paths, addresses, numbers and quoted names differ between hits on one fault.
_PARTICULARS = re.compile(r"\S*/\S*|\b0x\w+|\d+|'[^']*'")


def symptoms(
    toolchain: Toolchain, setup: Setup, subject: Subject, result: Result, kind: str
) -> object:
    """What the compiler says and the figures show; alike for a case, its C and its IR."""
    assert result.real
    if kind == DISAGREEMENT:
        return result.disagreement and result.disagreement.stage
    if kind == "over-limit":
        locals_fit = depth(result) - (result.real.spill or 0) < setup.stack_limit
        return locals_fit, (result.real.frame or 0) < setup.stack_limit
    if kind == "libcall":
        return set(library_calls(result))
    words = _PARTICULARS.sub("", "".join(result.notes[:1]))
    if kind == "crash":
        # With `pairs` it may be the front end that dies, so that fix is left out.
        unit = prepare(toolchain, unit_of(setup, subject), setup.fix.replace("pairs", "none"))
        passes = re.findall(r"Running pass ['\"](.+?)['\"] on", backend_log(toolchain, unit).stderr)
        return words, passes[-1:]
    return words if kind == "rejected" else None


def mechanism(
    toolchain: Toolchain, setup: Setup, subject: Subject, result: Result, kind: str
) -> object:
    """What the schedule shows of the cause."""
    assert result.real
    if isinstance(subject, Case):
        if result.real.schedule is None:
            (again,) = case_results(toolchain, setup._replace(schedule=True), [subject])
            return mechanism(toolchain, setup, subject, again, kind)
        # A move within one buffer takes another route through the backend than one between two.
        return cause_of(result, setup.stack_limit), subject.src.kind == "self"
    if kind not in ("spills", "over-limit"):
        return None
    unit = prepare(toolchain, unit_of(setup, subject), setup.fix)
    body = dict(split_functions(machine_ir(toolchain, unit))).get(result.function)
    real = result.real.with_schedule(parse_function(result.function, body) if body else None)
    return cause_of(result._replace(real=real), setup.stack_limit)


def library_calls(result: Result) -> list[tuple[str, bool]]:
    """Each function that the compiler calls unasked, and whether it reports that as an error."""
    found = _CALL.findall(" ".join(result.notes))
    return [(reported or silent, bool(reported)) for reported, silent in found]
