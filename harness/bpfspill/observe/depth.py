"""How far below r10 a function's code reaches."""

from bpfspill.observe.instructions import (
    ADD64_IMMEDIATE,
    CALL,
    CALL_REGISTER,
    EXIT,
    FRAME_POINTER,
    JMP,
    JMP32,
    JUMP,
    LDX,
    LONG_JUMP,
    MOV64_REGISTER,
    ST,
    STX,
    Instruction,
)


def stack_depth(instructions: list[Instruction]) -> int:
    """The deepest offset that is accessed or whose address is taken, rounded up to 8.

    Follows which registers hold r10 plus a constant along every branch: the compiler may leave
    `r1 = r10` in one block and `r1 += -N` in another.
    """
    lowest = 0
    known_at: dict[int, dict[int, int]] = {}
    pending = [(0, {FRAME_POINTER: 0})]
    targets = {
        index + 1 + _distance(instruction)
        for index, instruction in enumerate(instructions)
        if instruction.opcode & 7 in (JMP, JMP32)
    }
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
            index += 1
            if kind in (ST, STX):
                if dst in pointers:
                    lowest = min(lowest, pointers[dst] + offset)
            elif kind == LDX:
                if src in pointers:
                    lowest = min(lowest, pointers[src] + offset)
                pointers.pop(dst, None)
            elif opcode in (CALL, CALL_REGISTER):
                pointers = {register: at for register, at in pointers.items() if register > 5}
            elif kind in (JMP, JMP32):
                if opcode != EXIT:
                    pending.append((index + _distance(instruction), dict(pointers)))
                if opcode in (EXIT, JUMP, LONG_JUMP):
                    break
            elif opcode == MOV64_REGISTER and src in pointers and not offset:
                pointers[dst] = pointers[src]
            elif opcode == ADD64_IMMEDIATE and dst in pointers:
                pointers[dst] += imm
                lowest = min(lowest, pointers[dst])
            elif opcode:
                pointers.pop(dst, None)
    return (7 - lowest) // 8 * 8


def _distance(jump: Instruction) -> int:
    return jump.imm if jump.opcode == LONG_JUMP else jump.offset
