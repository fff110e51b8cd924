"""What the last passes make of the allocated code: its length, and the saves around fast calls."""

from typing import Final

from bpfmodel.allocate.code import NO_SLOT, Op
from bpfmodel.allocate.opcodes import CALL, CALLER_SAVED, EARLY_CLOBBER
from bpfmodel.allocate.relocations import fits_immediate, is_relocation
from bpfmodel.behaviours import DROPS_SELF_EXTENSION, EXIT_AFTER_TRAP
from bpfmodel.profile import OutsideModel, Profile

_LENGTHS: Final = {
    "ADJCALLSTACKDOWN": 0,
    "ADJCALLSTACKUP": 0,
    "KILL": 0,
    "MEMBARRIER": 0,
    # Only the empty one gets this far.
    "INLINEASM": 0,
    "LD_imm64": 2,
    "LD_pseudo": 2,
    # rX = r10; rX += offset
    "FI_ri": 2,
}


def length(ops: list[Op], profile: Profile) -> int:
    """In 8-byte instructions, without the saves around fast calls."""
    moves = ["MOV_rr", "SUBREG_TO_REG"]
    if profile.has(DROPS_SELF_EXTENSION):
        moves.append("MOV_32_64")
    total = 0
    for op in ops:
        if op.traits & EARLY_CLOBBER:
            total += 2 * _memcpy_pieces(op)
        elif op.opcode == "MOV_rr" and op.slot != NO_SLOT:
            total += _LENGTHS["FI_ri"]
        elif op.opcode == "LD_imm64" and op.constants and is_relocation(op.constants[0]):
            total += 1 if fits_immediate(op.constants[0]) else 2
        elif op.opcode in moves:
            total += 0 if op.reads == op.writes else 1
        else:
            total += _LENGTHS.get(op.opcode, 1)
    ending = [op for op in ops[-2:] if op.opcode != "ADJCALLSTACKUP"][-1:]
    if ending and "@__bpf_trap" in ending[0].constants and profile.has(EXIT_AFTER_TRAP):
        total += 1
    return total


def _memcpy_pieces(op: Op) -> int:
    """Predicts BPFInstrInfo::expandMEMCPY: whole units, then 4, 2 and 1 bytes as needed."""
    size, align = op.constants[2:4]
    if not isinstance(size, int) or not isinstance(align, int) or align < 1:
        raise OutsideModel("MEMCPY has no constant size and alignment")
    return size // align + (size % align & 7).bit_count()


def fast_call_saves(ops: list[Op]) -> list[int]:
    """Predicts insertMissingCallerSavedSpills: how many registers each call has saved around it."""
    saves = []
    live = 0
    for op in reversed(ops):
        live &= ~(op.writes | op.clobbers)
        if op.traits & CALL and live & CALLER_SAVED:
            saves.append((live & CALLER_SAVED).bit_count())
        live |= op.reads
    return saves
