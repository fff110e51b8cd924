"""The direct reach of a function: the offsets that its instructions apply to r10 itself.

These are what the compiler writes when it eliminates frame indexes, so they are what its limit
and the model go by. What the kernel charges takes following the pointers; see following.py.
"""

from bpfspill.core.verifier.outline import NO_FALL_THROUGH, Outline
from bpfspill.llvm.formats.instructions import (
    ADD64_IMMEDIATE,
    ADD64_REGISTER,
    CALL,
    CALL_REGISTER,
    EXIT,
    JMP,
    JMP32,
    JUMP_REGISTER,
    MOV64_IMMEDIATE,
    MOV64_REGISTER,
    ST,
    STX,
    Instruction,
    jump_distance,
)


def stack_depth(instructions: list[Instruction]) -> int:
    """The direct reach, rounded up to 8."""
    return round_to_slot(direct_reach(instructions))


def direct_reach(instructions: list[Instruction]) -> int:
    """In bytes below r10."""
    return max(0, -min(direct_offsets(instructions, Outline(instructions)), default=0))


def round_to_slot(depth: int) -> int:
    return (depth + 7) & ~7


def direct_offsets(code: list[Instruction], outline: Outline) -> dict[int, int]:
    """Each offset that is accessed or whose address is taken, and an instruction that has it."""
    offsets = dict(outline.offsets)
    seen: set[tuple[int, int]] = set()
    for index in outline.frame_pointer_uses:
        opcode, register, _, _, _ = code[index]
        if opcode == MOV64_REGISTER:
            for addition in _first_additions(code, index + 1, register, seen):
                offsets.setdefault(code[addition].imm, addition)
        elif opcode == ADD64_REGISTER and index:
            # GCC's way to take an address: `r1 = -N`, then `r1 += r10`.
            before = code[index - 1]
            if before.opcode == MOV64_IMMEDIATE and before.dst == register:
                offsets.setdefault(before.imm, index)
    return offsets


def _first_additions(
    code: list[Instruction], start: int, register: int, seen: set[tuple[int, int]]
) -> list[int]:
    """The compiler may leave `r1 = r10` in one block, and `r1 += -N` in those that follow."""
    found, pending = [], [start]
    while pending:
        index = pending.pop()
        if not 0 <= index < len(code) or (index, register) in seen:
            continue
        seen.add((index, register))
        instruction = code[index]
        opcode, group = instruction.opcode, instruction.opcode & 7
        if opcode in (CALL, CALL_REGISTER):
            if register > 5:
                pending.append(index + 1)
        elif group in (JMP, JMP32):
            if opcode not in (EXIT, JUMP_REGISTER):
                pending.append(index + 1 + jump_distance(instruction))
            if opcode not in NO_FALL_THROUGH:
                pending.append(index + 1)
        elif instruction.dst != register or group in (ST, STX) or not opcode:
            pending.append(index + 1)
        elif opcode == ADD64_IMMEDIATE:
            found.append(index)
    return found
