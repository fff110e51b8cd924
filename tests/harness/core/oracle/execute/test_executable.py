"""Whole objects from real clang: calls, globals, relocations, mocks and faults."""

import pytest

from bpfspill.core.oracle.execute import (
    Buffer,
    Call,
    Executable,
    Mock,
    OutOfSteps,
    Packet,
    Pointer,
    WrongBehaviour,
)
from bpfspill.llvm.compiler import Unit, build
from bpfspill.system.errors import InputError

PRELUDE = """
typedef unsigned long u64;
#define NOINLINE __attribute__((noinline))
#define NAKED(name, code) __attribute__((naked)) u64 name(void) { asm volatile(code); }
"""


@pytest.fixture
def load(toolchain):
    def load_(source, release="22", *flags):
        built = build(toolchain(release), Unit((PRELUDE + source).encode(), flags))
        assert (built.errors, built.death) == ([], None)
        return Executable(built.object)

    return load_


@pytest.mark.parametrize("release", ["9", "23"])
@pytest.mark.parametrize("order", ["little", "big"])
def test_globals_and_calls_across_sections(load, release, order):
    program = load(
        """
        static int table[4] = {1, 2, 3, 4};
        int *cursor = &table[2], count, other = 9;
        const volatile int step = 1;
        extern int version;
        NOINLINE int twice(int x) { return 2 * x; }
        static NOINLINE void bump(int i) { table[i] += step; count += twice(*cursor); }
        __attribute__((section("xdp"))) int f(int *out, int i) {
            bump(i);
            return *out = count + version;
        }
        """,
        release,
        "--target=bpfeb" if order == "big" else "--target=bpfel",
    )

    def word(value):
        return value.to_bytes(4, order)

    variables = {"step": word(10), "version": word(100)}
    run = program.run("f", [bytes(4), 2], variables=variables, result_bits=32)
    assert run == (126, (word(126),), {"count": word(26)}, ())
    assert program.run("f", [bytes(4), 2], result_bits=32).result == 8
    with pytest.raises(InputError, match="step has 4 bytes, not 1"):
        program.run("f", variables={"step": b"x"})


@pytest.mark.parametrize("release", ["22", "23"])
def test_a_jump_table_and_what_it_leaves_unreached(load, release):
    cases = "".join(f"case {n}: return note({n}) * {n + 3};" for n in range(16))
    source = "u64 note(u64); u64 before(u64 a) { return a; }"
    program = load(
        f"{source} u64 f(u64 a) {{ switch (a) {{ {cases} }} return 0; }}", release, "-mcpu=v4"
    )
    assert any(section.name == ".jumptables" for section in program.object.sections)
    for n in range(16):
        assert program.unreached("f")
        run = program.run("f", [n], {"note": Mock([64], 2)})
        assert (run.result, run.calls) == (2 * n + 6, (Call("note", (n,)),))
    program.run("f", [99])
    assert (program.coverage("f"), program.coverage("before")) == (1, 0)


def test_stack_arguments_and_wide_results_of_23(load):
    program = load(
        """
        u64 note(u64, u64, u64, u64, u64, u64);
        NOINLINE __int128 wide(u64 a, u64 b, u64 c, u64 d, u64 e, u64 g, u64 h) {
            return (__int128)(h - g) << 64 | note(a, b, c, d, e, h);
        }
        u64 f(u64 a, u64 b, u64 c, u64 d, u64 e, u64 g) {
            __int128 both = wide(a, b, c, d, e, g, 50);
            return (u64)(both >> 64) * 1000 + (u64)both + g;
        }
        """,
        "23",
    )
    run = program.run("f", [1, 2, 3, 4, 5, 6], {"note": Mock([64] * 6, 70)})
    assert (run.result, run.calls) == (44_076, (Call("note", (1, 2, 3, 4, 5, 50)),))


@pytest.mark.parametrize("release", ["14", "22"])
def test_a_mock_sees_bytes_and_runs_a_callback(load, release):
    program = load(
        """
        static long (*repeat)(void *, char *, int) = (void *)181;
        static u64 raise(char *text) { return text[0]++; }
        u64 f(void) { char text[] = "ab"; return repeat(raise, text, 2) + text[0]; }
        """,
        release,
        "-O0",  # It calls the helper through a register.
    )

    def repeat(process, arguments):
        return sum(process.call(arguments[0], arguments[1:2]) % 256 for _ in range(2))

    run = program.run("f", mocks={181: Mock([0, Pointer(), 32], repeat)})
    assert (run.result, run.calls) == (97 + 98 + 99, (Call(181, (0, b"ab", 2)),))


def test_co_re_keeps_its_compile_time_offset(load):
    source = """
        struct task { int a, b; } __attribute__((preserve_access_index));
        u64 f(struct task *task) { return task->b; }
    """
    assert load(source, "22", "-g").run("f", [bytes([1, 0, 0, 0, 2, 0, 0, 0])]).result == 2


def test_packet_loads_are_big_endian_and_leave_when_out_of_range(load):
    program = load("""
        u64 half(void *, u64) asm("llvm.bpf.load.half");
        u64 f(void *skb, u64 at) { return half(skb, at) + half(skb, 0) + 1; }
    """)
    packet = Packet(b"\x01\x02\x03\x04", 76)
    assert [program.run("f", [packet, at]).result for at in (2, 3)] == [0x0407, 0]


def test_what_nothing_set_is_garbage(load):
    program = load("""
        NAKED(unset, "r0 = r7; exit")
        NAKED(stack, "r0 = *(u64 *)(r10 - 8); exit")
        NAKED(clobbered, "r3 = 1; call 7; r0 = r3; exit")
        NAKED(upper_half, "call 7; r0 >>= 32; exit")
        NAKED(kept, "r6 = 1; call 7; may_goto +1; r0 = r6; exit")
    """, "22", "-mcpu=v4")  # fmt: skip

    def results(name):
        mocks = {7: Mock(result_bits=32)}
        return {program.run(name, mocks=mocks, seed=seed).result for seed in (1, 2, 3, 3)}

    assert [len(results(name)) for name in ("unset", "stack", "clobbered", "upper_half")] == [3] * 4
    assert results("kept") == {1}


def test_faults(load):
    program = load("""
        u64 missing(void);
        const int constant = 1;
        static NOINLINE u64 *dangling(void) { u64 x, *volatile p = &x; return p; }
        u64 read(u64 *p) { return *p; }
        u64 dead(void) { return *dangling(); }
        u64 unmocked(void) { return missing(); }
        void overwrite(void) { int *volatile p = (int *)&constant; *p = 2; }
        NAKED(recursive, "call recursive; exit")
        NAKED(endless, "goto -1")
    """)
    for name, arguments, what in [
        ("read", [bytes(7)], "an out-of-bounds load"),
        ("read", [Buffer(bytes(8), 4)], "a misaligned load"),
        ("dead", [], "a wild load"),
        ("unmocked", [], "a call to missing, which has no mock"),
        ("overwrite", [], "a store to a constant"),
        ("recursive", [], "a chain of more than 64 calls"),
    ]:
        with pytest.raises(WrongBehaviour, match=what):
            program.run(name, arguments)
    with pytest.raises(OutOfSteps):
        program.run("endless", step_limit=100)
