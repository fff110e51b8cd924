import sys

import pytest

from bpfmodel.profile import Profile
from bpfspill.core.oracle import kernel
from bpfspill.rules import accuracy


@pytest.mark.parametrize(
    ("measure", "count", "profiles"),
    [
        (accuracy.measure_loads, 150, "9:v1 10:v1 10:v3 14:v3 19:v2 22:v3 23:v4"),
        (accuracy.measure_operations, 60, "10:v3 14:v3 23:v1"),
        (accuracy.measure_addresses, 120, "10:v3 14:v1 23:v4"),
        (accuracy.measure_extensions, 25, "10:v3 14:v3 23:v4"),
        (accuracy.measure_extensions_off, 15, "22:v3"),
        (accuracy.measure_features, 6, "9:v3 10:v3 22:v1 22:v2 19:v4"),
        (accuracy.measure_refusals, 20, "10:v3 14:v1 19:v3 23:v1"),
    ],
)
def test_generated_functions_are_exact(toolchain, measure, count, profiles):
    for turn, pair in enumerate(profiles.split()):
        release, cpu = pair.split(":")
        profile = Profile(int(release), cpu, big_endian=turn % 2 == 0)
        seeds = range(turn * count, (turn + 1) * count)
        assert measure(toolchain(release), profile, seeds) == (count, count, 0, ()), pair


def test_a_wrong_profile_is_counted_as_wrong(toolchain):
    measured = accuracy.measure_operations(toolchain("10"), Profile(11, "v3"), range(30))
    assert 0 < measured.exact < measured.drawn
    assert (measured.outside, len(measured.misses)) == (0, 30 - measured.exact)


@pytest.mark.parametrize("cpu", ["v1", "v3"])
def test_the_kernel_refuses_just_the_programs_with_a_finding(toolchain, cpu):
    if reason := kernel.unavailable():
        pytest.skip(reason)
    profile = Profile(22, cpu, big_endian=sys.byteorder == "big")
    assert accuracy.measure_packets(toolchain("22"), profile, range(40)) == (40, 40, 0, ())
