import pytest

from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.rules.addresses import Address, SelectedAddress, Step, select_address
from bpfmodel.rules.loads import Load, SelectedLoad, Uses, select_load
from bpfmodel.rules.operations import Truncation, operation_bits
from bpfmodel.rules.refusals import Atomic, Division, atomic_faults, division_faults, return_faults

STORED = Uses(stored=True)


@pytest.mark.parametrize(
    ("release", "cpu", "expected"),
    [
        (9, "v3", SelectedLoad("LDW")),
        (10, "v3", SelectedLoad("LDW32", ("MOV_32_64", "SLL_ri", "SRL_ri"))),
        (11, "v3", SelectedLoad("LDW32")),
    ],
)
def test_a_second_use_costs_an_extension_until_truncation_is_free(release, cpu, expected):
    load = Load(32, uses=STORED, cast="zext", cast_bits=64, cast_uses=STORED)
    assert select_load(load, Profile(release, cpu)) == expected


@pytest.mark.parametrize(
    ("release", "cpu", "bits"), [(10, "v3", 64), (11, "v3", 32), (22, "v2", 64)]
)
def test_an_operation_shrinks_where_both_casts_are_free(release, cpu, bits):
    assert operation_bits(Truncation(32), Profile(release, cpu)) == bits


@pytest.mark.parametrize(
    ("offset", "folds"), [(32767, True), (32768, False), (-32768, True), (-32769, False)]
)
def test_only_16_bits_of_offset_fold(offset, folds):
    expected = SelectedAddress(offset) if folds else SelectedAddress(0, ("ADD_ri",))
    assert select_address(Address(False, (Step(0, offset),)), Profile(22, "v3")) == expected


def test_a_sum_of_registers_stops_moving_to_its_access_at_release_14():
    address = Address(False, (Step(1, 0, is_earlier=True),))
    assert select_address(address, Profile(13, "v3")) == SelectedAddress(0, here=("ADD_rr",))
    assert select_address(address, Profile(14, "v3")) == SelectedAddress(0, earlier=("ADD_rr",))


@pytest.mark.parametrize(
    ("release", "faults"), [(12, ()), (13, ("crash",)), (18, ("rejected",)), (20, ())]
)
def test_signed_division_by_eight(release, faults):
    assert division_faults(Division(64, 8), Profile(release, "v3")) == faults


def test_what_is_undefined_is_outside_the_model():
    with pytest.raises(OutsideModel, match="zero"):
        division_faults(Division(32, 0), Profile(22, "v3"))
    with pytest.raises(OutsideModel, match="nand"):
        atomic_faults(Atomic("nand", 64, True), Profile(22, "v3"))
    with pytest.raises(OutsideModel, match="wider"):
        return_faults(2, False, Profile(9, "v1"))
