"""Which instruction a load becomes, and what it takes to extend the loaded value."""

from typing import Final, NamedTuple

from bpfmodel import behaviours
from bpfmodel.profile import Profile
from bpfmodel.rules.target import (
    features,
    is_legal_type,
    is_truncate_free,
    register_bits,
)

_LOADS: Final = {8: "LDB", 16: "LDH", 32: "LDW", 64: "LDD"}


class Uses(NamedTuple):
    """Where a value is used at its full width."""

    # In the load's own block: by a store, and by a call or a return.
    stored: bool = False
    passed: bool = False
    # In any later block.
    later: bool = False

    @property
    def copied_out(self) -> bool:
        return self.passed or self.later


class Load(NamedTuple):
    """A naturally aligned integer load with at most one cast."""

    bits: int
    volatile: bool = False
    # The uses of the loaded value besides the cast.
    uses: Uses = Uses()
    # Whether one of its uses in a later block is a store.
    stored_later: bool = False
    # "zext", "sext" or "trunc"; empty if there is none.
    cast: str = ""
    cast_bits: int = 0
    cast_is_later: bool = False
    cast_uses: Uses = Uses()
    # What the load's block does with the value, in order of first occurrence: "cast" it, "pass" it
    # to a call or a return, or "pass cast", which passes the cast's result.
    order: tuple[str, ...] = ()


class SelectedLoad(NamedTuple):
    opcode: str
    # The opcodes that extend the value, sorted.
    extension: tuple[str, ...] = ()

    @property
    def bits(self) -> int:
        return next(bits for bits, name in _LOADS.items() if self.opcode.startswith(name))

    def __str__(self) -> str:
        return f"{self.opcode} with {', '.join(self.extension) or 'no extension'}"


def select_load(load: Load, profile: Profile) -> SelectedLoad:
    """Follows the load through CodeGenPrepare, the DAG combiner and instruction selection."""
    if load.cast == "trunc":
        return SelectedLoad(_plain_load(_truncated_bits(load, profile), profile))
    if not load.cast:
        return SelectedLoad(_plain_load(load.bits, profile))
    load = _share_extension(_move_extension(load, profile), profile)
    folded = _folds(load, profile)
    opcode = _plain_load(load.bits, profile)
    if load.cast == "zext":
        extension = [] if folded else _zero_extension(load, profile)
    elif folded and _has_extending_load(load, profile):
        opcode, extension = _LOADS[load.bits] + "SX", []
    else:
        extension = _sign_extension(load, folded, profile)
    if load.cast == "sext" and folded and _leaves_zero_extended(load, profile):
        extension += _mask(load.bits, register_bits(load.bits, profile))
    return SelectedLoad(opcode, tuple(sorted(extension)))


def _plain_load(bits: int, profile: Profile) -> str:
    return _LOADS[bits] + ("32" if register_bits(bits, profile) == 32 else "")


def _truncated_bits(load: Load, profile: Profile) -> int:
    """Predicts DAGCombiner::reduceLoadWidth."""
    # CodeGenPrepare repeats a truncation that costs nothing in each block that uses it.
    alone = load.uses == Uses() and not load.cast_uses.later
    # A store or a call takes a value of a legal type as it is, and absorbs the truncation.
    narrows = alone and not load.volatile and not is_legal_type(load.bits, profile)
    return load.cast_bits if narrows and profile.has(behaviours.NARROWS_LOADS) else load.bits


def _has_extending_load(load: Load, profile: Profile) -> bool:
    return load.cast == "zext" or "sign-extending loads" in features(profile)


def _move_extension(load: Load, profile: Profile) -> Load:
    """Predicts CodeGenPrepare::optimizeExt, which brings an extension up to its load."""
    if not load.cast_is_later or not _has_extending_load(load, profile):
        return load
    needs_truncation = load.uses != Uses() and (
        is_legal_type(load.bits, profile) or not is_legal_type(load.cast_bits, profile)
    )
    if needs_truncation and not is_truncate_free(load.cast_bits, load.bits, profile):
        return load
    return load._replace(cast_is_later=False)


def _share_extension(load: Load, profile: Profile) -> Load:
    """Predicts CodeGenPrepare::optimizeExtUses: later blocks truncate the extended value."""
    shares = load.cast_uses.later and not load.cast_is_later and not load.stored_later
    if shares and is_truncate_free(load.cast_bits, load.bits, profile):
        return load._replace(uses=load.uses._replace(later=False))
    return load


def _folds(load: Load, profile: Profile) -> bool:
    """Whether the load and its extension become one node: tryToFoldExtOfLoad."""
    if load.cast_is_later or (load.volatile and not _has_extending_load(load, profile)):
        return False
    if load.uses == Uses():
        return True
    if _is_promoted_first(load, profile):
        return _folds_within_register(load, profile)
    # The fold is refused if both the loaded and the extended value are copied to registers. LLVM
    # notices the loaded value's copy only if its type is legal, as a promotion hides it otherwise.
    both = load.uses.copied_out and load.cast_uses.copied_out and is_legal_type(load.bits, profile)
    return is_truncate_free(load.cast_bits, load.bits, profile) and not both


def _is_promoted_first(load: Load, profile: Profile) -> bool:
    """Whether the load is widened for a call or a return before its own extension is visited.

    Passing a narrow value extends it to fill a register, and the newest extension is visited first.
    """
    # Passing a cast of an illegal type creates a new extension, at the width of a register.
    is_recreated = not is_legal_type(load.cast_bits, profile) and not load.cast_uses.later
    extensions = [event for event in load.order if event != "pass cast" or is_recreated]
    if extensions[-1:] != ["pass"] or is_legal_type(load.bits, profile):
        return False
    # If the value also leaves the block any-extended, the call reuses that older extension.
    return not load.uses.later or _leaves_zero_extended(load, profile)


def _folds_within_register(load: Load, profile: Profile) -> bool:
    """Whether an extension still joins a load that has been widened to fill a register."""
    same_register = register_bits(load.bits, profile) == register_bits(load.cast_bits, profile)
    # A sign extension to an illegal type is only folded after type legalisation. By then the load
    # may already have become a zero-extending one.
    waits = not is_legal_type(load.cast_bits, profile) and not load.cast_uses.copied_out
    is_too_late = load.cast == "sext" and waits and _leaves_zero_extended(load, profile)
    return same_register and _has_extending_load(load, profile) and not is_too_late


def _leaves_zero_extended(load: Load, profile: Profile) -> bool:
    """Predicts RegsForValue::getCopyToRegs for the loaded value."""
    promoted = load.uses.later and not is_legal_type(load.bits, profile)
    return promoted and profile.has(behaviours.FREE_LOAD_EXTENSION)


def _zero_extension(load: Load, profile: Profile) -> list[str]:
    width = register_bits(load.cast_bits, profile)
    if is_legal_type(load.bits, profile):
        bare = profile.has(behaviours.LONE_EXTENSION)
        return ["MOV_32_64"] if bare else ["MOV_32_64", *_mask(32, 64)]
    if load.cast_is_later:
        return [] if profile.has(behaviours.SELECTION_DROPS_MASKS) else _mask(load.bits, width)
    if _leaves_zero_extended(load, profile):
        return ["MOV_32_64"]  # Only the low half is known to be extended already.
    # Promotion leaves a mask, which folds into the load if both are of one type.
    return [] if width == register_bits(load.bits, profile) else _mask(load.bits, width)


def _sign_extension(load: Load, folded: bool, profile: Profile) -> list[str]:
    suffix = "_32" if register_bits(load.cast_bits, profile) == 32 else ""
    widen = ["MOV_32_64"] if is_legal_type(load.bits, profile) and not folded else []
    if "sign-extending moves" in features(profile):
        return [*widen, f"MOVSX_rr{suffix}_{load.bits}"]
    return [*widen, f"SLL_ri{suffix}", f"SRA_ri{suffix}"]


def _mask(bits: int, width: int) -> list[str]:
    if bits == 32:  # The mask doesn't fit a sign-extended immediate.
        return ["SLL_ri", "SRL_ri"]
    return ["AND_ri_32" if width == 32 else "AND_ri"]
