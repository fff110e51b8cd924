"""What is learnt of one function by running it, and from its code as it leaves selection."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from bpfmodel.case import Case
from bpfmodel.mir import Function
from bpfmodel.outcome import Outcome
from bpfmodel.profile import Fix
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.inputs.copy_programs import Program
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.inputs.reading import Subject
from bpfspill.core.measure.compiling import Compiled
from bpfspill.core.measure.setup import Setup
from bpfspill.core.oracle import execute
from bpfspill.core.oracle.copy_programs import wrong_program_behaviour
from bpfspill.core.uses import FunctionUse
from bpfspill.llvm.formats.ir.tokens import plain_name
from bpfspill.llvm.formats.mir import parse_function

if TYPE_CHECKING:
    from bpfspill.core.oracle.kernel import Opinion

_SYMBOL = re.compile(r'@(?:"[^"\n]*"|[-\w.$]+)')
_UNRUNNABLE = {Outcome.CRASH, Outcome.TIMEOUT, Outcome.REJECTED, Outcome.LIBCALL}


class Observation(NamedTuple):
    use: FunctionUse
    executed: bool = False
    # What it did wrong when it was run.
    wrong: execute.Fault | None = None
    kernel: "Opinion | None" = None


def executed(
    seen: Observation,
    compiled: Compiled,
    setup: Setup,
    meaning: Case | Program,
    symbols: Mapping[str, str] | None = None,
) -> Observation:
    """Runs a function whose right result is known. `symbols` names a case's globals by role."""
    use = seen.use
    code = compiled.elf.functions.get(use.name)
    if code and setup.kernel and isinstance(meaning, Case):
        from bpfspill.core.oracle.kernel import ask_kernel_about

        seen = seen._replace(kernel=ask_kernel_about(meaning, compiled.elf, code))
    if not code or seen.executed or _UNRUNNABLE.intersection(use.figures.problems):
        return seen
    is_strict = setup.fix != Fix.MISALIGNED
    if isinstance(meaning, Case):
        wrong = execute.wrong_behaviour(meaning, compiled.elf, code, symbols, is_strict)
    else:
        wrong = wrong_program_behaviour(meaning, compiled.elf, code, is_strict)
    if wrong:
        kind = Kind.STRAY_ACCESS if isinstance(wrong, execute.StrayAccess) else Kind.WRONG_BYTES
        use = use.adding(Fault(kind, use.name, str(wrong)))
    return seen._replace(use=use, executed=True, wrong=wrong)


def selected_code(
    compiled: Compiled, name: str, subject: Subject, symbols: Mapping[str, str] | None = None
) -> Function | None:
    """The function as it leaves selection. Raises InputError if its machine IR can't be read.

    A case's globals get the names that the model gives them. `symbols` is as for `executed`.
    """
    body = compiled.bodies.get(name)
    if body is None:
        return None
    if not isinstance(subject, Entry):
        return parse_function("f", body.replace(f"@{name}_", "@f_"))
    if symbols is None:
        return parse_function(name, body, compiled.selected_ir)
    names = {symbol: role if role == "use" else f"f_{role}" for role, symbol in symbols.items()}

    def renamed(symbol: re.Match[str]) -> str:
        role = names.get(plain_name(symbol[0]))
        return f"@{role}" if role else symbol[0]

    return parse_function("f", _SYMBOL.sub(renamed, body))


def with_spill_cause(
    seen: Observation, compiled: Compiled, setup: Setup, subject: Subject
) -> Observation:
    use = seen.use
    function = setup.schedule and use.figures.spill and selected_code(compiled, use.name, subject)
    if not function:
        return seen
    from bpfspill.core.measure.spills import spill_cause

    kind = spill_cause(function, subject, compiled.profile)
    return seen._replace(use=use.adding(Fault(kind, use.name, kind.label)))
