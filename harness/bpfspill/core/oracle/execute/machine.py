"""The interpreter's inner loop: the arithmetic, jumps, loads and stores of RFC 9669."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Final

from bpfspill.core.oracle.execute.memory import Memory, OutOfSteps, WrongBehaviour
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    ALU,
    ALU64,
    CALL,
    EXIT,
    FROM_REGISTER,
    JMP,
    JMP32,
    JUMP,
    LDX,
    LOAD_IMMEDIATE,
    LONG_JUMP,
    PLAIN_ACCESS,
    SIGN_EXTENDING_ACCESS,
    ST,
    STX,
    Instruction,
)

MAX_STEPS: Final = 2_000_000
# What a register holds that nothing has set: no valid address, and no byte that a test expects.
JUNK = 0xFDFD_FDFD_FDFD_FDFD
ALL: Final = (1 << 64) - 1
_DIV: Final = 3
_LSH: Final = 6
_RSH: Final = 7
_NEG: Final = 8
_MOD: Final = 9
_MOV: Final = 11
_ARSH: Final = 12
_SWAP: Final = 13
_ARITHMETIC: Final[dict[int, Callable[[int, int], int]]] = {
    0: operator.add,
    1: operator.sub,
    2: operator.mul,
    4: operator.or_,
    5: operator.and_,
    10: operator.xor,
}
# The test, and whether it is signed.
_CONDITIONS: Final[dict[int, tuple[Callable[[int, int], object], bool]]] = {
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


class Machine:
    def __init__(self, memory: Memory, step_limit: int = MAX_STEPS) -> None:
        self.memory, self.step_limit, self.steps = memory, step_limit, 0

    def run(
        self,
        code: Sequence[Instruction],
        index: int,
        registers: list[int],
        addresses: Mapping[int, int],
        reached: bytearray,
        other: Callable[[int, list[int]], int],
    ) -> None:
        """Runs from `index` to an exit, and marks each instruction in `reached`.

        `addresses` gives what relocation adds to a 64-bit immediate, by instruction index. `other`
        runs any instruction that isn't known here, and returns the index of the next one.
        """
        memory, length, count = self.memory, len(code), len(registers)
        while self.steps < self.step_limit:
            if not 0 <= index < length:
                raise WrongBehaviour(f"instruction {index}", "control outside the function")
            instruction = code[index]
            opcode, dst, src, offset, imm = instruction
            kind, mode = opcode & 7, opcode & 0xE0
            reached[index] = 1
            index += 1
            self.steps += 1
            if dst >= count or src >= count:
                raise WrongBehaviour(f"instruction {index - 1}", "a register that doesn't exist")
            if kind in (ST, STX) and mode == PLAIN_ACCESS:
                value = registers[src] if kind == STX else imm
                memory.store(registers[dst] + offset, ACCESS_BYTES[opcode >> 3 & 3], value)
            elif kind == LDX and mode in (PLAIN_ACCESS, SIGN_EXTENDING_ACCESS):
                size = ACCESS_BYTES[opcode >> 3 & 3]
                value = memory.load(registers[src] + offset, size)
                registers[dst] = value if mode == PLAIN_ACCESS else signed(value, 8 * size) & ALL
            elif kind in (ALU, ALU64):
                registers[dst] = _compute(instruction, registers, memory.order)
            elif kind in (JMP, JMP32) and opcode >> 4 in _CONDITIONS:
                index += offset if _holds(instruction, registers) else 0
            elif opcode in (JUMP, LONG_JUMP):
                index += offset if opcode == JUMP else imm
            elif opcode == LOAD_IMMEDIATE and index < length:
                value = code[index].imm << 32 | imm & 0xFFFF_FFFF
                registers[dst] = value + addresses.get(index - 1, 0) & ALL
                index += 1
            elif opcode == EXIT:
                return
            else:
                index = other(index - 1, registers)
        raise OutOfSteps(f"instruction {index}", f"no exit after {self.step_limit:,} steps")


def run(
    code: Sequence[Instruction],
    memory: Memory,
    arguments: Sequence[int],
    frame_pointer: int,
    addresses: Mapping[int, int],
    call: Callable[[int, list[int]], int],
    reached: bytearray | None = None,
) -> int:
    """Runs one function of copies and returns r0. `call` gets a call's index and r1 to r5."""

    def only_calls(index: int, registers: list[int]) -> int:
        if code[index].opcode != CALL:
            raise WrongBehaviour(
                f"instruction {index}", f"the unexpected opcode {code[index].opcode:#04x}"
            )
        registers[:6] = [call(index, registers[1:6]), *[JUNK] * 5]
        return index + 1

    first = [JUNK, *arguments, *[JUNK] * (9 - len(arguments)), frame_pointer]
    Machine(memory).run(code, 0, first, addresses, reached or bytearray(len(code)), only_calls)
    return first[0]


def signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


def _operands(instruction: Instruction, registers: list[int], bits: int) -> tuple[int, int]:
    mask = (1 << bits) - 1
    right = registers[instruction.src] if instruction.opcode & FROM_REGISTER else instruction.imm
    return registers[instruction.dst] & mask, right & mask


def _holds(jump: Instruction, registers: list[int]) -> object:
    bits = 64 if jump.opcode & 7 == JMP else 32
    left, right = _operands(jump, registers, bits)
    test, is_signed = _CONDITIONS[jump.opcode >> 4]
    return test(signed(left, bits), signed(right, bits)) if is_signed else test(left, right)


def _compute(instruction: Instruction, registers: list[int], order: str) -> int:
    opcode, dst, _, offset, imm = instruction
    bits = 64 if opcode & 7 == ALU64 else 32
    left, right = _operands(instruction, registers, bits)
    operation = opcode >> 4
    if operation == _MOV:
        # An offset of 1 casts between address spaces, which here share their addresses.
        value = signed(right, offset) if offset in (8, 16, 32) else right
    elif operation == _RSH:
        value = left >> right % bits
    elif operation == _LSH:
        value = left << right % bits
    elif operation in _ARITHMETIC:
        value = _ARITHMETIC[operation](left, right)
    elif operation == _ARSH:
        value = signed(left, bits) >> right % bits
    elif operation == _NEG:
        value = -left
    elif operation in (_DIV, _MOD):
        if offset:
            left, right = signed(left, bits), signed(right, bits)
        # Division rounds towards zero; by zero it gives zero and leaves the whole remainder.
        quotient = right and abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
        value = quotient if operation == _DIV else left - quotient * right
    elif operation == _SWAP and imm in (16, 32, 64):
        kept = (registers[dst] & (1 << imm) - 1).to_bytes(imm // 8, "little")
        swaps = bits == 64 or bool(opcode & FROM_REGISTER) != (order == "big")
        return int.from_bytes(kept, "big" if swaps else "little")
    else:
        raise WrongBehaviour(f"opcode {opcode:#04x}", "an unknown operation")
    return value & (1 << bits) - 1
