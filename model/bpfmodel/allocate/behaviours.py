"""How the releases differ between instruction selection and the final frame."""

from typing import Final

from bpfmodel.profile import Behaviour

# The peephole drops MOV_32_64 with its two shifts when a 32-bit operation made the value.
SHIFTED_EXTENSION_PEEPHOLE: Final = Behaviour(first=10)
# A zero extension is a lone MOV_32_64, which has no side effects and which the peephole may drop.
LONE_EXTENSION: Final = Behaviour(first=11)
# A mask or a pair of shifts that only repeats a narrow load's zero extension becomes a MOV_rr.
TRUNCATION_PEEPHOLE: Final = Behaviour(first=10, last=17)
# A call clobbers through a register mask instead of defining r0 to r5.
CALL_MASKS: Final = Behaviour(first=20)
# The coalescer gives up on a range of 100 values after 256 joins instead of 100.
PATIENT_COALESCER: Final = Behaviour(first=17)
# A copy into a register that no other copy touches waits for the copies that it could block.
TERMINAL_COPIES_LAST: Final = Behaviour(first=22)
# An instruction that reads a register can be rematerialised where that value is still live.
REMATERIALISE_WITH_OPERANDS: Final = Behaviour(first=22)
# A range counts as long against the allocatable registers, no longer against the whole class.
LONG_BY_ALLOCATABLE: Final = Behaviour(first=14)
# Mending missed hints follows copies of sub-registers too.
MENDS_HALF_COPIES: Final = Behaviour(first=22)
# A copy of a copy, or of the half that an INSERT_SUBREG filled, reads the earlier value itself.
SHORTENS_COPY_CHAINS: Final = Behaviour(first=21)
# The spill slot of a 32-bit register is aligned to 8 instead of 4.
WIDE_ALIGNED_SLOTS: Final = Behaviour(first=14)
# A MOV_32_64 within one register is dropped at the end, as the shifts after it do its work.
DROPS_SELF_EXTENSION: Final = Behaviour(last=10)
# CO-RE relocations are folded into the loads, stores and shifts that use them.
FOLDED_RELOCATIONS: Final = Behaviour(first=10)
# When making room for an instruction renumbers a fifth of the function, all of it is respaced.
RESPACES_CROWDED_CODE: Final = Behaviour(first=23)
# When a value's first writer is gone, the spiller remakes it from the writer of the piece in hand.
REMAKES_FROM_PIECES: Final = Behaviour(first=23)
# Copy propagation forgets that a register was copied once the copy is overwritten.
FORGETS_OVERWRITTEN_COPIES: Final = Behaviour(first=18)
# A constant that is already in its register isn't loaded again.
LATE_CLEANUP: Final = Behaviour(first=16)
# An exit is added after a trap that ends the function.
EXIT_AFTER_TRAP: Final = Behaviour(first=21)
