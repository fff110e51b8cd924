"""What became of a function, for the model and the real compiler alike."""

from typing import Final, NamedTuple

from bpfmodel.frame.slots import FrameSlot
from bpfmodel.mir import Function
from bpfmodel.outcome import Outcome, most_severe

_ACCESS_BYTES: Final = {"B": 1, "H": 2, "W": 4, "D": 8}

# "load" or "store", its bytes, and its offset in the operand.
Access = tuple[str, int, int]


class Figures(NamedTuple):
    """A figure is None where there is nothing to measure, as after a crash."""

    problems: tuple[str, ...]
    stack: int | None = None
    frame: int | None = None
    spill: int | None = None
    instructions: int | None = None
    # Both only on request: the code as it leaves instruction selection, and a summary of it.
    schedule: tuple[str, ...] | None = None
    accesses: tuple[Access, ...] | None = None
    # Only the model's: what fills the frame, from the top down.
    slots: tuple[FrameSlot, ...] | None = None

    @property
    def outcome(self) -> Outcome:
        return most_severe(self.problems)

    def with_schedule(self, function: Function | None) -> "Figures":
        instrs = [instr for block in function.blocks for instr in block.instrs] if function else []
        accesses = []
        for instr in instrs:
            kind, width = instr.opcode[:2], _ACCESS_BYTES.get(instr.opcode[2:3])
            offset = instr.uses[-1] if instr.uses else None
            if kind in ("LD", "ST") and width and isinstance(offset, int):
                accesses.append(("load" if kind == "LD" else "store", width, offset))
        return self._replace(schedule=tuple(map(str, instrs)), accesses=tuple(accesses))
