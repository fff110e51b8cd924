import pytest

from bpfmodel.behaviours import FOLDS_ANY_GLOBAL_LOAD
from bpfmodel.case import parse_case
from bpfspill.cc import faults, main
from bpfspill.cc.screen import Signs
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.core.oracle.execute import wrong_behaviour
from bpfspill.llvm.formats.elf import read_object

VARIABLE = """static inline void copy(char *d, char *s, long n) {
    __builtin_memcpy(d, s, n);
}
void f(char *d, char *s, long n) { copy(d, s, n); }
"""


def assert_right(built, name, case, **symbols):
    elf = read_object(built)
    assert wrong_behaviour(parse_case(case), elf, elf.functions[name], symbols or None) is None


@pytest.mark.parametrize("release", ["10", "14", "22", "23"])
def test_the_reported_copy_builds(shop, release):
    done = shop.cc("-c", "t.c", release=release)
    assert (done.returncode, done.stderr) == (0, "")
    assert shop.stacks("t.o") == {"cpy": 0}
    assert len(read_object(shop.read("t.o")).functions["cpy"].instructions) <= 1030
    assert_right(shop.read("t.o"), "cpy", "memcpy:512:ptr1:global4", src="meow")


@pytest.mark.parametrize(
    ("release", "case", "stack"),
    [
        ("22", "memcpy:40:ptr1:global4", 0),
        ("19", "memcpy:32:global8:ptr1", 0),
        ("22", "memmove:20:ptr1:ptr1", 0),
        ("23", "memmove:40:ptr1:self3", 0),
        ("23", "memcpy:84:stack1:ptr1", 88),
        ("19", "memcpy:1280:ptr16:ptr16", 0),
        ("9", "memcpy:1280:ptr16:ptr16", 0),
        ("22", "memset:2000:ptr8:zero", 0),
    ],
)
def test_each_fault_is_found_alone_in_a_file(shop, release, case, stack):
    shop.write("f.c", batch_source([("f", parse_case(case))]))
    assert shop.cc("-g", "-c", "f.c", release=release).returncode == 0
    assert shop.stacks("f.o") == {"f": stack}
    assert_right(shop.read("f.o"), "f", case)
    assert {".BTF", ".debug_line"} <= {s.name for s in read_object(shop.read("f.o")).sections}


def test_a_short_move_among_live_values_is_cured(shop):
    shop.write(
        "f.c",
        """long f(char *d, char *s, long a, long b, long c) {
            __builtin_memmove(d, s, 7);
            asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(s) :: "memory");
            return a + b + c;
        }""",
    )
    before, after = (shop.stacks(run("-c", "f.c", "-o-").stdout) for run in (shop.clang, shop.cc))
    assert before["f"] > after["f"] == 0


def test_a_half_copy_that_leaves_no_code_is_found(shop):
    shop.write(
        "page.h", "#define UNIT 4096\nstruct page { char b[UNIT]; } __attribute__((aligned(UNIT)));"
    )
    shop.write(
        "f.c",
        """#include "page.h"
        void f(struct page *d, struct page *s) { __builtin_memcpy(d, s, 2048); }""",
    )
    assert len(read_object(shop.clang("-c", "f.c", "-o-").stdout).functions["f"].instructions) == 1
    assert_right(shop.cc("-c", "f.c", "-o-").stdout, "f", "memcpy:2048:ptr64:ptr64")


@pytest.mark.parametrize("release", ["10", "22", "23"])
def test_a_file_that_needs_no_cure_gets_clangs_own_object(shop, release):
    # The second function looks like a spilling copy, but the fix wouldn't lower its stack.
    shop.write(
        "f.c",
        """void use(void *);
        void f(long *d, long *s) { __builtin_memcpy(d, s, 64); }
        void g(long *d) { long l[12]; use(l); __builtin_memcpy(d, l, sizeof l); }""",
    )
    words = ("-g", "-c", "f.c", "-o", "-")
    assert (
        shop.cc(*words, release=release).stdout == shop.clang(*words, release=release).stdout != b""
    )


def test_other_functions_keep_their_code(shop):
    shop.write(
        "f.c",
        """long use(long);
        int from[16]; void spills(char *d) { __builtin_memcpy(d, from, 64); }
        long busy(long *p) {
            long a = p[0], b = p[1], c = p[2], d = p[3], e = p[4], f = p[5];
            while (use(a)) { a += use(b) ^ c; d += use(e) * f; b -= d; }
            return a + b + c + d + e + f;
        }""",
    )
    before, after = (run("-c", "f.c", "-o-").stdout for run in (shop.clang, shop.cc))
    assert shop.stacks(before)["spills"] > shop.stacks(after)["spills"] == 0
    assert shop.stacks(before)["busy"] > 0
    codes = [read_object(each).functions["busy"].instructions for each in (before, after)]
    assert codes[0] == codes[1]


@pytest.mark.parametrize("release", ["9", "19", "23"])
def test_a_variable_length_is_an_error_with_its_line(shop, release):
    shop.write("f.c", VARIABLE)
    done = shop.cc("-c", "f.c", release=release)
    assert done.returncode == 1 and not (shop.folder / "f.o").exists()
    error, note, advice = done.stderr.splitlines()
    assert error == "f.c:2:5: error: can't expand memcpy in 'f': its length is not a constant"
    assert note == "f.c:4:36: note: inlined from here"
    assert advice.endswith("BPFSPILL_ALLOW_CALLS=memcpy")


def test_a_comparison_that_stays_a_call_is_an_error(shop):
    shop.write("f.c", "int f(char *a, char *b) {\n return __builtin_memcmp(a, b, 20); }")
    assert "f.c:2:9: error: can't expand memcmp" in shop.cc("-c", "f.c", release="14").stderr
    assert shop.cc("-c", "f.c", release="22").returncode == 0


@pytest.mark.parametrize("release", ["14", "22", "23"])
def test_calls_can_be_allowed(shop, release):
    shop.write("f.c", VARIABLE)
    done = shop.cc("-c", "f.c", "-o-", release=release, env={"BPFSPILL_ALLOW_CALLS": "memcpy"})
    assert (done.returncode, done.stderr) == (0, "")
    assert read_object(done.stdout).functions["f"].undefined_calls == ["memcpy"]


# The fill's constant stays in a register across the call, where all four that survive are taken.
CROWDED = """void use(void);
long f(long *a, long *b, long v, long x, long y) {
    __builtin_memset(a, 1, 2000); use(); __builtin_memset(b, 1, 2000);
    return v * x + y;
}"""


def test_a_needed_cure_that_costs_stack_says_so(shop):
    shop.write("f.c", CROWDED)
    done = shop.cc("-c", "f.c", release="23")
    assert done.stderr == "f.c: warning: 'f' takes more stack than before the cure\n"
    assert shop.stacks("f.o") == {"f": 8}


def test_a_right_object_never_gives_way_to_a_deeper_one(shop):
    shop.write("f.c", CROWDED)
    done = shop.cc("-c", "f.c", "-o-", release="23", env={"BPFSPILL_ALLOW_CALLS": "memset"})
    assert (done.stdout, done.stderr) == (shop.clang("-c", "f.c", "-o-", release="23").stdout, "")


def test_a_cure_that_outgrows_a_jump_is_refused_or_dropped(shop):
    def write(size):
        filler = 'asm volatile(".rept 32700\\nr0 = r0\\n.endr");'
        copy = f"__builtin_memcpy(d, from, {size});"
        shop.write("f.c", f"int from[999]; void f(char *d) {{ if (d) {{ {copy} }} {filler} }}")

    write(2000)
    done = shop.cc("-c", "f.c", release="14")
    assert (done.returncode, done.stderr) == (1, "f.c: error: 'f' grows too long for its jumps\n")
    assert not (shop.folder / "f.o").exists()
    write(64)
    ours, theirs = (run("-c", "f.c", "-o-", release="14") for run in (shop.cc, shop.clang))
    assert shop.stacks(theirs.stdout)["f"] > 0 and ours.stdout == theirs.stdout


def test_bytes_that_move_through_one_register_are_no_sign(shop):
    shop.write(
        "f.c",
        """void use(void *);
        char f(volatile char *d, volatile char *s) {
            char l[4]; use(l);
            _Pragma("unroll") for (int i = 0; i < 12; i++) d[i] = s[i];
            use(l); return l[1];
        }""",
    )
    assert not Signs(shop.clang("-c", "f.c", "-o-").stdout).suspects


def test_a_local_that_is_too_large_stays_clangs_error(shop):
    shop.write("f.c", "void use(void *); void f(void) { char b[600] = {0}; use(b); }")
    ours, theirs = shop.cc("-c", "f.c"), shop.clang("-c", "f.c")
    assert (ours.returncode, ours.stderr) == (1, theirs.stderr)


def test_what_still_fails_after_a_cure_has_its_line(shop):
    shop.write("f.c", "void use(void *);\nvoid f(void) { char b[1400] = {0}; use(b); }")
    done = shop.cc("-c", "f.c")
    assert done.returncode == 1 and "memset" not in done.stderr
    assert "f.c:2:" in done.stderr and "stack limit" in done.stderr


def test_the_fast_paths_releases_are_the_models():
    assert FOLDS_ANY_GLOBAL_LOAD.last == main.LAST_TO_FOLD_LOADS
    assert faults.PSEUDO_CHECKS_ALIGNMENT.first == main.LAST_TO_COPY_HALF + 1
