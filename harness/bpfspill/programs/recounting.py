"""Counts a run by the rules of a baseline, so that only the program can make a difference."""

from bpfmodel.outcome import Outcome
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.measure.linking import linked
from bpfspill.core.measure.stack_results import StackResults
from bpfspill.core.uses import Calls, FunctionUse
from bpfspill.core.verifier.chains import with_chains
from bpfspill.core.verifier.kernels import FRAMES_ROUND_TO_16, Linux, parse_linux


def recounted(found: StackResults, linux: Linux | None) -> StackResults:
    """`linux` is None for a baseline of the first format."""
    if linux == found.linux:
        return found
    objects = [[result.use for result in results] for results in found.compiles.values()]
    if linux is None:
        return found.with_uses([_as_first_counted(uses, found.limit) for uses in objects])
    return linked(found.with_uses([[_lifted(u, linux) for u in uses] for uses in objects]), linux)


def _lifted(use: FunctionUse, linux: Linux) -> FunctionUse:
    kept = (f for f in use.findings if not f.lifted_in or linux < parse_linux(f.lifted_in))
    return use.with_faults(*kept)


def _as_first_counted(uses: list[FunctionUse], limit: int) -> list[FunctionUse]:
    """The first format holds direct depths, added up within one file with frames rounded to 16.

    Nothing was unloadable then, and no number of frames was too many.
    """
    plain = []
    for use in uses:
        if use.depth:
            use = use._replace(
                figures=use.figures._replace(stack=use.depth.direct),
                depth=use.depth._replace(charged=use.depth.direct),
                calls=Calls(use.calls.callees, tail_calls=use.calls.tail_calls),
            )
        plain.append(use)
    return [
        use.with_faults(*(f for f in use.findings if _was_known(f)))
        for use in with_chains([plain], limit, FRAMES_ROUND_TO_16)[0]
    ]


def _was_known(fault: Fault) -> bool:
    is_new = fault.kind in (Kind.DEEP_POINTER, Kind.TOO_MANY_FRAMES)
    return not is_new and fault.outcome != Outcome.UNLOADABLE
