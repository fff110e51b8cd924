"""Which values the passes between selection and allocation might move or merge.

With branches, MachineCSE merges and hoists repeated work, MachineLICM hoists work out of loops,
and MachineSink moves it down to where it is needed. The bounds hold whichever of these they do.
"""

from typing import Final

from bpfmodel.allocate.flow import depth_first, looping_blocks
from bpfmodel.allocate.liveness import Step, registers_in
from bpfmodel.allocate.opcodes import CALL, LOADS, PINNED, REMATERIALISABLE, STORES
from bpfmodel.mir import Function, Reg

# MOV_32_64 may be dropped by the peephole.
_COPYING: Final = ("COPY", "SUBREG_TO_REG", "INSERT_SUBREG", "MOV_32_64")


def is_copy(step: Step) -> bool:
    """Whether it copies one virtual register to another."""
    if step.instr.opcode not in _COPYING or len(step.reads) != 1 or len(step.writes) != 1:
        return False
    return step.reads[0] >= 0 and step.writes[0] >= 0


def copied_values(steps: dict[int, list[Step]]) -> dict[int, int]:
    """For each copy, the register at the head of its chain of copies."""
    originals: dict[int, int] = {}
    for block in steps.values():
        for step in block:
            if is_copy(step):
                originals[step.writes[0]] = originals.get(step.reads[0], step.reads[0])
    return originals


class Values:
    def __init__(self, function: Function, steps: dict[int, list[Step]]) -> None:
        self.writers: dict[int, Step] = {}
        self.homes: dict[int, int] = {}
        # For each value that is computed more than once, the first register to hold it.
        self.twins: dict[int, int] = {}
        # Those that might be computed earlier than they are written, and those that might sink.
        self.rising: set[int] = set()
        self.sinking: set[int] = set()
        # Each register's value, named after the first register that is known to hold it.
        self.names: dict[int, int] = {}
        self._known: dict[tuple[object, ...], int] = {}
        looping = looping_blocks(function)
        blocks = [block.number for block in depth_first(function)]
        for number in blocks:
            for step in steps[number]:
                self._note(step, number, number in looping)
        self.rising.update(self.twins)
        for number in blocks:
            self._find_sinking(steps[number])

    def is_constant(self, register: int) -> bool:
        writer = self.writers.get(register)
        if writer is None or writer.traits < 0 or not writer.traits & REMATERIALISABLE:
            return False
        return not registers_in(writer.instr.uses)

    def _note(self, step: Step, block: int, in_loop: bool) -> None:
        for register in step.writes:
            self.writers[register], self.homes[register] = step, block
        if not _is_pure(step):
            return
        result = step.writes[0]
        operands = [self.names.get(register, register) for register in step.reads]
        if in_loop and all(self.homes.get(r) != block or r in self.rising for r in step.reads):
            self.rising.add(result)
        if is_copy(step):
            self.names[result] = operands[0]
            return
        constants = [operand for operand in step.instr.uses if not isinstance(operand, Reg)]
        first = self._known.setdefault((step.instr.opcode, *operands, None, *constants), result)
        if first != result:
            self.twins[result] = self.twins[first] = self.names[result] = first

    def _find_sinking(self, block: list[Step]) -> None:
        """A value stays put if its own block needs it, and a load if memory changes after it."""
        needed: set[int] = set()
        memory_changes = False
        for step in block[-2::-1]:
            is_free_load = step.traits == LOADS and not memory_changes
            is_free_load = is_free_load and "volatile" not in step.instr.memory
            if step.writes and (is_free_load or _is_pure(step)):
                if step.writes[0] not in needed:
                    self.sinking.add(step.writes[0])
                if step.writes[0] in self.sinking or step.writes[0] in self.rising:
                    continue
            needed.update(step.reads)
            if step.traits >= 0 and step.traits & (STORES | CALL):
                memory_changes = True


def _is_pure(step: Step) -> bool:
    """Whether it makes one virtual register from others, and does nothing else."""
    if step.traits < 0 or step.traits & PINNED or len(step.writes) != 1:
        return False
    if step.traits & LOADS and "invariant" not in step.instr.memory:
        return False
    return step.writes[0] >= 0 and all(register >= 0 for register in step.reads)
