import pytest

from bpfmodel.case import parse_case
from bpfspill.core.measure.setup import Setup
from bpfspill.core.triage.signature import ONLY_ALU32, Cause, cause_of
from bpfspill.fuzzing.hits import hits_among, judge_subjects

CAUSES = {
    ("22", "v3"): {
        "memcpy:36:ptr1:global4": None,
        "memcpy:40:ptr1:global4": Cause("spills", "scatter spill"),
        "memcpy:288:ptr1:global4": Cause("spills", "scatter spill"),
        "memmove:100:global1:stack2": Cause("spills", "scatter spill"),
        "memcpy:128:global8:ptr1": Cause("spills", "gather spill"),
        "memcpy:96:global4:stack2": Cause("spills", "gather spill"),
        "memmove:40:ptr1:ptr1": Cause("spills", "memmove spill"),
        "memmove:128:ptr2:global8": Cause("spills", "memmove spill"),
        "memcpy:1021:ptr4:ptr4": Cause("libcall", "reported call"),
        "memcpy:1280:ptr16:ptr16": Cause("miscompile", "half copy"),
        "memset:512:stack8:zero": Cause("over-limit", "large locals"),
    },
    ("23", "v1"): {
        "memcpy:193:ptr1:global8": Cause("libcall", "silent call"),
        "memset:300:ptr1:var": Cause("libcall", "silent call"),
        "memcpy:84:stack1:ptr1": Cause("spills", "gather spill"),
    },
    ("10", "v3"): {
        "memcpy:12:ptr4:const4": Cause("miscompile", "wide constant store"),
        "memcpy:1280:ptr16:ptr16": Cause("crash", "the compiler crashed"),
    },
}


@pytest.mark.parametrize(("release", "cpu"), CAUSES)
def test_faults_are_told_apart_by_mechanism(toolchain, release, cpu):
    expected = CAUSES[release, cpu]
    setup = Setup(toolchain(release).spec, cpu, schedule=True)
    results = judge_subjects(setup, [parse_case(text) for text in expected])
    assert {str(case): cause_of(result) for case, result in results.items()} == expected


def contrasts(toolchain, setups, *texts):
    cases = [parse_case(text) for text in texts]
    setups = [Setup(toolchain(llvm).spec, *rest, schedule=True) for llvm, *rest in setups]
    hits = hits_among({setup: judge_subjects(setup, cases) for setup in setups})
    return {(str(hit.subject), hit.cause, hit.is_notable) for hit in hits if hit.better}


def test_a_newer_release_that_does_worse_is_a_regression(toolchain):
    moved = Cause("regression", "memmove spill", "loads moved ahead of stores")
    cases = "memmove:80:ptr1:self3", "memmove:17:ptr1:self1", "memmove:80:ptr1:ptr1"
    fixed = "memcpy:128:global8:ptr1"
    assert contrasts(toolchain, [("22", "v3"), ("23", "v3")], *cases, fixed) == {
        ("memmove:80:ptr1:self3", moved, True),
        ("memmove:17:ptr1:self1", moved, False),
    }


def test_cpus_and_fixes_are_held_against_each_other(toolchain):
    setups = [("22", "v1"), ("22", "v3"), ("22", "v3", "in-order")]
    assert contrasts(toolchain, setups, "memcpy:128:ptr1:global4", "memcpy:64:ptr16:ptr16") == {
        ("memcpy:128:ptr1:global4", Cause("spills", "scatter spill", ONLY_ALU32), True),
        ("memcpy:64:ptr16:ptr16", Cause("miscompile", "half copy", "with in-order"), True),
    }
