"""Random sequences of instructions give the same bytes in the interpreter and in the kernel."""

import sys
from random import Random

import pytest

from bpfspill.core.inputs.generator.integers import S32, U64, draw_integer
from bpfspill.core.oracle import kernel
from bpfspill.core.oracle.execute import Executable, Packet
from bpfspill.core.oracle.kernel.syscall import Refused, load
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats import instructions as isa
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction, Section, read_object
from bpfspill.llvm.formats.instructions import FRAME_POINTER, Instruction

pytestmark = pytest.mark.skipif(bool(kernel.unavailable()), reason=str(kernel.unavailable()))

# r0 to r8 hold values, and r9 the packet, which has those and then two words of the stack.
VALUES, PACKET = 9, 9
STACK_OFFSETS = (-8, -16)
PACKET_BYTES = 8 * (VALUES + len(STACK_OFFSETS))
LEAVE = [Instruction(isa.MOV64_IMMEDIATE, 0, 0, 0, 2), Instruction(isa.EXIT, 0, 0, 0, 0)]


def binary(rng, kind, operation, offset, imm):
    if rng.randrange(2):
        opcode = operation << 4 | kind | isa.FROM_REGISTER
        return Instruction(opcode, rng.randrange(VALUES), rng.randrange(VALUES), offset, 0)
    return Instruction(operation << 4 | kind, rng.randrange(VALUES), 0, offset, imm)


def arithmetic(rng):
    kind, bits = rng.choice([(isa.ALU, 32), (isa.ALU64, 64)])
    operation, imm, dst = rng.randrange(15), draw_integer(rng, S32), rng.randrange(VALUES)
    if operation == 8:
        return [Instruction(0x80 | kind, dst, 0, 0, 0)]
    if operation == 13:
        return [Instruction(rng.choice((0xD4, 0xDC, 0xD7)), dst, 0, 0, rng.choice((16, 32, 64)))]
    if operation == 14:  # A move that extends the sign.
        width = rng.choice((8, 16, bits // 2))
        return [Instruction(0xB8 | kind, dst, rng.randrange(VALUES), width, 0)]
    if operation in (3, 9):
        return [binary(rng, kind, operation, rng.randrange(2), imm or 1)]
    return [binary(rng, kind, operation, 0, imm % bits if operation in (6, 7, 12) else imm)]


def branch(rng):
    operation = rng.choice((1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13))
    test = binary(rng, rng.choice((isa.JMP, isa.JMP32)), operation, 2, draw_integer(rng, S32))
    over = rng.choice([Instruction(isa.JUMP, 0, 0, 1, 0), Instruction(isa.LONG_JUMP, 0, 0, 0, 1)])
    return [test, *arithmetic(rng), over, *arithmetic(rng)]


def access(rng):
    size = rng.randrange(4)
    value, offset = rng.randrange(VALUES), rng.randrange(-16, 0, isa.ACCESS_BYTES[size])
    signed = isa.SIGN_EXTENDING_ACCESS if size < 3 and rng.randrange(2) else isa.PLAIN_ACCESS
    plain = isa.PLAIN_ACCESS | size << 3
    choices = [
        Instruction(signed | size << 3 | isa.LDX, value, FRAME_POINTER, offset, 0),
        Instruction(plain | isa.STX, FRAME_POINTER, value, offset, 0),
        Instruction(plain | isa.ST, FRAME_POINTER, 0, offset, draw_integer(rng, S32)),
    ]
    return [rng.choice(choices)]


def atomic(rng):
    operation = rng.choice((0, 1, 0x40, 0x41, 0x50, 0x51, 0xA0, 0xA1, 0xE1, 0xF1, 0x100, 0x110))
    size = rng.randrange(4) if operation >= 0x100 else rng.choice((0, 3))
    value, offset = rng.randrange(VALUES), rng.randrange(-16, 0, isa.ACCESS_BYTES[size])
    dst, src = (value, FRAME_POINTER) if operation == 0x100 else (FRAME_POINTER, value)
    update = Instruction(isa.ATOMIC_ACCESS | size << 3 | isa.STX, dst, src, offset, operation)
    old = Instruction(isa.PLAIN_ACCESS | size << 3 | isa.LDX, 0, FRAME_POINTER, offset, 0)
    return [old, update] if rng.randrange(2) else [update]


def wide_immediate(rng):
    low, high = draw_integer(rng, S32), draw_integer(rng, S32)
    first = Instruction(isa.LOAD_IMMEDIATE, rng.randrange(VALUES), 0, 0, low)
    return [first, Instruction(0, 0, 0, 0, high)]


def draw_code(rng, shapes, length):
    code = [
        Instruction(0x61, PACKET, 1, 0, 0),
        Instruction(0x61, 2, 1, 4, 0),
        Instruction(isa.MOV64_REGISTER, 3, PACKET, 0, 0),
        Instruction(isa.ADD64_IMMEDIATE, 3, 0, 0, PACKET_BYTES),
        Instruction(0xBD, 3, 2, len(LEAVE), 0),  # if r3 <= r2
        *LEAVE,
    ]
    for word, offset in enumerate(STACK_OFFSETS, VALUES):
        code.append(Instruction(isa.LOAD_DOUBLE, 0, PACKET, 8 * word, 0))
        code.append(Instruction(isa.STORE_DOUBLE, FRAME_POINTER, 0, offset, 0))
    code += [Instruction(isa.LOAD_DOUBLE, r, PACKET, 8 * r, 0) for r in range(VALUES)]
    for _ in range(length):
        code += rng.choice(shapes)(rng)
    code += [Instruction(isa.STORE_DOUBLE, PACKET, r, 8 * r, 0) for r in range(VALUES)]
    for word, offset in enumerate(STACK_OFFSETS, VALUES):
        code.append(Instruction(isa.LOAD_DOUBLE, 0, FRAME_POINTER, offset, 0))
        code.append(Instruction(isa.STORE_DOUBLE, PACKET, 0, 8 * word, 0))
    return code + LEAVE


def compare(rng, code, packets):
    section = Section("xdp", 8, 8 * len(code), b"")
    functions = {"f": ObjectFunction("f", 0, 0, code, {})}
    executable = Executable(BpfObject(sys.byteorder == "big", [section], {}, functions))
    with load(code) as program:
        for _ in range(packets):
            words = (draw_integer(rng, U64) for _ in range(PACKET_BYTES // 8))
            packet = b"".join(word.to_bytes(8, sys.byteorder) for word in words)
            run = executable.run("f", [Packet(packet)])
            assert (run.result, *run.buffers) == program.run(packet), (code, packet)


@pytest.mark.parametrize("shape", [arithmetic, branch, access, atomic, wide_immediate])
def test_the_kernel_agrees(shape):
    rng = Random(0)
    for _ in range(40):
        try:
            compare(rng, draw_code(rng, [shape], 6), 8)
        except Refused as refusal:
            if any(words in str(refusal) for words in ("reserved fields", "opcode")):
                pytest.skip(f"this kernel is older than an instruction: {refusal}")
            raise


def test_the_kernel_agrees_on_calls_that_share_a_frame(toolchain):
    source = b"""
        typedef unsigned long u64;
        static __attribute__((noinline)) u64 inner(u64 *outer, u64 x) {
            volatile u64 own[2] = {x * 3, *outer};
            *outer ^= own[0];
            return own[1] >> (x & 31);
        }
        int f(unsigned *context) {
            u64 *words = (u64 *)(long)context[0];
            if (words + 11 > (u64 *)(long)context[1]) return 0;
            u64 local = words[0];
            words[3] = inner(&local, words[1]) - inner(&local, words[2]);
            words[4] = local;
            return 2;
        }
    """
    functions = read_object(build(toolchain("22"), Unit(source)).object).functions
    assert list(functions) == ["f", "inner"]
    compare(Random(0), functions["f"].instructions + functions["inner"].instructions, 20)
