"""`explain`, as the Python API and the command both see it."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT
from bpfspill.core.compare.results import Result
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.flags import sanitise_flags
from bpfspill.core.inputs.reading import Files, one_subject, read_inputs
from bpfspill.core.inputs.subjects import Input
from bpfspill.core.measure.setup import Setup, function_names
from bpfspill.core.skipped import Skipped
from bpfspill.core.verifier.kernels import DEFAULT_LINUX, parse_linux
from bpfspill.explaining.backend import Backend, explain_backend, explain_saved_log
from bpfspill.explaining.program import ProgramExplanation, explain_object, explain_program
from bpfspill.explaining.sides import Side
from bpfspill.explaining.workbench import Workbench
from bpfspill.llvm.specs import Specs
from bpfspill.llvm.toolchains import resolve_all
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT

MAX_SIDES = 4
_NO_BACKEND = Backend([], [], [], "", [])


class Explanation(NamedTuple):
    # The first five fields tell of one function inside the backend; see Backend.
    results: list[Result]
    sides: list[Side]
    fixes: list[Result]
    mechanism: str
    skipped: list[Skipped]
    # For a file: what takes the stack of each function, and what each fix does to it.
    program: ProgramExplanation | None = None


def explain(
    given: Input,
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    file: Files = None,
    function: str | None = None,
    flags: Sequence[str] = (),
    schedule: bool = False,
    stack_limit: int = STACK_LIMIT,
    linux: str = str(DEFAULT_LINUX),
    timeout: float = TIMEOUT,
    jobs: int | None = None,
    cache: bool = True,
) -> Explanation:
    """Explains a case, a source, an entry of a database, an object or a saved isel log.

    A file gets schedules if a copy spills, or with `schedule`. They are those of the named
    function, or else of the one that spills most.
    """
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix")
    base = Setup("", flags=sanitise_flags(flags), stack_limit=stack_limit, timeout=timeout)
    base = base._replace(functions=function_names(function), linux=parse_linux(linux))
    inputs = read_inputs([given], base.flags, file)
    if inputs.others:
        return Explanation(*explain_saved_log(inputs.others[0], llvm, cpus, base))
    subject = one_subject(inputs, given)
    if isinstance(subject, Entry) and subject.is_object:
        return Explanation(*_NO_BACKEND, explain_object(subject, base))
    toolchains = [base._replace(llvm=toolchain.spec) for toolchain in resolve_all(llvm)]
    if not isinstance(subject, Entry):
        return Explanation(*explain_backend(subject, _sides(toolchains, cpus, fixes), jobs, cache))
    # Costs and fixes are those of one compile: the last that the lists name.
    last = toolchains[-1]._replace(cpu=cpus[-1] if cpus else None)
    with TemporaryDirectory(prefix="bpfspill-") as folder:
        bench = Workbench(subject, last, Path(folder))
        program = explain_program(bench, fixes, jobs, cache)
        worst = max(program.diagnoses, key=lambda each: each.result.real.spill or 0, default=None)
        # A schedule tells why a copy spills. For other code it is slow, and says little.
        if not (schedule or (worst and any(cost.kind == "copy" for cost in worst.costs))):
            return Explanation(*_NO_BACKEND, program)
        names = (worst.result.function,) if worst and worst.result.function else ()
        narrowed = [setup._replace(functions=names) for setup in toolchains]
        try:
            sides = _sides(narrowed, cpus, fixes)
            backend = explain_backend(bench.entry, sides, jobs, cache and not bench.is_cut)
        except InputError as error:
            skipped = Skipped(str(subject), last.llvm, last.cpu or "", last.fix, str(error))
            backend = _NO_BACKEND._replace(skipped=[skipped])
    return Explanation(*backend, program)


def _sides(setups: list[Setup], cpus: list[str], fixes: list[str]) -> list[Setup]:
    varied = [each for setup in setups for each in setup.variations(cpus, fixes)]
    if len(varied) > MAX_SIDES:
        raise InputError(f"that is {len(varied)} schedules; at most {MAX_SIDES} fit side by side")
    return varied
