"""The comparison pass by pass, on real dumps with a change planted in one of them."""

import re

import pytest

from bpfmodel.backend import PASSES
from bpfmodel.profile import Profile
from bpfspill.core.compare.passes import compare_passes, first_difference, record_passes
from bpfspill.llvm.compiler import Unit

SOURCE = b"""void use(void *);
long f(long a, long b, int c) { char t[24]; use(t); return a > b ? a * 77 : c; }"""
PROFILE = Profile(22, "v3")


@pytest.fixture(scope="module")
def dumps(toolchain):
    return record_passes(toolchain("22"), Unit(SOURCE))["f"]


def planted(dumps, stage, pattern, replacement):
    changed = [
        dump._replace(body=re.sub(pattern, replacement, dump.body)) if dump.after == stage else dump
        for dump in dumps
    ]
    assert changed != dumps
    return changed


@pytest.mark.parametrize("release", [10, 12, 16, 23])
def test_each_release_prints_the_passes_under_the_same_names(toolchain, release):
    dumps = record_passes(toolchain(str(release)), Unit(SOURCE, ("-mcpu=v3",)), "f")["f"]
    verdicts = dict(compare_passes("f", dumps, PASSES, Profile(release, "v3")))
    assert {"finalize-isel", "machine-sink", "register-coalescer", "greedy"} <= verdicts.keys()
    assert not any(verdicts.values())


@pytest.mark.parametrize(
    ("stage", "pattern", "replacement", "observed"),
    [
        ("machine-cse", ", 77", ", 78", "MUL_ri .*, 78"),
        ("machine-sink", "JSGT_rr", "JSGE_rr", "JSGE_rr"),
        ("opt-phis", "PHI ", "PHI killed ", "PHI killed %"),
        ("finalize-isel", "0x40000000", "0x30000000", "0x30000000"),
        ("stack-coloring", "size=24", "size=32", "32 bytes"),
        ("peephole-opt", r"%0\b", "%99", "the reverse"),
        ("virtregrewriter", r"\$r0", "$r5", r"\$r5"),
    ],
)
def test_a_difference_names_its_pass(dumps, stage, pattern, replacement, observed):
    found = first_difference("f", planted(dumps, stage, pattern, replacement), PASSES, PROFILE)
    assert found.stage == stage
    assert re.search(observed, found.observed)


def test_registers_may_be_numbered_apart_if_their_order_holds(dumps):
    spread = planted(dumps, "machine-cse", r"%(\d+)", lambda number: f"%{3 * int(number[1])}")
    assert first_difference("f", spread, PASSES, PROFILE) is None


def test_after_a_difference_it_goes_on_from_the_real_code(dumps):
    start = [dump.after for dump in dumps].index("machine-cse")
    changed = dumps[:start] + [
        d._replace(body=d.body.replace(", 77", ", 78")) for d in dumps[start:]
    ]
    verdicts = list(compare_passes("f", changed, PASSES, PROFILE))
    assert [name for name, found in verdicts if found] == ["machine-cse"]
    assert verdicts[-1][0] == PASSES[-1].name
