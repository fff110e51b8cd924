import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpfmodel.pairs import (
    BACKWARD,
    FORWARD,
    MAX_ACCESSES,
    TESTED,
    Alignment,
    local_alignment,
    plan,
)

alignments = st.builds(
    lambda power, offset: Alignment(1 << power).plus(offset), st.integers(0, 6), st.integers(0, 63)
)


def fits(side, offset, width):
    return side.plus(offset).bytes >= width


@given(st.integers(0, 200), alignments, alignments)
def test_accesses_tile_the_bytes_and_none_could_be_wider(size, dst, src):
    end = 0
    for offset, width in plan(size, dst, src).accesses:
        assert offset == end
        assert fits(dst, offset, width) and fits(src, offset, width)
        wider = 2 * width
        has_room = wider <= min(8, size - offset)
        assert not (has_room and fits(dst, offset, wider) and fits(src, offset, wider))
        end += width
    assert end == size


@given(st.integers(1, 80), alignments, st.integers(-90, 90))
def test_a_move_at_a_known_distance_is_right(size, dst, distance):
    steps = plan(size, dst, Alignment(), True, distance)
    memory, to = bytearray(i % 251 for i in range(300)), 100
    expected = bytearray(memory)
    expected[to : to + size] = memory[to + distance : to + distance + size]
    for offset, width in steps.accesses[:: -1 if steps.direction == BACKWARD else 1]:
        at = to + offset
        memory[at : at + width] = memory[at + distance : at + distance + width]
    assert steps.direction != TESTED
    assert memory == expected


def test_equal_misalignments_are_peeled():
    side = Alignment(8, 3)
    assert [width for _, width in plan(24, side, side).accesses] == [1, 4, 8, 8, 2, 1]


def test_one_sides_alignment_tells_the_others_at_a_known_distance():
    assert {width for _, width in plan(16, Alignment(8), Alignment(), True, 4).accesses} == {4}


@pytest.mark.parametrize(("size", "direction"), [(8, FORWARD), (9, TESTED)])
def test_only_several_accesses_need_a_direction_test(size, direction):
    assert plan(size, Alignment(8), Alignment(8), may_overlap=True).direction == direction


def test_the_limit_counts_accesses():
    assert plan(MAX_ACCESSES, Alignment()) and plan(8 * MAX_ACCESSES, Alignment(8))
    assert plan(MAX_ACCESSES + 1, Alignment()) is None
    assert plan(2**63, Alignment(8)) is None


@pytest.mark.parametrize(
    ("align", "size", "src", "raised"),
    [(1, 64, 8, 8), (1, 64, 2, 2), (1, 5, 8, 4), (16, 64, 1, 16)],
)
def test_a_local_is_raised_only_as_far_as_it_helps(align, size, src, raised):
    assert local_alignment(align, size, Alignment(src)) == raised
