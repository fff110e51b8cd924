"""Each function is on a line of its own, so that a fault's line can be checked."""

import pytest

from bpfcorpus.entries import FOLDER
from bpfspill import check
from bpfspill.core.faults import Kind
from bpfspill.programs import stack

BUFFER = "char b[32] __attribute__((aligned(8))), *p = b; fill(b, 32); OPAQUE(p);"
HEAD = """static APART void put(char *p) { *(volatile int *)p = 1; }
static APART void put_sized(char *p, long n) { if (n == 4) put(p); else *(volatile char *)p = 1; }
APART void put_anywhere(char *p) { *(volatile int *)p = 1; }
"""


def kinds(functions, bodies, head="", start="", type="tc", **options):
    lines = [
        f'PROGRAM("{type}") int f{n}(unsigned *ctx) {{ {start} {body} return 0; }}'
        for n, body in enumerate(bodies)
    ]
    found = functions(head + "\n".join(lines), **options)
    results = {body: found[f"f{n}"] for n, body in enumerate(bodies)}
    for result in results.values():
        assert all(fault.line for fault in result.use.findings)
        assert (result.real.outcome == "unloadable") == bool(result.use.findings)
    return {body: {fault.kind for fault in r.use.findings} for body, r in results.items()}


@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_misaligned_accesses(functions, level):
    refused = [
        'asm volatile("*(u64 *)(r10 - 12) = r1");',
        "__sync_fetch_and_add((long *)(p + 4), 1);",
        "*(volatile int *)(p + (draw() & 6)) = 1;",
        "char *volatile kept = p + 1; draw(); *(volatile short *)kept;",
        "char *q = draw() ? p + 8 : p + 2; if (draw()) draw(); *(volatile int *)q = 1;",
        '_Pragma("nounroll") for (long i = 0; i < 24; i += 6) *(volatile int *)(p + i) = 1;',
        "put(p + 2);",
        "put_sized(p + 2, 4);",
    ]
    taken = [
        "*(volatile long *)(b + 8) = 1;",
        "*(volatile int *)(p + (draw() & 12)) = 1;",
        "*(volatile int *)(p + ((draw() & 0x31) >> 2)) = 1;",
        '_Pragma("nounroll") for (long i = 0; i < 24; i++) '
        "{ OPAQUE(i); if (!(i & 3)) *(volatile int *)(p + i) = 1; }",
        "put_sized(p + 1, 1);",
        "put_anywhere(p + 1);",
        "static const volatile long set_by_loader; *(volatile int *)(p + (set_by_loader & 7)) = 1;",
    ]
    found = kinds(functions, refused + taken, HEAD, BUFFER, flags=[level, "-g"])
    misaligned = dict.fromkeys(refused, frozenset([Kind.MISALIGNED_STACK_ACCESS]))
    assert found == misaligned | dict.fromkeys(taken, frozenset())


def test_a_stack_pointer_may_only_be_added_to(functions):
    refused = [
        "long n = draw() & 7; OPAQUE(n); fill(p + 16 - n, 1);",
        'asm("%0 |= 4" : "+r"(p)); *(volatile char *)p = 1;',
        "fill((void *)((long)(p + 15) & -16), 8);",
        "return (long)p & 15;",
        'asm volatile("r10 += -8");',
    ]
    taken = ["char *q = p + (draw() & 7); OPAQUE(q); fill(b, q - p);"]
    found = kinds(functions, refused + taken, start=BUFFER)
    assert list(found.values()) == [{Kind.STACK_ARITHMETIC}] * 5 + [set()]


def test_the_shape_of_the_code(functions):
    expected = {
        'asm volatile("r0 = 0; exit");': {Kind.UNREACHABLE_CODE},
        'asm volatile("goto +1; r0 = 1");': {Kind.UNREACHABLE_CODE},
        'asm volatile("if r1 == 0 goto +40");': {Kind.STRAY_JUMP},
        'asm volatile("goto -9");': {Kind.STRAY_JUMP},
        'asm volatile("if r1 == 0 goto +1; r0 = 0x123456789 ll");': {Kind.STRAY_JUMP},
        "draw(); __builtin_unreachable();": {Kind.STRAY_JUMP},
        'asm volatile("if r1 == 0 goto +2; r0 = 0; exit");': set(),
    }
    assert kinds(functions, list(expected), llvm="19") == expected


def test_code_behind_a_jump_table_is_reachable(functions):
    cases = " ".join(f"case {n}: return fill(ctx + {n * n}, draw() + {n});" for n in range(20))
    body = f"switch (draw()) {{ {cases} }}"
    assert kinds(functions, [body], llvm="23", cpu="v4", linux="6.19") == {body: set()}


@pytest.mark.parametrize(("linux", "lifted_in"), [("7.1", ["7.2"]), ("7.2", [])])
def test_stack_arguments(functions, linux, lifted_in):
    source = """static APART long last(long a, long b, long c, long d, long e, volatile char *f)
        { return a * b + c * d + e + f[-100]; }
    long entry(void) { char b[104]; return last(draw(), draw(), draw(), draw(), draw(), b + 104); }
    """
    found = functions(source, llvm="23", linux=linux)
    for result in found.values():
        assert [fault.lifted_in for fault in result.use.findings] == lifted_in
    assert found["entry"].use.depth.charged >= 104


@pytest.mark.parametrize("cpu", ["v1", "v3"])
def test_truncated_packet_pointers(functions, cpu):
    head = """#define CUT(x) asm volatile("%0 <<= 32; %0 >>= 32" : "+r"(x))
    static APART int peek(long at) { CUT(at); return *(volatile char *)at; }
    static APART int first(int n, unsigned *ctx) { return peek(ctx[0]) + n; }
    volatile char table[64];
    """
    start = "char *data = (char *)(long)ctx[0], *end = (char *)(long)ctx[1];"
    refused = [
        "CUT(data); if (data + 1 <= end) table[0] = *data;",
        "CUT(end); if (data + 1 <= end) table[0] = *data;",
        "volatile unsigned a = ctx[1], b = ctx[0]; table[0] = *(char *)(long)b;",
        "if (ctx[0] + 14 <= ctx[1]) table[0] = *data;",
        "if (data + 1 > end) return 1; CUT(end); if (data + 9 <= end) table[0] = data[8];",
        "table[0] = first(draw(), ctx);",
        "CUT(data); fill(data, 1);",
    ]
    taken = [
        "if (data + 1 <= end) table[0] = *data;",
        "volatile long at = ctx[0]; if ((char *)at + 1 <= end) table[0] = *(char *)at;",
        "table[(end - data) & 63] = 1;",
        "long index = ctx[3]; CUT(index); table[index & 63] = 1;",
    ]
    found = kinds(functions, refused + taken, head, start, "xdp", cpu=cpu, linux="7.5")
    truncated = dict.fromkeys(refused, frozenset([Kind.TRUNCATED_PACKET_POINTER]))
    assert found == truncated | dict.fromkeys(taken, frozenset())


@pytest.mark.parametrize(("section", "at"), [("sk_msg", 0), ("sk_reuseport", 0), ("sockops", 24)])
def test_packet_pointers_that_are_declared_whole(functions, section, at):
    start = f"char **field = (char **)ctx + {at}, *data = field[0], *end = field[1];"
    refused = [
        "if (data + 1 <= end) return *(char *)(long)(unsigned)(long)data;",
        "if (data + 1 <= (char *)(long)(unsigned)(long)end) return *data;",
        "return *(volatile unsigned *)(field + 1) > 9;",
    ]
    taken = [
        "if (data + 1 <= end) return *data;",
        "return (unsigned)(end - data) > 9;",
        "return *(volatile char *)(field + 2);",
    ]
    found = kinds(functions, refused + taken, "", start, section, linux="7.5")
    truncated = dict.fromkeys(refused, frozenset([Kind.TRUNCATED_PACKET_POINTER]))
    assert found == truncated | dict.fromkeys(taken, frozenset())


@pytest.mark.parametrize(("release", "lifted_in"), [("9", [None]), ("22", [])])
def test_an_old_release_loads_a_part_of_a_packet_pointer(functions, release, lifted_in):
    source = """unsigned short length;
    PROGRAM("xdp") int f(unsigned *ctx) { length = (long)ctx[1] - (long)ctx[0]; return 0; }"""
    found = functions(source, llvm=release)["f"].use.findings
    assert [fault.lifted_in for fault in found] == lifted_in
    assert all("only a part of the packet pointer" in fault.message for fault in found)


@pytest.mark.parametrize(
    ("section", "use", "lifted_in"),
    [
        ("tc", "at", ["7.5"]),
        ("tc", "*(char *)(long)at", [None]),
        ("other", "*(char *)(long)at", [None]),
        ("other", "at", []),
        ("kprobe/f", "at", []),
    ],
)
def test_half_a_packet_pointer_is_stored(functions, section, use, lifted_in):
    body = f"volatile unsigned at = ctx[19]; return {use};"
    found = functions(f'PROGRAM("{section}") int f(unsigned *ctx) {{ {body} }}')["f"]
    assert [fault.lifted_in for fault in found.use.findings] == lifted_in


@pytest.mark.parametrize(
    ("flags", "refused"),
    [([], {"in_a_loop"}), (["-mllvm", "-disable-bpf-peephole"], {"chosen_byte", "in_a_loop"})],
)
def test_the_peephole_saves_a_pointer_at_a_phi_but_not_in_a_loop(flags, refused):
    found = stack(FOLDER / "sources" / "packet-pointer.c", llvm="22", flags=flags, jobs=1)
    assert {r.function for r in found.results if r.real.outcome == "unloadable"} == refused


def test_the_model_foresees_a_misaligned_access():
    found = check("memcpy:45,48:stack1:ptr1", llvm="22", fix="misaligned", jobs=1, cache=False)
    outcomes = [(each.model.outcome, each.real.outcome, each.agrees) for each in found.results]
    assert outcomes == [("unloadable", "unloadable", True), ("ok", "ok", True)]


def test_a_trap_that_the_verifier_is_sure_to_reach(functions):
    head = """static void *(*const lookup)(void *, void *) = (void *)1;
    static long (*const read_text)(void *, int, void *) = (void *)115;
    static const volatile int debug;
    static APART int unlucky(void) { if (draw() & 4) __builtin_trap(); return draw(); }
    static APART int checked(long n) { if (n > 3) __builtin_trap(); return draw() + n; }
    """
    refused = [
        "int unset; draw(); if (unset) return draw();",
        "if (draw()) fill(ctx, 1); __builtin_trap();",
        "if (ctx[0] > 3) { int unset; draw(); if (unset) return draw(); }",
        "long *v = lookup(ctx, ctx); if (v && *v == 3) __builtin_trap();",
        "if (!lookup(ctx, ctx)) __builtin_trap();",
        "return unlucky();",
        "return checked(1) + checked(draw() & 7);",
        "long n = draw() & 63; OPAQUE(n); if (n < 9) return 1; OPAQUE(n); "
        "if (n < 11) __builtin_trap();",
        "if (debug) draw(); if (draw() & 8) __builtin_trap();",
    ]
    taken = [
        "if (debug) __builtin_trap();",
        "if (debug) return unlucky();",
        "return checked(1) + checked(2);",
        "void *v = lookup(ctx, ctx); if (!v) return 1; OPAQUE(v); if (!v) __builtin_trap();",
        "char b[8]; if (read_text(b, 8, 0) > 8) __builtin_trap();",
        "long n = draw() & 7; OPAQUE(n); if (n > 7) __builtin_trap();",
        "long n = draw() & 63, m = n + 4; OPAQUE(m); if (m > 9) return 1; OPAQUE(n); "
        "if (n > 20) __builtin_trap();",
    ]
    expected = {body: {Kind.CERTAIN_TRAP} for body in refused} | {body: set() for body in taken}
    assert kinds(functions, refused + taken, head, linux="6.12") == expected


def test_an_access_above_the_frame(functions):
    head = "static long (*const read_text)(void *, int, void *) = (void *)115;\n"
    refused = [
        "*(volatile char *)(p + 32);",
        'asm volatile("*(u64 *)(r10 + 8) = r1");',
        "fill(b, 33);",
        "fill(p + 8, 32);",
    ]
    taken = [
        "*(volatile char *)(p + 31); fill(p + 8, 24);",
        "long n = 32; if (draw()) p += 24, n = 8; OPAQUE(p); OPAQUE(n); fill(p, n);",
        'long n = read_text(b, 32, 0); _Pragma("nounroll") for (long i = 0; i < n; i++) '
        "{ OPAQUE(i); *(volatile char *)(p + i); }",
    ]
    found = kinds(functions, refused + taken, head, BUFFER)
    assert list(found.values()) == [{Kind.ACCESS_ABOVE_FRAME}] * 4 + [set()] * 3


@pytest.mark.parametrize("linux", ["7.4", "7.5"])
def test_a_stack_pointer_may_not_leave_a_callee(functions, linux):
    head = """static APART char *skip(char *p) { return p + (draw() & 7); }
    static APART void advance(char **p) { fill(*p, 4); *p += 4; }
    static APART void leave(char *p) { asm volatile("r0 = %0" :: "r"(p) : "r0"); }
    static APART void peek(char **p) { fill(*p, 4); }
    """
    escapes = {Kind.ESCAPING_STACK_POINTER}
    expected = {
        "fill(skip(p), 1);": escapes,
        "advance(&p);": escapes,
        "leave(p);": escapes if linux == "7.4" else set(),
        "peek(&p);": set(),
    }
    assert kinds(functions, list(expected), head, BUFFER, linux=linux) == expected


def test_a_call_that_lands_in_a_variable(functions):
    source = """char table[8] __asm__("memmove");
    void f(char *a, char *b, long n) { __builtin_memmove(a, b, n); }"""
    found = functions(source, llvm="23")["f"]
    assert [fault.kind for fault in found.use.findings] == [Kind.STRAY_JUMP]


def test_a_shifted_pointer_is_a_number_on_later_kernels(functions):
    found = functions("long f(void) { FRAME(8); char *p = room; OPAQUE(p); return (long)p >> 3; }")
    assert [fault.lifted_in for fault in found["f"].use.findings] == ["7.4"]


@pytest.mark.parametrize(("half", "lifted_in"), [("high", ["7.4"]), ("low", [])])
def test_a_result_in_two_registers(functions, half, lifted_in):
    source = f"""struct pair {{ long low, high; }} both(void);
    long f(void) {{ return both().{half} * 3; }}"""
    assert [
        fault.lifted_in for fault in functions(source, llvm="23")["f"].use.findings
    ] == lifted_in


# Each call through a register, and the first kernel that takes it.
INDIRECT_CALLS = {
    "return loose();": None,
    "long (*run)(void) = draw() & 1 ? (void *)5 : (void *)7; OPAQUE(run); return run();": None,
    "long (*run)(void) = draw() & 1 ? one : (void *)7; OPAQUE(run); return run();": None,
    "long (*run)(void) = shared; OPAQUE(run); return run();": None,
    "return changing[draw() & 1]();": None,
    "long (*run)(void) = draw() & 1 ? one : two; OPAQUE(run); return run();": "7.4",
    "return fixed[draw() & 1]();": "7.4",
}


@pytest.mark.parametrize(("release", "linux"), [("22", "5.10"), ("22", "7.4"), ("18", "7.4")])
def test_a_call_through_a_register(functions, release, linux):
    source = """static long (*loose)(void) = (void *)7;
    #define STATIC(name) static long name(void) { return draw(); }
    STATIC(one) STATIC(two) STATIC(three) STATIC(four) long shared(void) { return 0; }
    long (*changing[])(void) = {three, three}; static long (*const fixed[])(void) = {one, four};
    """ + "\n".join(f"int f{n}(void) {{ {body} }}" for n, body in enumerate(INDIRECT_CALLS))
    found = functions(source, llvm=release, linux=linux, flags=["-O0", "-g"])
    for n, (body, first) in enumerate(INDIRECT_CALLS.items()):
        lifted_in = first if release == "22" else None
        faults = [(f.kind, f.line, f.lifted_in) for f in found[f"f{n}"].use.findings]
        assert faults == [(Kind.INDIRECT_CALL, 5 + n, lifted_in)] * (lifted_in != linux), body
    assert "make the helper's pointer const" in found["f0"].use.findings[0].message


@pytest.mark.parametrize(
    ("linux", "flags", "refused"),
    [("6.18", [], True), ("6.19", [], False), ("6.18", ["-fno-jump-tables"], False)],
)
def test_a_jump_through_a_table(functions, linux, flags, refused):
    cases = "".join(f"case {n}: fill(0, {n * n}); {'draw();' * n} break;" for n in range(16))
    source = f"int f(int n) {{ switch (n) {{ {cases} }} return 0; }}"
    found = functions(source, llvm="22", cpu="v4", linux=linux, flags=flags)
    faults = [(fault.kind, fault.lifted_in) for fault in found["f"].use.findings]
    assert faults == [(Kind.INDIRECT_JUMP, "6.19")] * refused


def test_a_tail_call_in_a_callback(functions):
    source = """static APART void leave(void *ctx) { ((long (*)(void *, long, int))12)(ctx, 0, 0); }
    static long leaves(int turn, void **ctx) { leave(*ctx); return 0; }
    static long stays(int turn, void **ctx) { return draw(); }
    #define LOOP(callback) ((long (*)(int, void *, void *, long))181)(2, callback, &ctx, 0)
    PROGRAM("tc") int f(void *ctx) { LOOP(leaves); LOOP(stays); leave(ctx); return 0; }"""
    faults = [(f.function, f.kind) for r in functions(source).values() for f in r.use.findings]
    assert faults == [("leaves", Kind.TAIL_CALL_IN_CALLBACK)]


def test_a_packet_pointer_that_is_cut_in_a_global_function_or_loaded_signed(functions):
    head = "APART int cut(int *ctx) { volatile unsigned at = *ctx; return *(char *)(long)at; }\n"
    bodies = ["return cut((int *)ctx);", "int at = ctx[0]; return *(char *)(long)at;"]
    found = kinds(functions, bodies, head, type="xdp", llvm="22", cpu="v4", flags=["-g"])
    assert found == {body: {Kind.TRUNCATED_PACKET_POINTER} for body in bodies}
