"""How the releases differ in the smaller decisions."""

from typing import Final

from bpfmodel.profile import Behaviour

# Extensions and loads
# isTruncateFree and isZExtFree are implemented.
FREE_CASTS: Final = Behaviour(first=11)
# Zero extension is MOV_32_64 alone, with no shift pair after it.
BARE_ZERO_EXTENSION: Final = Behaviour(first=11)
# isZExtFree holds for any load, so a loaded value is zero-extended before it leaves its block.
FREE_LOAD_EXTENSION: Final = Behaviour(first=18)
# shouldReduceLoadWidth has its default answer, so a truncated load is narrowed.
NARROWS_LOADS: Final = Behaviour(last=9)
# Selection itself, not a later pass, drops the mask of a value loaded in another block.
SELECTION_DROPS_MASKS: Final = Behaviour(last=9)

# Addresses
# isLegalAddressingMode is implemented; before, the generic one claims register plus register.
OWN_ADDRESSING_MODES: Final = Behaviour(first=14)

# Refusals
# Arguments past the fifth go on the stack.
STACK_ARGUMENTS: Final = Behaviour(first=23)
# A result takes R0 and R2, or else memory that the caller provides.
WIDE_RESULTS: Final = Behaviour(first=23)
# A result that finds no register is a fatal error; before, that was only an assertion.
RESULT_OVERFLOW_IS_FATAL: Final = Behaviour(first=10)
# Signed division and a dynamic alloca are reported as errors; before, they are fatal.
GRACEFUL_REFUSALS: Final = Behaviour(first=18)
# isIntDivCheap is true, so a division by a constant stays a division.
CHEAP_DIVISION: Final = Behaviour(13, 19)
# A division of an illegal type by a constant multiplies in the type that it is promoted to.
PROMOTED_MULTIPLY_DIVISION: Final = Behaviour(first=13)
# With no high multiply, a division by a constant uses a multiply of twice the width.
WIDE_MULTIPLY_DIVISION: Final = Behaviour(first=17)
# The atomic instructions besides XADD: fetch-and-op, exchange, compare-and-exchange.
FETCH_ATOMICS: Final = Behaviour(first=12)
# Reading the result of XADD is reported as an error; before, it is fatal.
XADD_RESULT_IS_ERROR: Final = Behaviour(first=19)
# A 64-bit fetch-and-add needs ALU32; without it the backend falls back on XADD.
FETCH_ADD_NEEDS_ALU32: Final = Behaviour(first=20)
