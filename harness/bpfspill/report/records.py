"""Results as the JSON that interface scripts read."""

from typing import TYPE_CHECKING

from bpfmodel.figures import Figures
from bpfspill.core.compare.results import Result, Results

if TYPE_CHECKING:
    from bpfspill.core.faults import Fault, Witness


def results_data(found: Results, has_real: bool = True) -> dict[str, object]:
    return {
        "results": (result_record(result, has_real) for result in found.results),
        "skipped": [skipped._asdict() for skipped in found.skipped],
    }


def result_record(result: Result, has_real: bool = True) -> dict[str, object]:
    record: dict[str, object] = {
        "input": result.input,
        "function": result.function,
        "llvm": result.llvm,
        "cpu": result.cpu,
        "fix": result.fix,
    }
    if has_real:
        record["real"] = figures_record(result.real)
    record["model"] = figures_record(result.model)
    if has_real:
        record["agrees"] = result.agrees
        record["bytes_right"] = result.bytes_right
        record["executed"] = result.executed
        record["reached"] = result.reached and round(result.reached, 4)
        record["witness"] = witness_record(result.witness)
        if result.not_run:
            record["not_run"] = result.not_run
        record["stages"] = {"predicted": result.predicted, "observed": result.observed}
    if result.faults:
        record["faults"] = [*map(fault_record, result.faults)]
    if result.output:
        record["output"] = result.output
    if result.case and str(result.case) != result.input:
        record["case"] = str(result.case)
    if result.big_endian:
        record["big_endian"] = True
    for key, part in (
        ("disagreement", result.disagreement),
        ("isel", result.isel),
        ("kernel", result.kernel),
    ):
        if part:
            record[key] = part._asdict()
    if result.notes:
        record["notes"] = result.notes
    return record


def fault_record(fault: "Fault") -> dict[str, object]:
    record = {"outcome": fault.outcome, **fault._asdict(), "kind": fault.kind.label}
    return record | {"witness": witness_record(fault.witness)}


def witness_record(witness: "Witness | None") -> dict[str, str] | None:
    return witness and {"input": witness.input, "right": witness.right, "wrong": witness.wrong}


def figures_record(figures: Figures | None) -> dict[str, object] | None:
    if figures is None:
        return None
    record = {"outcome": figures.outcome, **figures._asdict()}
    if figures.schedule is None:
        del record["schedule"], record["accesses"]
    if figures.slots is None:
        del record["slots"]
    else:
        record["slots"] = [slot._asdict() for slot in figures.slots]
    return record
