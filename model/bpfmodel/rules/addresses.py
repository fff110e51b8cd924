"""What part of an address folds into a load or a store, and in which block the rest is computed."""

from typing import Final, NamedTuple

from bpfmodel import behaviours
from bpfmodel.profile import Profile

_DISPLACEMENT_BITS: Final = 16
_IMMEDIATE_BITS: Final = 32
# The default isLegalAddressingMode accepts offsets strictly between these.
_GENERIC_OFFSETS: Final = (-(1 << 16), (1 << 16) - 1)


class Step(NamedTuple):
    """One getelementptr: it adds an index register times `scale`, then `offset`."""

    scale: int
    offset: int
    # Whether it stands in an earlier block than the access.
    is_earlier: bool = False


class Address(NamedTuple):
    """A register or a global, and the steps from it. Any index comes before any offset."""

    is_global: bool
    steps: tuple[Step, ...]


class SelectedAddress(NamedTuple):
    displacement: int
    # The opcodes that compute the base register, sorted: in the access's block, and before it.
    here: tuple[str, ...] = ()
    earlier: tuple[str, ...] = ()

    def __str__(self) -> str:
        here, earlier = ", ".join(self.here) or "nothing", ", ".join(self.earlier) or "nothing"
        return f"displacement {self.displacement}, {here} in its block, {earlier} before"


def is_legal_mode(scale: int, offset: int, profile: Profile) -> bool:
    """Predicts isLegalAddressingMode for a base register, a scaled index and an offset.

    No release takes a global as the base; its address is loaded into a register.
    """
    if profile.has(behaviours.OWN_ADDRESSING_MODES):
        return scale == 0
    if not _GENERIC_OFFSETS[0] < offset < _GENERIC_OFFSETS[1]:
        return False
    return scale == 0 or (scale == 1 and offset == 0)


def select_address(address: Address, profile: Profile) -> SelectedAddress:
    """Predicts BPFDAGToDAGISel::SelectAddr, on the address as CodeGenPrepare leaves it."""
    steps = _sink(address.steps, profile)
    displacement = 0
    here: list[str] = []
    earlier: list[str] = []
    if address.is_global:
        (earlier if steps and steps[0].is_earlier else here).append("LD_imm64")
    for step in steps:
        code = earlier if step.is_earlier else here
        code += _add_index(step.scale)
        if not step.is_earlier and _fits(step.offset, _DISPLACEMENT_BITS):
            displacement += step.offset
        elif step.offset:
            code += ["ADD_ri"] if _fits(step.offset, _IMMEDIATE_BITS) else ["LD_imm64", "ADD_rr"]
    return SelectedAddress(displacement, tuple(sorted(here)), tuple(sorted(earlier)))


def _sink(steps: tuple[Step, ...], profile: Profile) -> list[Step]:
    """Predicts CodeGenPrepare::optimizeMemoryInst: a legal mode is rebuilt beside the access."""
    sunk = list(steps)
    scale = offset = 0
    for position in reversed(range(len(steps))):
        scale, offset = scale + steps[position].scale, offset + steps[position].offset
        if not is_legal_mode(scale, offset, profile):
            break
        sunk[position] = steps[position]._replace(is_earlier=False)
    return sunk


def _add_index(scale: int) -> list[str]:
    if scale <= 1:
        return ["ADD_rr"] * scale
    return ["MUL_ri" if scale & (scale - 1) else "SLL_ri", "ADD_rr"]


def _fits(value: int, bits: int) -> bool:
    return -(1 << (bits - 1)) <= value < 1 << (bits - 1)
