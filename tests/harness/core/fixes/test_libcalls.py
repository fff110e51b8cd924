"""Each operation that is written out is run, and compared with Python's arithmetic."""

from random import Random

import pytest

from bpfspill.core.fixes.libcalls import write_out
from bpfspill.core.oracle.execute import Executable
from bpfspill.llvm.compiler import Unit, build, optimised_ir
from bpfspill.llvm.formats.ir import Module


def signed(value, bits=128):
    value %= 1 << bits
    return value - (value >> (bits - 1) << bits)


def quotient(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def checked(product, fits):
    return product % 2**64 | (not fits(product)) << 64


def order(a, b):
    left, right = (value.to_bytes(16, "little")[:13] for value in (a, b))
    return (left > right) - (left < right)


OPERATIONS = {
    "a * b": lambda a, b: a * b,
    "a << (b & 127)": lambda a, b: a << (b & 127),
    "a >> (b & 127)": lambda a, b: a >> (b & 127),
    "(S)a >> (b & 127)": lambda a, b: signed(a) >> (b & 127),
    "b ? a / b : 0": lambda a, b: b and a // b,
    "b ? a % b : 0": lambda a, b: b and a % b,
    "b ? (S)a / (S)b : 0": lambda a, b: b and quotient(signed(a), signed(b)),
    "b ? (S)a % (S)b : 0": lambda a, b: b and a - b * quotient(signed(a), signed(b)),
    "CHECKED(unsigned long)": lambda a, b: checked(a % 2**64 * (b % 2**64), lambda p: p < 2**64),
    "CHECKED(long)": lambda a, b: checked(
        signed(a, 64) * signed(b, 64), lambda p: p == signed(p, 64)
    ),
    "({ int d = __builtin_memcmp(p, p + 1, 13); (S)(d > 0) - (d < 0); })": order,
}
SOURCE = """typedef unsigned __int128 U; typedef __int128 S;
#define CHECKED(T) ({ T r; U o = __builtin_mul_overflow((T)a, (T)b, &r); o << 64 | r & ~0UL; })
""" + "".join(
    f"void f{n}(U *p) {{ U a = p[0], b = p[1]; p[0] = {text}; }}\n"
    for n, text in enumerate(OPERATIONS)
)
EDGES = [0, 1, 63, 64, 65, 127, 2**32 - 1, 2**63, 2**64 - 1, 2**64, 2**127 + 1, 2**128 - 1]


@pytest.mark.parametrize(
    ("release", "flags"), [("12", "-mcpu=v1"), ("22", "-g"), ("23", "-mcpu=v4")]
)
def test_the_results_are_right_and_no_call_is_left(toolchain, release, flags):
    unit = Unit(SOURCE.encode(), (flags,))
    module = Module(optimised_ir(toolchain(release), unit))
    ir, _ = write_out(module, module.functions)
    built = build(toolchain(release), unit.with_ir(ir))
    assert (built.errors, built.death) == ([], None)
    assert max(frame.size for frame in built.frames.values()) <= 64
    executable, random = Executable(built.object), Random(1)
    for number, (text, meaning) in enumerate(OPERATIONS.items()):
        for _ in range(12 if "?" in text else 60):
            a, b = (random.choice([random.choice(EDGES), random.getrandbits(128)]) for _ in "ab")
            given = b"".join(value.to_bytes(16, "little") for value in (a, b))
            (after,) = executable.run(f"f{number}", [given]).buffers
            assert int.from_bytes(after[:16], "little") == meaning(a, b) % 2**128, (text, a, b)
