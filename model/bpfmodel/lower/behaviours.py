"""How the releases differ between a case and its selected DAG."""

from typing import Final

from bpfmodel.profile import Behaviour

# The optimiser
# A local that is copied whole into another one is replaced by it.
LOCALS_MERGE: Final = Behaviour(last=13)
# A global with no initialiser is common, so its alignment can't be raised.
GLOBALS_ARE_COMMON: Final = Behaviour(last=10)
# A local struct that is only used through a cast takes the type of the cast.
LOCALS_TAKE_CAST_TYPE: Final = Behaviour(last=14)
# An array member that decays to a pointer keeps its struct's alignment.
MEMBER_ARRAYS_KEEP_ALIGNMENT: Final = Behaviour(first=22)

# Expansion
# Up to 192 stores are inlined, not 128.
STORE_LIMIT_192: Final = Behaviour(first=23)
# A frame object gets its type's preferred alignment, which for a struct is 8.
STRUCT_LOCALS_ALIGN_TO_8: Final = Behaviour(last=16)
# Each operand keeps its own alignment, and pieces are no wider than either.
PIECES_FOLLOW_ALIGNMENT: Final = Behaviour(first=23)
# Where misaligned access is allowed, the last piece of a memmove too may overlap the one before.
MEMMOVE_PIECES_OVERLAP: Final = Behaviour(first=23)
# The MEMCPY pseudo is refused for an alignment above 8.
PSEUDO_CHECKS_ALIGNMENT: Final = Behaviour(first=23)
# The pseudo's expansion copies 8 bytes of every step at an alignment above 8; before, it crashes.
PSEUDO_COPIES_HALF: Final = Behaviour(first=11)
# The bytes of a constant struct become immediates; before, only those of a bare array did.
READS_CONSTANT_STRUCTS: Final = Behaviour(first=15)
# Truncation, and extension from 32 bits with ALU32, count as free.
FREE_CASTS: Final = Behaviour(first=11)
# A piece of a memmove carries the whole operation's alignment, not just its own.
MEMMOVE_KEEPS_BASE_ALIGNMENT: Final = Behaviour(last=22)

# The combiner
# A demanded-bits change deletes all that it leaves unused at once.
COMMIT_DELETES_RECURSIVELY: Final = Behaviour(first=19)
# A store that undoes an extension stores the narrow value.
STORE_SKIPS_EXTENSION: Final = Behaviour(first=14)
# The generic isLegalAddressingMode is asked, so sums that reach 65,535 aren't reassociated.
OFFSETS_END_AT_65534: Final = Behaviour(last=13)
# GetDemandedBits is gone: a truncating store simplifies its value, then looks through it.
STORE_SIMPLIFIES_BEFORE_BYPASS: Final = Behaviour(first=16)
# GetDemandedBits calls itself below a right shift, where it can trim an opaque constant.
EARLY_BYPASS_RECURSES: Final = Behaviour(last=14)
# SimplifyDemandedBits goes on below a node with several uses, demanding all of it.
DEMAND_ENTERS_SHARED_NODES: Final = Behaviour(first=16)
# SimplifyDemandedBits looks through the shared operand of a right shift.
RIGHT_SHIFT_BYPASSES: Final = Behaviour(first=16)
# A shift moves into an OR that holds a shift the same way.
SHIFT_DISTRIBUTES: Final = Behaviour(first=16)

# Selection
# A global's address is LDIMM64, not LD_imm64.
ADDRESS_PSEUDO: Final = Behaviour(first=22)
# A load from a constant becomes a 64-bit value whatever it had, so a 4-byte store of it writes 8.
FOLDED_LOADS_ARE_64_BITS: Final = Behaviour(last=10)
# SUBREG_TO_REG starts with an immediate.
SUBREG_TO_REG_IMMEDIATE: Final = Behaviour(last=22)
