"""The interpreter against arithmetic that real clang compiled."""

import pytest

from bpfspill.core.oracle.execute import machine
from bpfspill.core.oracle.execute.memory import Memory
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.elf import read_object

ALL = 2**64 - 1


def signed(value, bits=64):
    value %= 1 << bits
    return value - (value >> bits - 1 << bits)


def towards_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


EXPRESSIONS = {
    "a * b - (a ^ 0x123456789a) + (a | b) + (a & 77)": (
        lambda a, b: a * b - (a ^ 0x123456789A) + (a | b) + (a & 77)
    ),
    "(a << (b & 63)) + (a >> 9) + ((long)a >> 13)": (
        lambda a, b: (a << (b & 63)) + (a >> 9) + (signed(a) >> 13)
    ),
    "a / b + 3 * (a % (b | 16))": lambda a, b: a // b + 3 * (a % (b | 16)),
    "(long)a / (long)b": lambda a, b: towards_zero(signed(a), signed(b)),
    "(unsigned)a * (unsigned)b >> 3": lambda a, b: (a * b % 2**32) >> 3,
    "-(long)(signed char)a + (short)b": lambda a, b: signed(b, 16) - signed(a, 8),
    "(int)a < (int)b ? 5 : a > b ? 6 : 7": (
        lambda a, b: 5 if signed(a, 32) < signed(b, 32) else 6 if a > b else 7
    ),
    "__builtin_bswap32(a)": lambda a, b: int.from_bytes((a % 2**32).to_bytes(4, "big"), "little"),
}
PAIRS = [(1, 2), (ALL, 3), (0x8000_0000, 0x7FFF_FFFF), (0xDEAD_BEEF_0123_4581, ALL - 6)]


@pytest.mark.parametrize("flags", [("-mcpu=v4",), ("-mcpu=v4", "--target=bpfeb"), ("-mcpu=v1",)])
def test_compiled_arithmetic_gives_what_c_says(toolchain, flags):
    signed_division = "(long)a / (long)b"
    texts = [text for text in EXPRESSIONS if text != signed_division or "-mcpu=v4" in flags]
    source = "".join(
        f"unsigned long f{n}(unsigned long a, unsigned long b) {{ return {text}; }}\n"
        for n, text in enumerate(texts)
    )
    built = read_object(build(toolchain("22"), Unit(source.encode(), flags)).object)
    for n, text in enumerate(texts):
        code = built.functions[f"f{n}"].instructions
        for pair in PAIRS:
            found = machine.run(code, Memory(built.big_endian), pair, 0, {}, lambda *_: 0)
            assert found == EXPRESSIONS[text](*pair) & ALL, (text, pair)
