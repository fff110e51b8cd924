import pytest

from bpfcorpus import SOURCES
from bpfspill.core.faults import Kind
from bpfspill.core.fixes.miscompiles.open_loops import has_open_ended_loop
from bpfspill.core.oracle.execute import Executable
from bpfspill.llvm.compiler import Unit, build, optimised_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.ir_dump import EARLY, dump_flags, read_early_dumps

TAKE = (SOURCES / "records-that-fit.c").read_text()
LOOP = "for (long i = 0; i < count && i <= room; i++)"
HIDDEN = '({ long copy = i; asm("" : "+r"(copy)); copy; })'
# With no size, the limit stops changing once this is inlined, and the finished IR has no loop.
INNER = """struct cursor { long seen, at; }; struct walk { int depth; struct cursor cursor; };
    long turn; struct cursor all;
    static void next(struct cursor *cursor) { cursor->at++; }
    static int fits(long at, long room) { return at <= room; }
    static long inner(long room, long count, long size) {
        long left = room; count &= 7; LOOP { room -= size; left--; } return left; }
    long take(long room, long count) { return inner(room, count, 0); }
    long other(long room, long count, long size) { return inner(room, count, size); }"""
SETTLED = {
    "plain": LOOP,
    "a test in a callee": "for (long i = 0; i < count && fits(i, room); i++)",
    "a global counter": "for (turn = 0; turn <= room && turn < count; turn++)",
    "in a struct": "for (all.at = 0; all.at < count && all.at <= room; all.seen = all.at++)",
    "a step in a callee": """for (struct walk walk = {};
        walk.cursor.at < count && walk.cursor.at <= room; next(&walk.cursor))""",
}
# Each source, and whether 21 and 22 get it wrong.
FORMS = {
    "plain": (TAKE, True),
    "inlined": (
        TAKE.replace("long take", "static long inner")
        + "long take(long a, long b, long c) { return inner(a, b, c); }",
        True,
    ),
    "unrolled": (TAKE.replace(LOOP, f'_Pragma("unroll 4") {LOOP}'), True),
    "a strict limit": (TAKE.replace("i <= room", "i < room"), False),
    "a fixed count": (TAKE.replace("count &= 7", "count = 5"), False),
    "as advised": (TAKE.replace("i <= room", f"{HIDDEN} <= room"), False),
}


def result_of(code):
    return Executable(read_object(code)).run("take", [100, 5, 1]).result


def early_ir(compiler, source, folder):
    optimised_ir(compiler, Unit(source.encode(), tuple(dump_flags(str(folder), EARLY))))
    return read_early_dumps(str(folder))


@pytest.mark.parametrize("release", ["21", "22", "23"])
@pytest.mark.parametrize("form", FORMS)
def test_it_is_reported_where_the_code_runs_wrong(toolchain, measured, release, form):
    source, is_wrong = FORMS[form]
    is_wrong &= release != "23"
    assert (result_of(build(toolchain(release), Unit(source.encode())).object) != 95) == is_wrong
    faults = [fault for use in measured(toolchain(release), source, ()) for fault in use.findings]
    assert [(f.kind, f.function) for f in faults] == [(Kind.LOST_LOOP_BOUND, "take")] * is_wrong


@pytest.mark.parametrize("loop", SETTLED)
def test_it_is_reported_where_inlining_leaves_no_trace(toolchain, measured, loop):
    source = INNER.replace("LOOP", SETTLED[loop])
    results = [result_of(build(toolchain(r), Unit(source.encode())).object) for r in ("22", "23")]
    assert results[0] != results[1] == 95
    found = {use.name: use.findings for use in measured(toolchain("22"), source, ())}
    assert [(f.kind, f.line) for f in found["take"]] in (
        [(Kind.LOST_LOOP_BOUND, n)] for n in (6, 7)
    )


@pytest.mark.parametrize("name", ["a,b", "\\001raw"])
def test_it_is_reported_under_any_name(toolchain, measured, name):
    source = f'long take(long, long, long) asm("{name}"); {TAKE}'
    assert "miscompile" in [use.outcome for use in measured(toolchain("22"), source, ())]


def test_a_loop_that_inlining_removes_is_not_reported(toolchain, measured):
    source = TAKE.replace("long take(", "static long inner(int *careful, ")
    source = source.replace("count &= 7;", "if (!*careful) return 0; count &= 7;")
    for name in "fg":
        source += f"long {name}(long a, long b, long c) {{ return inner(&(int){{}}, a, b, c); }}"
    assert [use.outcome for use in measured(toolchain("22"), source, ())] == ["ok", "ok"]


def test_a_caller_of_the_wrong_function_is_not_blamed(toolchain, measured):
    source = f"__attribute__((noinline)) {TAKE} long outer(long a) {{ return take(a, a, a) + 1; }}"
    assert [use.name for use in measured(toolchain("22"), source, ()) if use.findings] == ["take"]


@pytest.mark.parametrize(
    ("tests", "gone"),
    [
        ("i < (count & 7) + 300 && i <= *byte", " 300"),  # The byte ends it long before.
        ("i <= *word && i < 50 && i + 1 < (count & 7)", " 50"),
    ],
)
def test_a_bound_that_is_rightly_dropped_is_excused(toolchain, measured, tmp_path, tests, gone):
    source = f"""volatile unsigned char *byte; volatile long *word;
        long f(long count) {{ long sum = 0;
            _Pragma("nounroll") for (long i = 0; {tests}; i++) sum += *byte; return sum; }}"""
    assert has_open_ended_loop(early_ir(toolchain("22"), source, tmp_path))
    assert gone not in optimised_ir(toolchain("22"), Unit(source.encode()))
    assert not any(use.findings for use in measured(toolchain("22"), source, ()))


def test_a_loop_that_becomes_a_formula_is_not_reported(toolchain, measured, tmp_path):
    source = """long limit; long f(long count) { long sum = 0;
        for (long i = 0; i <= limit && i < (count & 7); i++) sum += 3; return sum; }"""
    assert has_open_ended_loop(early_ir(toolchain("22"), source, tmp_path))
    assert not any(use.findings for use in measured(toolchain("22"), source, ()))


@pytest.mark.parametrize(
    "loop",
    [
        "for (long i = 0; i < n; i++) if (p[i]) break;",
        "for (long i = 0; i < n && i < *p; i += 4) p[1] = i;",
        "for (long i = 0; i < 50; i++) if (i < *p) p[1] = i;",
        "for (long i = 0; i < n; i++) for (long j = 0; j < *p; j++) p[1] = i;",
        "for (long i = 0; i < n && i + 9 < m; i++) p[1] = i;",
        "for (int j = 0; j < 99; j++) for (long i = 0, k = *p; i < n && i < k; i++) p[1] = i;",
        "for (long at = 0; at < n && at < *p; at += p[2]) p[1] = at;",
    ],
)
def test_an_everyday_loop_needs_no_further_run(toolchain, tmp_path, loop):
    source = f"void f(volatile long *p, long n, long m) {{ {loop} }}"
    ir = early_ir(toolchain("22"), source, tmp_path)
    assert " = phi " in ir and not has_open_ended_loop(ir)
