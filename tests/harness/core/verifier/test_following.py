"""The depth that the verifier charges, where only following a pointer tells it."""

import pytest

from bpfspill.accuracy.verifier import compare_with_verifier
from bpfspill.core.faults import Kind
from bpfspill.core.oracle import kernel

CALLEES = """
struct span { long turns; volatile char *end; };
static APART void below(volatile char *end) { end[-200] = 1; }
static APART void through(struct span *s) { below(s->end); }
static APART volatile char *back(volatile char *end) { OPAQUE(end); return end - 100; }
static APART void retreat(struct span *s) { s->end -= 100; }
static long turn(long index, struct span *s) { s->end[-200] = 1; return 0; }
static long step(long index, struct span *s) { s->end -= 50; *s->end = 1; return 0; }
"""
# Each reaches 200 bytes below `end`.
BODIES = {
    "loop": '_Pragma("nounroll") for (long i = 0; i < 10; i++) if (draw()) fill(end -= 20, 1);',
    "downward index": '_Pragma("nounroll") for (long i = 99; i >= 0; i--) end[i - 200] = draw();',
    "mask": "long n = -73 - (draw() & 127); OPAQUE(n); end[n] = 1;",
    "branch": "long n = draw(); OPAQUE(n); if (n >= -200 && n < 0) end[n] = 1;",
    "spill": "volatile struct span s = {0, end}; draw(); s.end[-200] = 1;",
    "choice": "fill(draw() ? end - 8 : end - 200, 1);",
    "callee": "below(end);",
    "callee's callee": "struct span s = {0, end}; through(&s);",
    "result": "back(end)[-100] = 1;",
    "moved by a callee": "struct span s = {0, end}; retreat(&s); s.end[-100] = 1;",
    "callback": "struct span s = {0, end}; loop(9, turn, &s, 0);",
    "turns of a callback": "struct span s = {0, end}; loop(4, step, &s, 0);",
}


def program(bodies):
    start = "char b[400] __attribute__((aligned(8))); volatile char *end = b + 400; OPAQUE(end);"
    return CALLEES + "\n".join(f"void f{n}(void) {{ {start} {b} }}" for n, b in enumerate(bodies))


@pytest.mark.parametrize("cpu", ["v1", "v4"])
def test_a_pointer_is_followed_in_the_object_alone(stripped, cpu):
    uses = stripped(program(BODIES.values()), f"-mcpu={cpu}")
    depths = {name: uses[f"f{n}"].depth for n, name in enumerate(BODIES)}
    # A span lies below the buffer, and its address is taken.
    shallow = {name: depth.charged for name, depth in depths.items() if "span" not in BODIES[name]}
    assert shallow == dict.fromkeys(shallow, 200)
    assert not any(depth.is_assumed for depth in depths.values())
    assert uses["below"].depth.charged == 0


@pytest.mark.parametrize("name", [name for name in BODIES if "span" in BODIES[name]])
def test_a_pointer_is_followed_through_a_callers_memory(stripped, name):
    body = BODIES[name].replace("{0, end}", "{0, (char *)&s}")
    depth = stripped(f"{CALLEES} void f(void) {{ {body} }}")["f"].depth
    assert (depth.direct, depth.charged) == (16, 216)


def test_where_a_pointer_is_lost_the_whole_frame_counts(functions, stripped):
    source = program(["static const volatile long set_by_loader; end[set_by_loader] = 1;"])
    assert functions(source)["f0"].real.stack == 400
    assert stripped(source, "-g")["f0"].depth.charged == 400
    bare = stripped(source)["f0"]
    assert (bare.depth.charged, bare.depth.is_assumed, bare.outcome) == (512, True, "ok")
    assert "can't be followed" in bare.findings[0].message


def test_a_variable_that_goes_to_another_file_counts_whole(functions):
    source = "void ext(volatile char *);" + program(["ext(end - 1);"])
    assert functions(source)["f0"].use.depth[:3] == (0, 0, 400)


def test_what_the_loader_rewrites_is_not_taken_for_a_constant(stripped):
    declaration = "struct task { int id; } __attribute__((preserve_access_index)) *task;"
    body = "long n = -200; if (__builtin_preserve_field_info(task->id, 2)) n = -8; end[n] = 1;"
    assert stripped(declaration + program([body]), "-g")["f0"].depth.charged == 200


def test_a_pointer_past_the_limit_is_reported_at_its_line(functions):
    source = "static APART void g(char *p) {\n p[-600] = 1; }\n void f(void) { char b[8]; g(b); }"
    findings = functions(source.replace("char *", "volatile char *"))["f"].use.findings
    (fault,) = (each for each in findings if each.kind == Kind.DEEP_POINTER)
    assert (fault.outcome, fault.line, "r10-608" in fault.message) == ("over-limit", 2, True)


@pytest.mark.parametrize(("release", "seed"), [("22", 1), ("23", 2), ("14", 4)])
def test_the_running_kernel_agrees(toolchain, release, seed):
    if reason := kernel.unavailable():
        pytest.skip(reason)
    counts, misses = compare_with_verifier((toolchain(release), seed))
    assert not misses
    assert counts["loaded"] > counts["programs"] / 3


@pytest.mark.parametrize(
    ("release", "seed"),
    [
        ("22", 1),
        ("22", 648521299),  # A number loses its link once the slot that it came from is dead.
        ("22", 512386909),  # A test leaves two pieces of a range.
        ("22", 845050561),  # A number is tested after its sign is extended to 32 bits.
        ("23", 951911849),  # A mask clears no bit.
    ],
)
def test_the_running_kernel_refuses_the_indexes_that_we_do(toolchain, release, seed):
    if reason := kernel.unavailable():
        pytest.skip(reason)
    counts, misses = compare_with_verifier((toolchain(release), seed), of_indexes=True)
    assert min(counts["unloadable"], counts["loaded"]) >= 5
    assert not misses


def test_a_frame_that_goes_to_an_unknown_callback_counts_whole(functions):
    source = """void f(void *run) {
        char b[400], *end = b + sizeof b; OPAQUE(end); loop(2, run, end - 8, 0); }"""
    assert functions(source)["f"].use.depth[:3] == (0, 0, 400)
