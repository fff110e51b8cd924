"""Predicts TwoAddressInstructionPass: `c = OP a, b` becomes `c = COPY a; c = OP c, b`.

The copy can be coalesced away only if `a` dies in it. So the pass first tries to swap the
instruction with a's last reader, when that is near. No BPF instruction is marked commutable.
"""

from typing import Final

from bpfmodel.behaviours import KILL_COVERS_INSTRUCTION
from bpfmodel.machine.code import REGISTER, Block, Instruction, Operand, Register, read, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY, INSERT_SUBREG, NOT_TIED
from bpfmodel.mir import NO_INDEX
from bpfmodel.regalloc.liveness import Liveness

# How many instructions a move passes before it gives up.
_WINDOW: Final = 11


def untie(function: MachineFunction) -> None:
    liveness = Liveness(function)
    table = _TieTable()
    for block in function.blocks:
        # The numbers of an earlier dump no longer fit.
        block.slot_index = NO_INDEX
        _Untier(function, block, liveness).run(table)


class _Untier:
    def __init__(self, function: MachineFunction, block: Block, liveness: Liveness) -> None:
        self.block = block
        self.liveness = liveness
        self.leaving = liveness.leaving(block)
        self.reads_once = not function.profile.has(KILL_COVERS_INSTRUCTION)
        # When each instruction was reached. One that is reached twice counts twice.
        self.visits: dict[Instruction, int] = {}
        self.clock = 0
        self.last_readers: dict[Register, Instruction] = {}
        instruction = block.first
        while instruction is not None:
            for operand in instruction.operands:
                if operand.register.is_virtual and not operand.is_def:
                    self.last_readers[operand.register] = instruction
            instruction = instruction.next

    def run(self, table: "_TieTable") -> None:
        instruction = self.block.first
        while instruction is not None:
            self.clock += 1
            opcode = instruction.opcode
            if opcode.tied != NOT_TIED or opcode.is_inline_asm:
                sources = _tied_sources(instruction)
                instead = self._swap(instruction, sources[0]) if len(sources) == 1 else None
                if instead is not None:
                    instruction = instead
                    continue
                for source in table.in_order(sources):
                    self._copy_into_result(source, sources)
                if opcode is INSERT_SUBREG:
                    _insert_by_copy(instruction)
            self.visits[instruction] = self.clock
            instruction = instruction.next

    def _copy_into_result(self, source: Operand, sources: list[Operand]) -> None:
        """Once no tie is left on the register, the instruction's other reads use the copy too."""
        assert source.tied is not None
        instruction, register, low_half = source.instruction, source.register, source.low_half
        result = source.tied.register
        copy = Instruction(COPY, [write(result), read(register, low_half)], instruction.location)
        self.block.insert(copy, instruction)
        self.clock += 1
        _redirect(source, result)
        if source.tied.is_early_clobber or any(each.register is register for each in sources):
            return
        for operand in instruction.operands:
            if operand.register is register and not operand.is_def and operand.low_half == low_half:
                _redirect(operand, result)

    def _dies_in(self, register: Register, instruction: Instruction) -> bool:
        if self.last_readers.get(register) is not instruction:
            return False
        return not self.leaving or not self.liveness.holds(self.leaving, register)

    def _swap(self, instruction: Instruction, source: Operand) -> Instruction | None:
        """Puts the source's last reader before the instruction. Returns where to go on from."""
        register = source.register
        reader = self.last_readers[register]
        if reader is instruction or reader.is_copy_like() or not self._dies_in(register, reader):
            return None
        reads = [operand for operand in reader.operands if operand.register is register]
        if any(each.tied is not None for each in reads) or (self.reads_once and len(reads) > 1):
            return None
        resume = self._sink(instruction, reader, register)
        if resume is None and self._can_hoist(reader, instruction, register):
            self.block.splice(reader, instruction)
            resume = reader
        if resume is not None:
            self.last_readers[register] = instruction
        return resume

    def _sink(
        self, instruction: Instruction, reader: Instruction, source: Register
    ) -> Instruction | None:
        """Copies of the result that follow at once move with it. No other range may grow."""
        if instruction.may_load() or not instruction.is_safe_to_move(True):
            return None
        results = [operand.register for operand in instruction.operands if operand.is_def]
        others = _other_reads(instruction, source)
        moving, first = [instruction], instruction.next
        while first is not None and first.opcode is COPY:
            if not _among(first.operands[1].register, results):
                break
            results.append(first.operands[0].register)
            moving.append(first)
            first = first.next
        passed = _stretch(first, reader.next)
        if not passed:
            return None
        for other in passed:
            for operand in other.operands:
                register = operand.register
                if operand.kind != REGISTER:
                    continue
                if _among(register, results) or (register is source and other is not reader):
                    return None
                if register in others and (operand.is_def or self._dies_in(register, other)):
                    return None
        following = reader.next
        for each in moving:
            self.block.splice(each, following)
        return first

    def _can_hoist(self, reader: Instruction, instruction: Instruction, source: Register) -> bool:
        """Its operands must be ready up there, and none may die in it that is read on the way."""
        passed = _stretch(instruction, reader)
        if not passed or not reader.is_safe_to_move(True):
            return False
        others = _other_reads(reader, source)
        if any(self._is_too_fresh(register) for register in [source, *others]):
            return False
        for other in passed:
            for operand in other.operands:
                register = operand.register
                if register is source:
                    if other is not instruction:
                        return False
                elif register in others and (operand.is_def or self._dies_in(register, reader)):
                    return False
        return True

    def _is_too_fresh(self, register: Register) -> bool:
        """Whether it is made later on, or by a load that has only just been issued."""
        for operand in register.defs:
            writer = operand.instruction
            if writer.block is self.block and not writer.is_copy_like():
                latency = 2 if writer.may_load() else 1
                if writer not in self.visits or latency > self.clock - self.visits[writer]:
                    return True
        return False


def _tied_sources(instruction: Instruction) -> list[Operand]:
    """Those that need a copy. An undefined one is simply renamed."""
    sources = []
    for operand in instruction.operands:
        result = operand.tied
        if result is None or operand.is_def or operand.register is result.register:
            continue
        if operand.is_undef:
            _redirect(operand, result.register)
        else:
            sources.append(operand)
    return sources


class _TieTable:
    """Inline assembly may have several ties, which LLVM takes from a hash table by register."""

    def __init__(self) -> None:
        self.size = 4

    def in_order(self, sources: list[Operand]) -> list[Operand]:
        if len(sources) < 2:
            return sources
        while 4 * len({source.register for source in sources}) >= 3 * self.size:
            self.size = max(64, 2 * self.size)
        buckets: dict[int, Register] = {}
        for source in sources:
            bucket, step = source.register.number * 37 % self.size, 1
            while buckets.setdefault(bucket, source.register) is not source.register:
                bucket, step = (bucket + step) % self.size, step + 1
        return [each for n in sorted(buckets) for each in sources if each.register is buckets[n]]


def _redirect(operand: Operand, register: Register) -> None:
    operand.set_register(register)
    operand.low_half = False


def _insert_by_copy(instruction: Instruction) -> None:
    """`c = INSERT_SUBREG c, b, sub_32` becomes `c.sub_32 = COPY b`."""
    result = instruction.operands[0]
    result.low_half, result.is_undef = True, instruction.operands[1].is_undef
    instruction.remove_operand(3)
    instruction.remove_operand(1)
    instruction.opcode = COPY


def _stretch(first: Instruction | None, stop: Instruction | None) -> list[Instruction]:
    """The instructions up to `stop`; none if they are too many or one can't be crossed."""
    found: list[Instruction] = []
    while first is not None and first is not stop:
        opcode = first.opcode
        if len(found) == _WINDOW or opcode.is_call or opcode.is_terminator:
            return []
        if first.has_side_effects():
            return []
        found.append(first)
        first = first.next
    return found


def _other_reads(instruction: Instruction, source: Register) -> list[Register]:
    return [o.register for o in instruction.operands if o.is_use() and o.register is not source]


def _among(register: Register, registers: list[Register]) -> bool:
    """Both widths of a physical register count as one."""
    for other in registers:
        if other.number == register.number and other.is_virtual == register.is_virtual:
            return True
    return False
