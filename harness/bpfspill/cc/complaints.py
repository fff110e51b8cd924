"""The errors for what can't be cured, each at its source line."""

from collections.abc import Mapping

from bpfspill.cc.job import Job
from bpfspill.core.fixes.pairs import Planner
from bpfspill.llvm.formats.ir import Locations, Module, Operation, find_operations
from bpfspill.llvm.formats.ir.operations import COMPARISONS


def complaints(job: Job, module: Module, left: Mapping[str, set[str]]) -> bytes:
    """`left` has, by function, the operations that are still calls or still wrong."""
    planner, locations = Planner(module, job.clang.release), Locations(module)
    operations = find_operations(module)
    source = job.command.inputs[0]
    messages = []
    for function, ops in left.items():
        for op in sorted(ops):
            culprits = _culprits(planner, [o for o in operations if o.function == function], op)
            for operation, reason in culprits:
                place, *callers = [str(at) for at in locations.of(operation.debug)] or [source]
                lines = [f"{place}: error: can't expand {op} in '{function}': {reason}"]
                lines += [f"{caller}: note: inlined from here" for caller in callers]
                messages.append("\n".join(lines))
            if not culprits:
                messages.append(f"{source}: error: '{function}' calls {op}, which nothing defines")
    names = ",".join(sorted({op for ops in left.values() for op in ops}))
    advice = (
        f"bpfspill-cc: note: if your runtime has the function, set BPFSPILL_ALLOW_CALLS={names}"
    )
    return "\n".join([*dict.fromkeys(messages), advice, ""]).encode(errors="surrogateescape")


def _culprits(
    planner: Planner, operations: list[Operation], op: str
) -> list[tuple[Operation, str]]:
    plans = [(each, planner.expansion(each)) for each in operations if each.op == op]
    found = [(operation, reason) for operation, reason in plans if isinstance(reason, str)]
    if op not in COMPARISONS:
        return found
    # Some releases expand the short ones, so only the longest is sure to be a call.
    longest = max((operation.size or float("inf") for operation, _ in found), default=0)
    return [(each, reason) for each, reason in found if (each.size or float("inf")) == longest]
