import bpfcorpus
from bpfmodel.outcome import OUTCOMES
from bpfspill.core.faults import Kind
from bpfspill.report.glossary import FAULT_MEANINGS, OUTCOME_MEANINGS


def test_every_outcome_and_every_fault_has_a_definition():
    known = {entry.fault for entry in bpfcorpus.entries() if entry.fault}
    assert tuple(OUTCOME_MEANINGS) == OUTCOMES
    assert set(FAULT_MEANINGS) == known | {kind.label for kind in Kind}
