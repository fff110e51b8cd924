"""`stack`, as the Python API and the command both see it."""

from collections.abc import Sequence

from bpfmodel.profile import CPUS, FIXES, STACK_LIMIT
from bpfspill.core.inputs.flags import sanitise_flags
from bpfspill.core.inputs.reading import Files, read_inputs
from bpfspill.core.inputs.subjects import Inputs, listed
from bpfspill.core.measure.setup import Setup
from bpfspill.core.measure.stack_results import StackResults
from bpfspill.core.measure.stacks import measure_stacks
from bpfspill.core.verifier.kernels import DEFAULT_LINUX, parse_linux
from bpfspill.llvm.specs import Specs
from bpfspill.system.choices import Choices, choose
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT


def stack(
    inputs: Inputs,
    *,
    llvm: Specs = None,
    cpu: Choices = None,
    fix: Choices = None,
    flags: Sequence[str] = (),
    file: Files = None,
    stack_limit: int = STACK_LIMIT,
    linux: str = str(DEFAULT_LINUX),
    timeout: float = TIMEOUT,
    jobs: int | None = None,
    cache: bool = True,
) -> StackResults:
    """The stack use of each function in sources, objects, compilation databases and cases.

    `linux` is the oldest kernel that must take the programs.

    An input that can't be measured is listed under `failures`, and the others are still measured.
    Raises InputError if nothing at all is measured, and ToolchainError if a compiler can't be had.
    """
    cpus, fixes = choose(cpu, CPUS, "a CPU"), choose(fix, FIXES, "a fix")
    if not listed(inputs):
        raise InputError("no input given")
    base = Setup("", flags=sanitise_flags(flags), stack_limit=stack_limit, timeout=timeout)
    setups = list(base._replace(linux=parse_linux(linux)).variations(cpus, fixes))
    return measure_stacks(read_inputs(inputs, base.flags, file), llvm, setups, jobs, cache)
