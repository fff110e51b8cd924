"""Which registers a function may still read. The verifier keeps no links for the others."""

from typing import Final

from bpfspill.core.verifier.helpers import argument_count
from bpfspill.core.verifier.opcodes import MOVE, SWAP
from bpfspill.core.verifier.program import Body
from bpfspill.llvm.formats.instructions import (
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
    LD,
    LDX,
    LOAD_IMMEDIATE,
    LONG_JUMP,
    MAY_GOTO,
    ST,
    Instruction,
)

_LOST_TO_A_CALL: Final = 0b111111


def live_registers(body: Body) -> list[int]:
    """Before each instruction, and after the last: a bit for each register."""
    blocks, effects = body.blocks, list(map(_effect, body.code))
    live, changed = [0] * (len(effects) + 1), True
    while changed:
        changed = False
        for start in reversed(blocks.order):
            before, mask = live[start], 1 << FRAME_POINTER
            for following in blocks.successors[start]:
                mask |= live[following]
            for index in reversed(range(start, blocks.end_of(start))):
                read, written = effects[index]
                live[index] = mask = mask & ~written | read
            changed |= mask != before and bool(blocks.loop_heads)
    return live


def _effect(instruction: Instruction) -> tuple[int, int]:
    """The registers that it may read, and those that it is sure to write."""
    opcode, dst, src, _, imm = instruction
    group, target, source = opcode & 7, 1 << dst, 1 << src
    if opcode in (CALL, CALL_REGISTER):
        count = argument_count(imm if opcode == CALL and not src else 0)
        return (2 << count) - 2, _LOST_TO_A_CALL
    if opcode in (EXIT, JUMP, LONG_JUMP, MAY_GOTO):
        return int(opcode == EXIT), 0
    if group in (ALU, ALU64, JMP, JMP32):
        is_operation = group in (ALU, ALU64)
        if not opcode & FROM_REGISTER or (is_operation and opcode & 0xF0 == SWAP):
            source = 0
        return (source, target) if is_operation and opcode & 0xF0 == MOVE else (source | target, 0)
    if group == LD:
        return 0, target if opcode == LOAD_IMMEDIATE else 0
    if group == LDX:
        return source, target
    return target | (0 if group == ST else source) | (opcode & 0xE0 == ATOMIC_ACCESS), 0
