"""What a real compiler did with one function."""

from collections.abc import Mapping
from typing import NamedTuple

from bpfmodel.figures import Figures
from bpfmodel.mir import Function
from bpfspill.execute import Fault
from bpfspill.kernel import Opinion
from bpfspill.observe.mir import parse_function
from bpfspill.results import Disagreement


class Observation(NamedTuple):
    figures: Figures
    # The code as it left instruction selection.
    function: Function | None = None
    executed: bool = False
    fault: Fault | None = None
    notes: tuple[str, ...] = ()
    # Why the sched fix couldn't be applied: the real instructions weren't the model's.
    refusal: Disagreement | None = None
    kernel: Opinion | None = None


def as_case_function(body: str, symbols: Mapping[str, str]) -> Function:
    """Real machine IR, with the global of each role named as the model names it."""
    for role, symbol in symbols.items():
        body = body.replace(f"@{symbol}", f"@f_{role}")
    return parse_function("f", body)


def is_runnable(figures: Figures) -> bool:
    return not {"crash", "timeout", "rejected", "libcall"}.intersection(figures.problems)
