"""An interpreter for one BPF function, after RFC 9669. Atomics and packet loads are faults."""

import operator
from collections.abc import Callable, Mapping, Sequence

from bpfspill.core.oracle.execute.memory import Fault, Memory
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    ALU,
    ALU64,
    CALL,
    EXIT,
    FROM_REGISTER,
    JMP,
    JUMP,
    LD,
    LDX,
    LOAD_IMMEDIATE,
    LONG_JUMP,
    ST,
    STX,
    Instruction,
)

MAX_STEPS = 2_000_000
# What a register holds that nothing has set: no valid address, and no byte that a test expects.
JUNK = 0xFDFD_FDFD_FDFD_FDFD
_ALL = (1 << 64) - 1
_PLAIN_ACCESS, _SIGN_EXTENDING_ACCESS = 0x60, 0x80
_DIV, _LSH, _RSH, _NEG, _MOD, _MOV, _ARSH, _SWAP = 3, 6, 7, 8, 9, 11, 12, 13
_ARITHMETIC: dict[int, Callable[[int, int], int]] = {
    0: operator.add,
    1: operator.sub,
    2: operator.mul,
    4: operator.or_,
    5: operator.and_,
    10: operator.xor,
}
# The test, and whether it is signed.
_CONDITIONS: dict[int, tuple[Callable[[int, int], object], bool]] = {
    1: (operator.eq, False),
    2: (operator.gt, False),
    3: (operator.ge, False),
    4: (operator.and_, False),
    5: (operator.ne, False),
    6: (operator.gt, True),
    7: (operator.ge, True),
    10: (operator.lt, False),
    11: (operator.le, False),
    12: (operator.lt, True),
    13: (operator.le, True),
}


def run(
    code: Sequence[Instruction],
    memory: Memory,
    arguments: Sequence[int],
    frame_pointer: int,
    addresses: Mapping[int, int],
    call: Callable[[int, list[int]], int],
) -> int:
    """Runs to the exit and returns r0.

    `addresses` gives what relocation adds to a 64-bit immediate, by instruction index. `call`
    gets the index of a call and r1 to r5.
    """
    registers = [JUNK, *arguments, *[JUNK] * (9 - len(arguments)), frame_pointer]
    index = 0
    for _ in range(MAX_STEPS):
        if not 0 <= index < len(code):
            raise Fault(f"instruction {index}", "control outside the function")
        instruction = code[index]
        opcode, dst, src, offset, imm = instruction
        kind, mode = opcode & 7, opcode & 0xE0
        index += 1
        if dst > 10 or src > 10:
            raise Fault(f"instruction {index - 1}", "a register that doesn't exist")
        if kind in (ST, STX) and mode == _PLAIN_ACCESS:
            value = registers[src] if kind == STX else imm
            memory.store(registers[dst] + offset, ACCESS_BYTES[opcode >> 3 & 3], value)
        elif kind == LDX and mode in (_PLAIN_ACCESS, _SIGN_EXTENDING_ACCESS):
            size = ACCESS_BYTES[opcode >> 3 & 3]
            value = memory.load(registers[src] + offset, size)
            registers[dst] = value if mode == _PLAIN_ACCESS else _signed(value, 8 * size) & _ALL
        elif kind in (ALU, ALU64):
            registers[dst] = _compute(instruction, registers, memory.order)
        elif opcode == LOAD_IMMEDIATE and index < len(code):
            value = code[index].imm << 32 | imm & 0xFFFF_FFFF
            registers[dst] = value + addresses.get(index - 1, 0) & _ALL
            index += 1
        elif opcode == CALL:
            registers[:6] = [call(index - 1, registers[1:6]), *[JUNK] * 5]
        elif opcode == EXIT:
            return registers[0]
        elif opcode in (JUMP, LONG_JUMP):
            index += offset if opcode == JUMP else imm
        elif kind not in (LD, LDX, ST, STX) and opcode >> 4 in _CONDITIONS:
            index += offset if _holds(instruction, registers) else 0
        else:
            raise Fault(f"instruction {index - 1}", f"the unexpected opcode {opcode:#04x}")
    raise Fault(f"instruction {index}", f"no exit after {MAX_STEPS:,} steps")


def _signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def _operands(instruction: Instruction, registers: list[int], bits: int) -> tuple[int, int]:
    mask = (1 << bits) - 1
    right = registers[instruction.src] if instruction.opcode & FROM_REGISTER else instruction.imm
    return registers[instruction.dst] & mask, right & mask


def _holds(jump: Instruction, registers: list[int]) -> object:
    bits = 64 if jump.opcode & 7 == JMP else 32
    left, right = _operands(jump, registers, bits)
    test, signed = _CONDITIONS[jump.opcode >> 4]
    return test(_signed(left, bits), _signed(right, bits)) if signed else test(left, right)


def _compute(instruction: Instruction, registers: list[int], order: str) -> int:
    opcode, dst, _, offset, imm = instruction
    bits = 64 if opcode & 7 == ALU64 else 32
    left, right = _operands(instruction, registers, bits)
    operation = opcode >> 4
    if operation == _MOV:
        value = _signed(right, offset) if offset in (8, 16, 32) else right
    elif operation == _RSH:
        value = left >> right % bits
    elif operation == _LSH:
        value = left << right % bits
    elif operation in _ARITHMETIC:
        value = _ARITHMETIC[operation](left, right)
    elif operation == _ARSH:
        value = _signed(left, bits) >> right % bits
    elif operation == _NEG:
        value = -left
    elif operation in (_DIV, _MOD):
        if offset:
            left, right = _signed(left, bits), _signed(right, bits)
        # Division rounds towards zero; by zero it gives zero and leaves the whole remainder.
        quotient = right and abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        value = quotient if operation == _DIV else left - quotient * right
    elif operation == _SWAP and imm in (16, 32, 64):
        kept = (registers[dst] & (1 << imm) - 1).to_bytes(imm // 8, "little")
        swaps = bits == 64 or bool(opcode & FROM_REGISTER) != (order == "big")
        return int.from_bytes(kept, "big" if swaps else "little")
    else:
        raise Fault(f"opcode {opcode:#04x}", "an unknown operation")
    return value & (1 << bits) - 1
