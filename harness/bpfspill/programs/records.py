"""Stack results as the JSON that scripts read."""

from bpfspill.programs.baseline import Comparison
from bpfspill.programs.changes import History, State
from bpfspill.programs.results import Compile, StackResult, StackResults
from bpfspill.report.records import figures_record


def stack_data(found: StackResults) -> dict[str, object]:
    return {
        "results": map(result_record, found.results),
        "skipped": [skipped._asdict() for skipped in found.skipped],
        "failures": [failure._asdict() for failure in found.failures],
        "other_targets": found.other_targets,
        "stack_limit": found.limit,
    }


def result_record(result: StackResult) -> dict[str, object]:
    use = result.use
    slots = use.locals and [
        {**slot._asdict(), "variables": [variable._asdict() for variable in slot.variables]}
        for slot in use.locals
    ]
    split = {"locals": use.local_bytes, "saves": use.saves}
    return {
        **identity(result.compile, result.function),
        "real": {**(figures_record(result.real) or {}), **split},
        "model": None,
        "agrees": None,
        "headroom": result.headroom,
        "file": use.file or None,
        "line": use.line or None,
        "locals": slots,
        "chain": result.chain and result.chain._asdict(),
        "findings": [finding._asdict() for finding in use.findings],
    }


def history_record(history: History) -> dict[str, object]:
    record = identity(history.compile, history.function)
    del record["llvm"], record["cpu"]
    spans = [{**span._asdict(), "state": state_record(span.state)} for span in history.spans]
    return {**record, "spans": spans}


def comparison_record(comparison: Comparison) -> dict[str, object]:
    differences = [
        {
            **(identity(each.compile, "") if each.compile else {}),
            "input": each.input,
            "function": each.function,
            "before": state_record(each.before),
            "after": state_record(each.after),
            "trend": each.trend,
        }
        for each in comparison.differences
    ]
    return {
        "regressions": len(comparison.regressions),
        "unchanged": comparison.unchanged,
        "differences": differences,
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
