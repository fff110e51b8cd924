"""Indexes and sizes, which only a walk from the entry point can judge."""

import pytest

from bpfspill.core.faults import Kind

HEAD = """
static long (*const read)(void *, long, void *) = (void *)113;
static long (*const read_text)(void *, long, void *) = (void *)115;
static void *(*const lookup)(void *, void *) = (void *)1;
static long (*const update)(void *, void *, void *, long) = (void *)2;
static const volatile unsigned long setting;
struct { long *key; char (*value)[24]; } typed __attribute__((section(".maps")));
struct { int (*key_size)[8]; } sized __attribute__((section(".maps")));
char untyped __attribute__((section(".maps")));
struct pair { long first, second; };
#define BUFFER char b[32] __attribute__((aligned(8))), *p = b; fill(b, 32); OPAQUE(p)
#define PUT(at) (*(volatile char *)(at) = 1)
#define PUT_WORD(at) (*(volatile int *)(at) = 1)
#define FIRST(n) \\
  _Pragma("nounroll") for (long i = 0; i < (n) && i < 80; i++) { OPAQUE(i); PUT(p + i); }
APART int sum(struct pair *pair) { return pair ? pair->first + pair->second : 0; }
static APART int own_byte(long n) { BUFFER; PUT(p + n); return draw(); }
static APART int own_word(long n) { BUFFER; PUT_WORD(p + n); return draw(); }
static APART int own_read(long n) { BUFFER; return read(p, n, 0); }
static APART int passed_on(long *n) { return own_byte(*n) + 1; }
static APART long clamp(unsigned long n) { return n > 31 ? 31 : n; }
static APART long clamp_too_high(unsigned long n) { return n > 32 ? 32 : n; }
static long each(unsigned long n, char **p) { PUT(*p + n); return 0; }
static long each_up_to(unsigned long turn, long *n) { BUFFER; FIRST(*n); return 0; }
static APART int trapping(unsigned char n) { if (n < 1) __builtin_trap(); return draw(); }
static long each_masked(unsigned long n, char **p) { PUT(*p + (n & 31)); return 0; }
"""


@pytest.fixture
def faults(functions):
    def of(bodies, **options):
        lines = [
            f'PROGRAM("tc") int f{n}(unsigned *ctx) {{ BUFFER; {body} return 0; }}'
            for n, body in enumerate(bodies)
        ]
        found = functions(HEAD + "\n".join(lines), **{"flags": ["-g"], **options})
        assert not [r for name, r in found.items() if r.use.findings and name[0] != "f"]
        return {body: found[f"f{n}"].use.findings for n, body in enumerate(bodies)}

    return of


# Each refused form stands beside the nearest one that loads.
OVERRUNS = {
    "PUT(p + (draw() & 63));": "PUT(p + (draw() & 31));",
    "PUT(p + ctx[3]);": "PUT(p + setting);",
    "long n = draw(); OPAQUE(n); if (n < 32) PUT(p + n);": (
        "unsigned long n = draw(); OPAQUE(n); if (n < 32) PUT(p + n);"
    ),
    "read(p, draw() & 63, 0);": "read(p, draw() & 32, 0);",
    "read(p, read_text(p, 32, 0), 0);": (
        "long n = read_text(p, 32, 0); OPAQUE(n); if (n > 0) read(p, n, 0);"
    ),
    "long n = draw(); OPAQUE(n); if (n > 0) read(p, n, 0);": (
        "unsigned long n = draw(); OPAQUE(n); if (n < setting) read(p, n, 0);"
    ),
    "unsigned char n; read(&n, 1, 0); PUT(p + n);": (
        "unsigned char n; read(&n, 1, 0); PUT(p + n / 8);"
    ),
    "char order[8] = {3, 1, 2, 0, 7, 5, 6, 4}, *o = order; OPAQUE(o); PUT(p + o[draw() & 7]);": (
        "char order[8] = {}, *o = order; OPAQUE(o); PUT(p + o[draw() & 7]);"
    ),
    "own_byte(draw() & 32);": "own_byte(draw() & 31);",
    "own_read(33);": "own_read(32);",
    "long n = draw() & 63; passed_on(&n);": "long n = draw() & 31; passed_on(&n);",
    "PUT(p + clamp_too_high(draw()));": "PUT(p + clamp(draw()));",
    "loop(4, each, &p, 0);": "loop(4, each_masked, &p, 0);",
    "long n = draw(); loop(3, each_up_to, &n, 0);": (
        "long n = draw() & 31; loop(3, each_up_to, &n, 0);"
    ),
    "long n = clamp_too_high(draw()) + 1; FIRST(n);": "long n = clamp(draw()) + 1; FIRST(n);",
    "long *v = lookup(&typed, p); if (v && !*v) PUT(p + (v[2] ? 3 : clamp_too_high(v[1])));": (
        "long *v = lookup(&typed, p); if (v && !*v) PUT(p + (v[2] ? 3 : clamp(v[1])));"
    ),
    "if (setting) PUT(p + (draw() & 63));": (
        "long n = draw(); if (setting) n &= 31; OPAQUE(n); if (setting) PUT(p + n);"
    ),
    "lookup(&typed, p + 28);": "lookup(&typed, p + 24);",
    "lookup(&sized, p + 28);": "lookup(&sized, p + 24); lookup(&untyped, p + 31);",
    "update(&typed, p, p + 16, 0);": "update(&typed, p, p + 8, 0);",
    "return sum((void *)(p + 24));": "return sum((void *)(p + 16));",
}


def test_a_mask_of_a_sign_extended_half_has_its_whole_range(faults):
    body = "int n = (short)ctx[3]; long wide = (unsigned)n; OPAQUE(wide); read(p, wide & %d, 0);"
    found = faults([body % 255, body % 31], cpu="v4")
    assert [[fault.kind for fault in each] for each in found.values()] == [
        [Kind.ACCESS_ABOVE_FRAME],
        [],
    ]


@pytest.mark.parametrize(("cpu", "linux"), [("v1", "5.10"), ("v3", "7.5")])
def test_an_index_or_a_size_that_can_pass_the_top_of_the_frame(faults, cpu, linux):
    found = faults([*OVERRUNS, *OVERRUNS.values()], cpu=cpu, linux=linux)
    kinds = {body: [fault.kind for fault in each] for body, each in found.items()}
    refused = {body: [Kind.ACCESS_ABOVE_FRAME] for body in OVERRUNS}
    assert kinds == refused | {body: [] for body in OVERRUNS.values()}
    assert all(fault.line and not fault.lifted_in for each in found.values() for fault in each)


def test_a_counter_in_the_upper_half_of_a_slot_has_no_bounds(functions):
    source = """PROGRAM("tc") void f(void) {
      COUNTER i; char b[32]; fill(b, 32); for (i = 0; i < 32; i++) b[i] = 0; }"""
    for counter, outcome in ("int", "unloadable"), ("long", "ok"):
        found = functions(source.replace("COUNTER", counter), flags=["-O0"], linux="7.5")
        assert found["f"].real.outcome == outcome


def test_an_index_from_a_caller_that_misaligns_an_access(faults):
    found = faults(["own_word(6);", "own_word(draw() & 6);", "own_word(draw() & 12);"])
    kinds = [[fault.kind for fault in each] for each in found.values()]
    assert kinds == [[Kind.MISALIGNED_STACK_ACCESS]] * 2 + [[]]


def test_an_index_from_a_caller_deepens_the_callees_frame(functions):
    found = functions(HEAD + "int f(void) { return own_byte(-568) + own_byte(draw() & 1); }")
    assert (found["own_byte"].real.stack, found["own_byte"].real.outcome) == (600, "over-limit")


def test_an_index_that_goes_just_below_the_frame_deepens_it(functions):
    body = "BUFFER; long n = draw() & 1 ? 4 : 9; n = 1 - clamp(n); OPAQUE(n); PUT(p + n);"
    assert functions(HEAD + f"void f(void) {{ {body} }}", linux="7.5")["f"].real.stack == 40


def test_half_of_a_stack_pointer_is_no_address(faults):
    found = faults(["long q = (unsigned)(long)p; OPAQUE(q); PUT(q);", "return (long)p;"], cpu="v3")
    assert [[fault.kind for fault in each] for each in found.values()] == [
        [Kind.STACK_ARITHMETIC],
        [],
    ]


# What only a later kernel can bound, and the first that does.
LATER = {
    'long n = draw() & 1; asm volatile("r1 = 3; if r1 > %0 goto +1; %1 += 64" : "+r"(n), "+r"(p) '
    ':: "r1"); PUT(p);': "6.4",
    "long n = draw() & 63, m = draw() & 31; OPAQUE(n); OPAQUE(m); if (n < m) PUT(p + n);": "6.8",
    "long n = draw() & 32; OPAQUE(n); if (n != 32) { OPAQUE(n); PUT(p + n); }": "6.8",
    "volatile long n = draw() & 31; PUT(p + *(volatile unsigned *)&n);": "6.9",
    "long n = draw() & 15, m = draw() & 16; OPAQUE(m); n |= m; OPAQUE(n); PUT(p + n);": "6.10",
    'unsigned long n = draw(); asm volatile("r1 = %0; r1 += 4; if r1 > 35 goto +1; '
    'if r1 > 3 goto +2; r0 = 0; exit" : "+r"(n) :: "r1"); PUT(p + n);': "6.11",
    "long n = draw() & 7; OPAQUE(n); n *= -3; OPAQUE(n); PUT(p + 31 + n);": "6.14",
    "long n = draw() & 15; OPAQUE(n); n = -n; OPAQUE(n); PUT(p + 31 + n);": "6.17",
    "long n = 8; OPAQUE(n); n = -n; OPAQUE(n); PUT(p + 31 + n);": "6.17",
    "PUT(p + draw() % 30);": "7.0",
    "long n = -(draw() & 1); OPAQUE(n); n &= -9; OPAQUE(n); PUT(p + 9 + n);": "7.0",
    "long n = draw() & 60; OPAQUE(n); if (n < 24) { OPAQUE(n); PUT_WORD(p + 8 + n); }": "7.5",
    "unsigned long n = (draw() & 15) * 3; OPAQUE(n); if (n < 33) PUT(p + n);": "7.5",
    "PUT(p + (1UL << (draw() & 3)));": "7.5",
    "unsigned long n = draw(); unsigned char low = n; OPAQUE(low); if (low > 31) return 0; "
    "OPAQUE(n); PUT(p + (n & 255));": "7.5",
    "unsigned long n = draw(), low = (unsigned)n; OPAQUE(low); if (low > 31) return 0; "
    "OPAQUE(n); PUT(p + (unsigned)n);": "7.5",
}


@pytest.mark.parametrize("linux", ["5.10", "6.12", "7.5"])
def test_a_bound_that_only_a_later_kernel_finds(faults, linux):
    def number(version):
        return tuple(map(int, version.split(".")))

    found = faults(list(LATER), linux=linux, cpu="v2")
    assert {body: [fault.lifted_in for fault in each] for body, each in found.items()} == {
        body: [first] * (number(first) > number(linux)) for body, first in LATER.items()
    }


@pytest.mark.parametrize(("most", "lifted_in"), [(32, "7.5"), (33, None)])
def test_a_low_half_bounds_a_difference_that_may_be_negative(faults, most, lifted_in):
    body = f"long n = ctx[0] - 54L; OPAQUE(n); if ((unsigned)n < {most}) PUT(p + n);"
    assert [fault.lifted_in for fault in faults([body], cpu="v1")[body]] == [lifted_in]


@pytest.mark.parametrize("cpu", ["v1", "v3"])
def test_unoptimised_loops_and_indexes(faults, cpu):
    bodies = {
        "long n = draw(); loop(3, each_up_to, &n, 0);": [Kind.ACCESS_ABOVE_FRAME],
        "long n = draw() & 15; loop(3, each_up_to, &n, 0);": [],
        "long n = 1; n = draw() & 1 ? n : 8; own_word(n);": [Kind.MISALIGNED_STACK_ACCESS],
        "long n = 4; n = draw() & 1 ? n : 8; own_word(n);": [],
    }
    found = faults(list(bodies), flags=["-g", "-O0"], cpu=cpu, linux="7.5")
    assert {body: [fault.kind for fault in each] for body, each in found.items()} == bodies


@pytest.mark.parametrize("cpu", ["v1", "v3"])
def test_a_guard_of_eight_bits(faults, cpu):
    body = "unsigned char n; read(&n, 1, 0); if (n == %d) return 0; OPAQUE(n); trapping(n);"
    found = faults([body % 0, body % 1], cpu=cpu, linux="7.5")
    assert [[fault.kind for fault in each] for each in found.values()] == [[], [Kind.CERTAIN_TRAP]]


def test_a_fault_that_no_path_reaches_is_none(functions):
    source = """static APART int word(long n) { BUFFER; if (n > 3) PUT(p + 32); return draw(); }
    PROGRAM("tc") int f(void) { return word(draw() & MASK); }"""
    for mask, outcome in ("3", "ok"), ("7", "unloadable"):
        assert functions(HEAD + source.replace("MASK", mask))["word"].real.outcome == outcome


@pytest.mark.parametrize(("linux", "outcome"), [("6.7", "unloadable"), ("6.8", "ok")])
def test_a_global_function_that_only_dead_code_calls(functions, linux, outcome):
    source = """APART int any_byte(long n) { BUFFER; PUT(p + n); return 0; }
    PROGRAM("tc") int f(void) { long n = draw() & 3; OPAQUE(n); return n > 3 ? any_byte(n) : 0; }"""
    assert functions(HEAD + source, flags=["-g"], linux=linux)["any_byte"].real.outcome == outcome


@pytest.mark.parametrize(("visibility", "outcome"), [("default", "unloadable"), ("hidden", "ok")])
def test_an_index_that_crosses_files(run, visibility, outcome):
    """The verifier knows nothing of a global function's arguments or result."""
    shared = f"""#define BUFFER char b[32], *p = b; fill(b, 32); OPAQUE(p)
    __attribute__((visibility("{visibility}"))) long put(long n), small(void);
    """
    caller = """PROGRAM("tc") int f(void) { BUFFER; p[small()] = 1; return fill(p, 1) + put(3); }"""
    callee = "long small(void) { return 3; } long put(long n) { BUFFER; return fill(p + n, 1); }"
    found = run({"a.c": shared + caller, "b.c": shared + callee}, flags=["-g"])
    assert [found[name].real.outcome for name in ("f", "put")] == [outcome, outcome]


def test_an_access_that_gets_no_verdict_is_listed(run):
    bodies = ["PUT(p + setting);", "PUT(p + (setting & 31));", "read(p, setting, 0);"]
    lines = [
        f'PROGRAM("tc") int f{n}(void) {{ BUFFER; {b} return 0; }}' for n, b in enumerate(bodies)
    ]
    found = run({"a.c": HEAD + "\n".join(lines)}, flags=["-g"])
    places = [found[f"f{n}"].use.depth.undecided for n in range(3)]
    ((_, first),) = places[0]
    assert [[line - first for _, line in each] for each in places] == [[0], [], [2]]


@pytest.mark.parametrize(("linux", "lifted_in"), [("6.3", ["6.4"]), ("6.4", [])])
def test_a_32_bit_copy_shares_no_bounds_on_an_old_kernel(faults, linux, lifted_in):
    body = """int n = ctx[3], copy; asm volatile("%0 = %1" : "=w"(copy) : "w"(n));
        asm goto("if %0 > 32 goto %l1" : : "w"(copy) : : out); read(p, (unsigned)n, 0); out:;"""
    found = faults([body], linux=linux, llvm="22", cpu="v3")[body]
    assert [fault.lifted_in for fault in found] == lifted_in
