"""What one pass over a function's instructions shows, and the graph of its blocks."""

from bisect import bisect_right
from typing import Final

from bpfspill.core.verifier.helpers import PACKET_FIELDS
from bpfspill.core.verifier.opcodes import MOVE
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    ALU,
    ALU64,
    ATOMIC_ACCESS,
    CALL,
    CALL_REGISTER,
    EXIT,
    FRAME_POINTER,
    FROM_REGISTER,
    JMP,
    JMP32,
    JUMP,
    JUMP_REGISTER,
    LDX,
    LOAD_ACQUIRE,
    LONG_JUMP,
    MAY_GOTO,
    ST,
    STX,
    Instruction,
    jump_distance,
)
from bpfspill.system.graphs import closure

LOAD_WORD: Final = 0x61
NO_FALL_THROUGH: Final = (EXIT, JUMP, LONG_JUMP, JUMP_REGISTER)


class Outline:
    """Every list holds indexes of instructions."""

    def __init__(self, code: list[Instruction]) -> None:
        self.jumps: list[int] = []
        self.calls: list[int] = []
        self.stack_arguments: list[int] = []
        # Of the loads and stores at an offset from r10 itself.
        self.misaligned: list[int] = []
        self.above_frame: list[int] = []
        self.offsets: dict[int, int] = {}
        # The other instructions that read r10.
        self.frame_pointer_uses: list[int] = []
        self.frame_pointer_writes: list[int] = []
        self.calls_through_register = False
        self.may_load_packet_pointer = False
        self.has_may_goto = False
        for index, instruction in enumerate(code):
            opcode, dst, src, offset, _ = instruction
            group = opcode & 7
            if group in (JMP, JMP32):
                self._note_jump(index, opcode)
            elif group == LDX:
                if src >= FRAME_POINTER:
                    self._note_access(index, opcode, src, offset)
                elif opcode == LOAD_WORD and offset in PACKET_FIELDS:
                    self.may_load_packet_pointer = True
            else:
                if dst >= FRAME_POINTER and group in (ST, STX):
                    self._note_access(index, opcode, dst, offset)
                elif dst == FRAME_POINTER:
                    self.frame_pointer_writes.append(index)
                if src == FRAME_POINTER:
                    self.frame_pointer_uses.append(index)

    def _note_jump(self, index: int, opcode: int) -> None:
        if opcode in (CALL, CALL_REGISTER):
            self.calls.append(index)
            self.calls_through_register = self.calls_through_register or opcode == CALL_REGISTER
        else:
            self.jumps.append(index)
            self.has_may_goto = self.has_may_goto or opcode == MAY_GOTO

    def _note_access(self, index: int, opcode: int, base: int, offset: int) -> None:
        if base != FRAME_POINTER:
            self.stack_arguments.append(index)
            return
        if offset not in self.offsets:
            self.offsets[offset] = index
        if offset >= 0:
            self.above_frame.append(index)
        elif offset % ACCESS_BYTES[opcode >> 3 & 3]:
            self.misaligned.append(index)


def is_read_next(code: list[Instruction], start: int, register: int, seen: set[int]) -> bool:
    """Whether a path reads the register before it is written, or lost to a call."""
    pending = [start]
    while pending:
        index = pending.pop()
        if index in seen or not 0 <= index < len(code):
            continue
        seen.add(index)
        opcode, dst, src, _, imm = code[index]
        group = opcode & 7
        if group == STX and opcode & 0xE0 == ATOMIC_ACCESS and imm == LOAD_ACQUIRE:
            group = LDX
        is_jump, is_operation = group in (JMP, JMP32), group in (ALU, ALU64)
        if opcode in (CALL, CALL_REGISTER, EXIT, JUMP_REGISTER):
            continue
        has_source = group in (LDX, STX) or ((is_jump or is_operation) and opcode & FROM_REGISTER)
        if has_source and src == register:
            return True
        if dst == register:
            if is_jump or group in (ST, STX) or (is_operation and opcode & 0xF0 != MOVE):
                return True
            continue
        if is_jump:
            pending.append(index + 1 + jump_distance(code[index]))
        if opcode not in NO_FALL_THROUGH:
            pending.append(index + 1)
    return False


class Blocks:
    """A block is named by the index of its first instruction.

    `table_targets` are where a jump through a register may land.
    """

    def __init__(self, code: list[Instruction], jumps: list[int], table_targets: list[int]) -> None:
        self.size = len(code)
        self.table_targets = [at for at in table_targets if 0 <= at < self.size]
        # The jumps that leave the function, or land in the second half of a 64-bit load.
        self.stray_jumps: list[int] = []
        exits = {index: self._exits(code, index) for index in jumps}
        starts = {0, self.size}
        for index, targets in exits.items():
            starts.add(index + 1)
            starts.update(targets)
        self.starts = sorted(starts)
        self.successors: dict[int, list[int]] = {}
        for position in range(len(self.starts) - 1):
            end = self.starts[position + 1]
            following = exits.get(end - 1)
            if following is None:
                following = [end] if end < self.size else []
            self.successors[self.starts[position]] = following
        self.loop_heads: set[int] = set()
        # The blocks that can be reached, each before its successors except around a loop.
        self.order = self._reverse_postorder() if code else []
        self.rank = {start: rank for rank, start in enumerate(self.order)}

    def meeting_points(self) -> set[int]:
        """The blocks that can be entered in more than one way. A callback starts at each turn."""
        return {0, *[start for start, sources in self.sources().items() if len(sources) > 1]}

    def sources(self) -> dict[int, list[int]]:
        """For each block that can be reached, those that lead straight to it."""
        found: dict[int, list[int]] = {start: [] for start in self.order}
        for start in self.order:
            for following in self.successors[start]:
                found[following].append(start)
        return found

    def leading_to(self, indexes: list[int]) -> set[int]:
        """The blocks from which any of these instructions can be reached."""
        sources = self.sources()
        return closure([self.start_of(i) for i in indexes], lambda start: sources.get(start, []))

    def start_of(self, index: int) -> int:
        return self.starts[bisect_right(self.starts, index) - 1]

    def end_of(self, index: int) -> int:
        """The index after the last instruction of the block that holds this one."""
        return self.starts[bisect_right(self.starts, index)]

    def unreachable(self) -> list[int]:
        return [start for start in self.successors if start not in self.rank]

    def _exits(self, code: list[Instruction], index: int) -> list[int]:
        opcode, _, _, offset, imm = code[index]
        if opcode == EXIT:
            return []
        if opcode == JUMP_REGISTER:
            return self.table_targets
        exits = [] if opcode in NO_FALL_THROUGH or index + 1 == self.size else [index + 1]
        target = index + 1 + (imm if opcode == LONG_JUMP else offset)
        if 0 <= target < self.size and code[target].opcode:
            exits.append(target)
        else:
            self.stray_jumps.append(index)
        return exits

    def _reverse_postorder(self) -> list[int]:
        finished: list[int] = []
        # For each block on the path, how many of its successors are left; -1 once it is done.
        left = {0: len(self.successors[0])}
        path = [0]
        while path:
            block = path[-1]
            left[block] -= 1
            if left[block] < 0:
                finished.append(path.pop())
                continue
            following = self.successors[block][left[block]]
            if following not in left:
                left[following] = len(self.successors[following])
                path.append(following)
            elif left[following] >= 0:
                self.loop_heads.add(following)
        finished.reverse()
        return finished
