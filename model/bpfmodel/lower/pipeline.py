"""The stages from a case to its selected DAG."""

from typing import NamedTuple

from bpfmodel.case import Case
from bpfmodel.dag import SelectedFunction
from bpfmodel.lower.build import build
from bpfmodel.lower.combine.driver import combine
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.legalise import legalise
from bpfmodel.lower.optimise import optimise
from bpfmodel.lower.preprocess import fold_initial_values
from bpfmodel.lower.promote import promote_types
from bpfmodel.lower.select import select
from bpfmodel.lower.target import Target
from bpfmodel.profile import OutsideModel, Profile


class Lowered(NamedTuple):
    function: SelectedFunction | None  # None if the compiler dies before there is a schedule.
    faults: tuple[str, ...]  # Out of "crash", "miscompile" and "libcall".
    mechanism: str  # The route that the operation took, as a short phrase.


def lower(case: Case, profile: Profile) -> Lowered:
    """The selected DAG of the case's function, which is called `f`."""
    if profile.fix == "pairs":
        raise OutsideModel("the pairs fix")
    block = build(optimise(case, profile), Target(profile))
    _make_legal(block.graph)
    fold_initial_values(block)
    function = SelectedFunction("f", [select(block.graph)], block.live_ins, block.graph.frame, ())
    return Lowered(function, block.faults, block.mechanism)


def _make_legal(graph: Graph) -> None:
    """Predicts SelectionDAGISel::CodeGenAndEmitDAG, up to selection."""
    combine(graph, legal_types=False, legal_operations=False)
    if promote_types(graph):
        combine(graph, legal_types=True, legal_operations=False)
    legalise(graph)
    combine(graph, legal_types=True, legal_operations=True)
