"""How far below r10 a function's code reaches."""

from bpfspill.llvm.formats.instructions import (
    ADD64_IMMEDIATE,
    ADD64_REGISTER,
    CALL,
    CALL_REGISTER,
    EXIT,
    FRAME_POINTER,
    JMP,
    JMP32,
    JUMP,
    JUMP_REGISTER,
    LDX,
    LONG_JUMP,
    MOV64_IMMEDIATE,
    MOV64_REGISTER,
    ST,
    STX,
    SUB64_IMMEDIATE,
    Instruction,
    jump_distance,
)

_ENDS_BLOCK = (EXIT, JUMP, LONG_JUMP, JUMP_REGISTER)
_LAST_ARGUMENT = 5


def stack_depth(instructions: list[Instruction]) -> int:
    """The deepest offset that is accessed or whose address is taken, rounded up to 8."""
    return (7 - deepest_reach(instructions)[0]) // 8 * 8


def deepest_reach(instructions: list[Instruction]) -> tuple[int, int]:
    """The lowest offset from r10, and the index of an instruction that reaches it.

    Follows which registers hold r10 plus a constant along every branch: the compiler may leave
    `r1 = r10` in one block and `r1 += -N` in another. An address that is moved on from there, such
    as the end of a downward loop, counts only once it is accessed or passed to a call.
    """
    lowest = place = 0
    known_at: dict[int, dict[int, int]] = {}
    pending = [(0, {FRAME_POINTER: 0})]
    targets = {
        index + 1 + jump_distance(instruction)
        for index, instruction in enumerate(instructions)
        if instruction.opcode & 7 in (JMP, JMP32) and instruction.opcode != CALL
    }
    has_jump_table = False
    while pending:
        index, pointers = pending.pop()
        while 0 <= index < len(instructions):
            if index in targets:
                before = known_at.get(index)
                if before is not None:
                    pointers = dict(pointers.items() & before.items())
                    if pointers == before:
                        break
                known_at[index] = dict(pointers)
            instruction = instructions[index]
            opcode, dst, src, offset, imm = instruction
            kind = opcode & 7
            reached = 0
            if kind in (ST, STX):
                if dst in pointers:
                    reached = pointers[dst] + offset
            elif kind == LDX:
                if src in pointers:
                    reached = pointers[src] + offset
                pointers.pop(dst, None)
            elif opcode in (CALL, CALL_REGISTER):
                reached = min((at for r, at in pointers.items() if r <= _LAST_ARGUMENT), default=0)
                pointers = {r: at for r, at in pointers.items() if r > _LAST_ARGUMENT}
            elif kind in (JMP, JMP32):
                if opcode == JUMP_REGISTER and not has_jump_table:
                    has_jump_table = True
                    pending += [(start, {FRAME_POINTER: 0}) for start in _blocks(instructions)]
                elif opcode not in (EXIT, JUMP_REGISTER):
                    pending.append((index + 1 + jump_distance(instruction), dict(pointers)))
                if opcode in _ENDS_BLOCK:
                    break
            elif opcode == MOV64_REGISTER and src in pointers and not offset:
                pointers[dst] = pointers[src]
            elif opcode in (ADD64_IMMEDIATE, SUB64_IMMEDIATE) and dst in pointers:
                step = imm if opcode == ADD64_IMMEDIATE else -imm
                reached = 0 if pointers[dst] else step
                pointers[dst] += step
            elif opcode == ADD64_REGISTER and src in pointers and _sets(instructions, index, dst):
                # GCC's way to take an address: `r1 = -N`, then `r1 += r10`.
                reached = pointers[dst] = pointers[src] + instructions[index - 1].imm
            elif opcode:
                pointers.pop(dst, None)
            if reached < lowest:
                lowest, place = reached, index
            index += 1
    return lowest, place


def _blocks(instructions: list[Instruction]) -> list[int]:
    """The code that nothing falls into, which a jump through a table may reach."""
    return [index + 1 for index, each in enumerate(instructions) if each.opcode in _ENDS_BLOCK]


def _sets(instructions: list[Instruction], index: int, register: int) -> bool:
    """Whether the instruction before `index` puts a constant in the register."""
    return index > 0 and instructions[index - 1][:2] == (MOV64_IMMEDIATE, register)
