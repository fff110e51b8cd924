"""What a generated program may contain."""

from enum import Enum
from random import Random
from typing import NamedTuple

from bpfmodel import behaviours
from bpfmodel.profile import Profile


class Feature(Enum):
    BRANCHES = "branches"
    LOOPS = "loops"
    SWITCHES = "switches"
    # Early returns and gotos.
    EXITS = "exits"
    SELECTS = "selects"
    HELPERS = "helpers"
    EXTERNS = "externs"
    STATIC_CALLS = "static-calls"
    # Variables, arrays and structs whose address is taken.
    LOCALS = "locals"
    GLOBALS = "globals"
    CONSTANT_GLOBALS = "constant-globals"
    # 8- and 16-bit types.
    NARROW = "narrow"
    SIGNED = "signed"
    SHIFTS = "shifts"
    BIT_TESTS = "bit-tests"
    BYTE_SWAPS = "byte-swaps"
    DIVISION = "division"
    LARGE_IMMEDIATES = "large-immediates"
    MIN_MAX = "min-max"
    VOLATILE = "volatile"
    # An empty asm statement that hides a variable's value from the optimiser.
    BARRIERS = "barriers"
    # An atomic add whose result isn't used, which every CPU has.
    ATOMIC_ADD = "atomic-add"

    WEAK_GLOBALS = "weak-globals"
    BITFIELDS = "bitfields"
    PACKED = "packed"
    # Accesses of another width than the object's own.
    PUNNING = "punning"
    COPIES = "copies"
    INT128 = "int128"
    BIT_COUNTS = "bit-counts"
    SIGNED_DIVISION = "signed-division"
    # Those that fetch, exchange, or compare and exchange.
    ATOMICS = "atomics"
    # The same on 64 bits only, which needs no ALU32. From 20 an add that fetches is then refused.
    WIDE_ATOMICS = "wide-atomics"
    RELAXED_ATOMICS = "relaxed-atomics"
    ATOMIC_LOADS_AND_STORES = "atomic-loads-and-stores"
    # A barrier that keeps a 32-bit value in a 32-bit register.
    SUBREGISTER_BARRIERS = "subregister-barriers"
    # Functions that others may call too, so the optimiser leaves their arguments as they are.
    GLOBAL_CALLS = "global-calls"
    STACK_ARGUMENTS = "stack-arguments"
    # 128-bit arguments and results.
    WIDE_CALLS = "wide-calls"
    FASTCALLS = "fastcalls"
    # Fields either side of the greatest offset that an access can hold.
    FAR_FIELDS = "far-fields"

    # Shapes that are each aimed at one part of the backend.
    EXTENSIONS = "extensions"
    RANGE_CHECKS = "range-checks"
    IDIOMS = "idioms"
    LOOP_BOUNDS = "loop-bounds"
    # Loads from a constant struct, which the backend folds where the optimiser hasn't.
    FOLDED_LOADS = "folded-loads"


# What real programs are made of. Every release has code for these on every CPU, though 10 with
# ALU32 crashes on some loads from globals.
ORDINARY = frozenset(list(Feature)[: list(Feature).index(Feature.WEAK_GLOBALS)])


class Options(NamedTuple):
    features: frozenset[Feature] = ORDINARY
    # About how many statements the function has. None draws from 6 to 60.
    size: int | None = None
    # How many variables live from its start to its end. None draws from 2 to 14.
    pressure: int | None = None
    # How many members the struct behind its pointers has. None draws from 6 to 12.
    members: int | None = None


def supported_features(profile: Profile, asks_for_alu32: bool = False) -> frozenset[Feature]:
    """All but those that the backend has no code for, in this release and for this CPU."""
    alu32, fetches = profile.alu32 or asks_for_alu32, profile.has(behaviours.FETCH_ATOMICS)
    needs = {
        Feature.SIGNED_DIVISION: profile.cpu == "v4",
        Feature.BIT_COUNTS: profile.has(behaviours.EXPANDS_ZERO_COUNTS),
        Feature.ATOMICS: alu32 and fetches,
        Feature.WIDE_ATOMICS: fetches,
        Feature.ATOMIC_LOADS_AND_STORES: (
            profile.cpu == "v4" and profile.has(behaviours.ATOMIC_LOADS_AND_STORES)
        ),
        Feature.SUBREGISTER_BARRIERS: alu32 and profile.has(behaviours.SUBREGISTER_CONSTRAINT),
        Feature.FASTCALLS: profile.has(behaviours.FASTCALLS),
        Feature.STACK_ARGUMENTS: profile.has(behaviours.STACK_ARGUMENTS),
        Feature.WIDE_CALLS: profile.has(behaviours.WIDE_RESULTS),
    }
    return frozenset(feature for feature in Feature if needs.get(feature, True))


def draw_features(rng: Random, allowed: frozenset[Feature]) -> frozenset[Feature]:
    """Some of them, for one batch. A fault that needs a few features shows sooner among few."""
    share = rng.choice((0.25, 0.5, 0.75))
    return frozenset(feature for feature in Feature if rng.random() < share) & allowed
