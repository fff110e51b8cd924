import pytest

from bpfmodel.profile import Profile
from bpfspill.accuracy.straight_line import function_source, measure


@pytest.mark.parametrize(
    ("release", "cpu"),
    [("9", "v1"), ("10", "v3"), ("14", "v3"), ("19", "v4"), ("22", "v3"), ("23", "v4")],
)
def test_generated_functions_are_allocated_exactly(toolchain, release, cpu):
    seeds = range(int(release) * 100, int(release) * 100 + 25)
    tally = measure(toolchain(release), Profile(int(release), cpu), seeds)
    assert tally.misses == ()
    assert tally.spilling_exact == tally.spilling >= 15


def test_the_wrong_release_is_counted_as_missing(toolchain):
    tally = measure(toolchain("22"), Profile(10, "v3"), range(10))
    assert len(tally.misses) == tally.functions - tally.exact > 0
    assert set(tally.misses) <= set(range(10))


def test_a_seed_always_gives_the_same_function():
    assert function_source(7) == function_source(7) != function_source(8).replace("f8", "f7")
