"""The stack use of a function as the JSON that scripts read, and as a table's cell."""

from bpfspill.core.measure.stack_results import Compile, StackResult
from bpfspill.core.triage.severity import State
from bpfspill.llvm.formats.frames import Variable
from bpfspill.report.document import Cell, Graded
from bpfspill.report.records import fault_record, figures_record


def stack_record(result: StackResult) -> dict[str, object]:
    use = result.use
    locals_ = use.locals and [
        {**local._asdict(), "variables": [*map(_variable_record, local.variables)]}
        for local in use.locals
    ]
    slots = [
        {
            **slot._asdict(),
            "names": slot.names,
            "variables": [*map(_variable_record, slot.variables)],
        }
        for slot in use.slots
    ]
    split = {"locals": use.local_bytes, "saves": use.saves}
    split["charged"] = use.depth.charged if use.depth else None
    undecided = use.depth.undecided if use.depth else ()
    return {
        **identity(result.compile, result.function),
        "real": {**(figures_record(result.real) or {}), **split},
        "model": None,
        "agrees": None,
        "headroom": result.headroom,
        "file": use.file or None,
        "line": use.line or None,
        "locals": locals_,
        "slots": None if use.figures.frame is None else slots,
        "chain": result.chain and {**result.chain._asdict(), "complete": not result.chain.missing},
        "findings": [*map(fault_record, use.findings)],
        "undecided": [{"file": file or None, "line": line or None} for file, line in undecided],
    }


def _variable_record(variable: Variable) -> dict[str, object]:
    return variable._asdict() | {"inlined": [call._asdict() for call in variable.inlined]}


def identity(each: Compile, function: str) -> dict[str, object]:
    return {
        "input": each.input,
        "function": function,
        "llvm": each.llvm,
        "cpu": each.cpu,
        "fix": each.fix,
        "flags": each.flags,
    }


def state_cell(state: State | None) -> Cell:
    return state and (Graded(str(state), state.outcome) if state.fails else str(state))


def state_record(state: State | None) -> dict[str, object] | None:
    return state and state._asdict()
