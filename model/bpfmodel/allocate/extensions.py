"""The BPF peephole that drops needless zero extensions, for any function.

Every 32-bit operation clears the upper half of its register, so extending its result again
changes nothing. The peephole must show that every way to the value ends in such an operation.
"""

from typing import Final, NamedTuple

from bpfmodel.behaviours import LONE_EXTENSION, SHIFTED_EXTENSION_PEEPHOLE
from bpfmodel.mir import Function, Instr, Reg
from bpfmodel.profile import Profile

# Why an extension stays
FROM_PHYSICAL: Final = "the value is an argument or a call's result"
FROM_TRUNCATION: Final = "the value is the low half of a 64-bit one"
PHI_MET_TWICE: Final = "the search meets a phi for the second time"
NOT_SHIFTED: Final = "this release only drops an extension that is followed by its shifts"


class Extension(NamedTuple):
    move: Instr
    # The left and the right shift by 32 that finish it, if it has them.
    shifts: tuple[Instr, ...]
    # Empty if the peephole drops it.
    stays_because: str


def zero_extensions(function: Function, profile: Profile) -> list[Extension]:
    """Every MOV_32_64 of the function, in order, and what the peephole does with it.

    Predicts BPFMIPeephole::eliminateZExtSeq and eliminateZExt.
    """
    instrs = [instr for block in function.blocks for instr in block.instrs]
    writers = {reg.number: instr for instr in instrs for reg in instr.defs if reg.bank == "%"}
    shifts: dict[Reg, tuple[Instr, ...]] = {}
    for right in instrs:
        left = _shifted_by_32(right, "SRL_ri", writers)
        move = None if left is None else _shifted_by_32(left, "SLL_ri", writers)
        if left is not None and move is not None and move.opcode == "MOV_32_64":
            shifts[move.defs[0]] = (left, right)
    found = []
    for instr in instrs:
        if instr.opcode == "MOV_32_64":
            own_shifts = shifts.get(instr.defs[0], ())
            handled = profile.has(SHIFTED_EXTENSION_PEEPHOLE if own_shifts else LONE_EXTENSION)
            reason = _obstacle(instr, writers) if handled else NOT_SHIFTED
            found.append(Extension(instr, own_shifts, reason))
    return found


def _shifted_by_32(instr: Instr, opcode: str, writers: dict[int, Instr]) -> Instr | None:
    if instr.opcode != opcode or instr.uses[1:] != (32,):
        return None
    source = instr.uses[0]
    return writers.get(source.number) if isinstance(source, Reg) else None


def _obstacle(move: Instr, writers: dict[int, Instr]) -> str:
    """Walks back through copies and phis. A phi met twice fails it, even with no cycle."""
    pending = [move]
    met: set[int] = set()
    while pending:
        for source in pending.pop().uses:
            if not isinstance(source, Reg):
                continue
            if source.low_half:
                return FROM_TRUNCATION
            writer = writers.get(source.number) if source.bank == "%" else None
            if writer is None:
                return FROM_PHYSICAL
            if writer.opcode == "PHI":
                if source.number in met:
                    return PHI_MET_TWICE
                met.add(source.number)
            if writer.opcode in ("PHI", "COPY"):
                pending.append(writer)
    return ""
