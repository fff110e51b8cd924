from hypothesis import given
from hypothesis import strategies as st

from bpfmodel.lower.bits import active_bits, common_alignment, shift_left, shift_right, wrap


@given(st.integers(0, 2**64 - 1), st.sampled_from([8, 16, 32, 64]), st.data())
def test_shifts_match_unsigned_arithmetic(value, width, data):
    count = data.draw(st.integers(0, width - 1))
    unsigned, held = value % 2**width, wrap(value, width)
    assert shift_left(held, count, width) == wrap(unsigned << count, width)
    assert shift_right(held, count) == wrap(unsigned >> count, width)
    assert active_bits(held) == unsigned.bit_length()


def test_only_64_bit_values_are_signed():
    assert (wrap(2**64 - 1, 64), wrap(-1, 32), wrap(2**63 - 1, 64)) == (-1, 2**32 - 1, 2**63 - 1)


def test_an_offset_lowers_the_alignment():
    assert [common_alignment(16, offset) for offset in (0, 1, 6, 24, 64)] == [16, 1, 2, 8, 16]
