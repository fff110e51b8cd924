"""The atomic instructions. One thread runs, so orderings change nothing."""

import operator

from bpfspill.core.oracle.execute.memory import Memory, WrongBehaviour
from bpfspill.llvm.formats.instructions import ACCESS_BYTES, Instruction

_FETCH = 0x01
_UPDATES = {0x00: operator.add, 0x40: operator.or_, 0x50: operator.and_, 0xA0: operator.xor}
_EXCHANGE, _COMPARE_AND_EXCHANGE, _LOAD_ACQUIRE, _STORE_RELEASE = 0xE1, 0xF1, 0x100, 0x110


def run_atomic(instruction: Instruction, registers: list[int], memory: Memory) -> None:
    opcode, dst, src, offset, operation = instruction
    size = ACCESS_BYTES[opcode >> 3 & 3]
    address, operand = registers[dst] + offset, registers[src]
    if operation == _LOAD_ACQUIRE:
        registers[dst] = memory.load(operand + offset, size)
    elif operation == _STORE_RELEASE:
        memory.store(address, size, operand)
    elif size < 4:
        raise WrongBehaviour(f"opcode {opcode:#04x}", f"an atomic update of {8 * size} bits")
    elif operation == _COMPARE_AND_EXCHANGE:
        old = memory.load(address, size)
        memory.store(address, size, operand if old == registers[0] % (1 << 8 * size) else old)
        registers[0] = old
    elif operation == _EXCHANGE:
        registers[src] = memory.load(address, size)
        memory.store(address, size, operand)
    elif operation & ~_FETCH in _UPDATES:
        old = memory.load(address, size)
        memory.store(address, size, _UPDATES[operation & ~_FETCH](old, operand))
        if operation & _FETCH:
            registers[src] = old
    else:
        raise WrongBehaviour(
            f"opcode {opcode:#04x}", f"the unknown atomic operation {operation:#x}"
        )
