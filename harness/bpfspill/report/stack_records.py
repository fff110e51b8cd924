"""The stack use of a function as the JSON that scripts read."""

from bpfspill.core.measure.stack_results import Compile, StackResult
from bpfspill.core.triage.severity import State
from bpfspill.report.records import fault_record, figures_record


def stack_record(result: StackResult) -> dict[str, object]:
    use = result.use
    slots = use.locals and [
        {**slot._asdict(), "variables": [variable._asdict() for variable in slot.variables]}
        for slot in use.locals
    ]
    split = {"locals": use.local_bytes, "saves": use.saves}
    split["charged"] = use.depth.charged if use.depth else None
    return {
        **identity(result.compile, result.function),
        "real": {**(figures_record(result.real) or {}), **split},
        "model": None,
        "agrees": None,
        "headroom": result.headroom,
        "file": use.file or None,
        "line": use.line or None,
        "locals": slots,
        "chain": result.chain and {**result.chain._asdict(), "complete": not result.chain.missing},
        "findings": [*map(fault_record, use.findings)],
    }


def identity(each: Compile, function: str) -> dict[str, object]:
    return {
        "input": each.input,
        "function": function,
        "llvm": each.llvm,
        "cpu": each.cpu,
        "fix": each.fix,
        "flags": each.flags,
    }


def state_record(state: State | None) -> dict[str, object] | None:
    return state and state._asdict()
