import math

import pytest
from hypothesis import given, settings

from bpfmodel.case import parse_case
from bpfspill import strategies
from bpfspill.core.measure.setup import Setup
from bpfspill.core.triage.shrink import case_complexity, shrink_case
from bpfspill.core.triage.shrink_program import simpler_programs
from bpfspill.core.triage.signature import Cause
from bpfspill.fuzzing.hits import hits_on
from bpfspill.fuzzing.tasks import shrink_hit


@settings(max_examples=150)
@given(strategies.cases())
def test_shrinking_asks_about_valid_cases_once_and_ends_at_a_boundary(case):
    least, asked = math.isqrt(case.size), []

    def shows(each):
        return each.size >= least and each.size % 4 == case.size % 4 and each.dst == case.dst

    def showing(batch):
        asked.extend(batch)
        return list(filter(shows, batch))

    shrunk = shrink_case(case, showing)
    assert shows(shrunk)
    assert shrunk.size < least + 4
    assert case_complexity(shrunk) <= case_complexity(case)
    assert len(asked) == len(set(asked))
    assert all(parse_case(str(each)) == each for each in asked)


@settings(max_examples=50)
@given(strategies.programs())
def test_a_program_shrinks_to_the_step_that_matters(program):
    op = program.steps[-1].op

    def showing(batch):
        assert all(step.is_valid for each in batch for step in each.steps)
        return [each for each in batch if any(step.op == op for step in each.steps)]

    *_, shrunk = simpler_programs(program, showing)
    assert ([step.op for step in shrunk.steps], shrunk.held) == ([op], 0)
    assert {(r.kind, r.align, r.lead) for r in shrunk.records} == {("ptr", 1, 0)}


@pytest.fixture
def half_copy(toolchain):
    case = parse_case("memmove:1500:global64:global32")
    setup = Setup(toolchain("22").spec, "v3", flags=("--target=bpfeb",), schedule=True)
    return hits_on(Cause("miscompile", "half copy"), [setup], [case])[case]


def test_the_half_copy_shrinks_to_its_first_size_and_not_to_another_fault(half_copy):
    hit, is_minimal = shrink_hit(half_copy)
    assert (str(hit.subject), is_minimal) == ("memcpy:1015:ptr16:ptr16", True)
    assert not hit.trial.result.big_endian


def test_with_no_time_left_the_hit_is_kept_and_not_called_minimal(half_copy):
    assert shrink_hit(half_copy, deadline=0) == (half_copy, False)
