import re
from pathlib import Path

import pytest

from bpfspill.llvm.compiler import SourceError, Unit, backend_flags, build, file_unit
from bpfspill.programs import measure, measure_object
from bpfspill.system.process import run

HALF_COPY = b"""typedef struct { long words[200]; } __attribute__((aligned(32))) sheet;
void duplicate(sheet *to, sheet *from) {
  *to = *from;
}
"""
STRIDED = b"""struct pair { long key, value; };
void keys(struct pair *to, struct pair *from) {
#pragma unroll
  for (int i = 0; i < 100; i++) to[i].key = from[i].key;
}
"""
LONG_COPY = b"""long table[64];
void dump(char *out) {
  out[600] = 1;
  __builtin_memcpy(out, table, 300);
}
"""
LOCALS = b"""static long (*const fill)(void *, int) = (void *)1;
static inline void note(void) { char text[24]; fill(text, 0); }
int handle(int kind) {
  long grid[3][4];
  struct { int kind; char body[60]; } event = { kind };
  fill(grid, 0), note();
  return fill(&event, 0);
}
"""


def only(uses):
    (use,) = uses
    return use


@pytest.mark.parametrize("release", ["9", "14", "22"])
def test_a_failed_build_states_its_size_and_spares_the_other_functions(toolchain, buffer, release):
    big, small = measure(toolchain(release), Unit(buffer(big=600, small=16).encode()))
    assert big.figures[:4] == (("over-limit",), 600, 600, 0)
    assert (small.outcome, small.figures.stack, small.findings) == ("ok", 16, ())
    assert re.match(r"<stdin>:2: needs 600 bytes.*600 in locals \(room 600\)", str(big.findings[0]))


def test_frames_are_those_of_fstack_usage(toolchain, tmp_path):
    source = Path(__file__).parents[1] / "core" / "compare" / "ordinary.c"
    clang = toolchain("22").clang
    run([clang, "--target=bpf", "-O2", "-c", "-fstack-usage", source, "-o", tmp_path / "o.o"])
    listed = re.findall(r"(\w+)\t(\d+)", (tmp_path / "o.su").read_text())
    uses = measure(toolchain("22"), file_unit(source))
    assert {use.name: use.figures.frame for use in uses} == {n: int(size) for n, size in listed}
    assert any(use.figures.frame for use in uses)


def test_the_chosen_limit_decides(toolchain, buffer):
    unit = Unit(buffer(f=600).encode())
    use = only(measure(toolchain("22"), unit, 1024))
    assert use.outcome == "ok"
    assert "-bpf-stack-size" in only(use.findings).message
    assert only(measure(toolchain("22"), Unit(buffer(f=64).encode()), 64)).outcome == "over-limit"


@pytest.mark.parametrize("flags", [(), ("-g",), ("--target=bpfeb",)])
def test_a_silent_call_is_a_failure_with_its_line(toolchain, flags):
    use = only(measure(toolchain("23"), Unit(LONG_COPY, flags)))
    finding = only(use.findings)
    assert (use.outcome, finding.callee, finding.line) == ("libcall", "memcpy", 4)


@pytest.mark.parametrize(("flags", "line"), [((), 0), (("-g",), 4)])
def test_a_silent_call_is_found_in_an_object(toolchain, flags, line):
    use = only(measure_object(build(toolchain("23"), Unit(LONG_COPY, flags)).object, "o"))
    assert (use.outcome, only(use.findings).line, use.figures.frame) == ("libcall", line, None)


@pytest.mark.parametrize("flags", [(), ("-g",)])
@pytest.mark.parametrize("release", ["14", "23"])
def test_what_the_source_declares_is_not_made_up(toolchain, release, flags):
    source = b"""
    extern int bpf_strlen(char *) __attribute__((section(".ksyms")));
    extern int CONFIG_HZ __attribute__((section(".kconfig")));
    extern int linked_later(void), memcmp(const void *, const void *, unsigned long);
    int f(char *a, char *b, int n) {
      return bpf_strlen(a) + CONFIG_HZ + linked_later() + memcmp(a, b, n);
    }"""
    assert only(measure(toolchain(release), Unit(source, flags))).findings == ()


@pytest.mark.parametrize(
    ("release", "outcome"),
    [("10", "crash"), ("14", "miscompile"), ("22", "miscompile"), ("23", "libcall")],
)
def test_the_half_copy(toolchain, release, outcome):
    use = only(measure(toolchain(release), Unit(HALF_COPY)))
    assert (use.name, use.outcome, use.figures.frame) == ("duplicate", outcome, 0)
    if outcome == "miscompile":
        expected = "<stdin>:3: a copy of 1600 bytes at alignment 32 moves only 400"
        assert str(only(use.findings)) == expected


@pytest.mark.parametrize(
    ("size", "align", "flags", "outcome"),
    [
        (2048, 4096, (), "miscompile"),  # It leaves no instruction at all.
        (48, 16, backend_flags("-bpf-expand-memcpy-in-order"), "miscompile"),
        (48, 8, backend_flags("-bpf-expand-memcpy-in-order"), "ok"),
        (1024, 16, (), "ok"),
    ],
)
def test_half_copies_that_leave_little_trace(toolchain, size, align, flags, outcome):
    source = (
        f"typedef struct {{ char b[4096]; }} __attribute__((aligned({align}))) page;"
        f"void f(page *a, page *b) {{ __builtin_memcpy(a, b, {size}); }}"
    )
    unit, compiler = Unit(source.encode(), flags), toolchain("22")
    assert only(measure(compiler, unit)).outcome == outcome


def test_a_half_copy_is_told_from_a_strided_loop(toolchain):
    half, strided = (build(toolchain("22"), Unit(s, ("-g",))).object for s in (HALF_COPY, STRIDED))
    assert only(only(measure_object(half, "o")).findings).line == 3
    assert only(measure(toolchain("22"), Unit(STRIDED))).outcome == "ok"
    assert only(measure_object(strided, "o")).outcome == "ok"


def test_saves_past_the_frame(toolchain):
    source = b"""static __attribute__((bpf_fastcall)) int (*const cpu)(void) = (void *)8;
    static long (*const fill)(void *, long, long, long) = (void *)1;
    long f(long a, long b, long c) {
      char room[496];
      long n = cpu();
      return fill(room, a + n, b, c);
    }"""
    use = only(measure(toolchain("22"), Unit(source)))
    assert (use.figures[:4], use.saves) == ((("over-limit",), 520, 496, 0), 24)
    assert only(use.findings).line == 5


@pytest.mark.parametrize(
    ("release", "flag"),
    [("14", "--target=bpfeb"), ("14", "-gdwarf-4"), ("22", "-gdwarf-5"), ("23", "-gdwarf-4")],
)
def test_locals_by_name_and_line(toolchain, release, flag):
    unit = Unit(LOCALS, ("-g", flag))
    compiled = only(measure(toolchain(release), unit))
    read = only(measure_object(build(toolchain(release), unit).object, "o"))
    for use in compiled, read:
        named = [(slot.name, slot.size, slot.variables[0].line) for slot in use.locals]
        assert named == [("grid", 96, 4), ("event", 64, 5), ("text", 24, 2)]
    assert [slot.offset for slot in read.locals] == [slot.offset for slot in compiled.locals]


@pytest.mark.parametrize(
    ("release", "body"),
    [
        ("10", 'asm volatile("oops"); return 0;'),
        ("22", 'asm volatile("oops"); return 0;'),
        ("19", "return __sync_fetch_and_add(p, 1);"),
    ],
)
def test_a_late_error_belongs_to_its_own_function(toolchain, release, body):
    source = f"int a(int *p) {{ {body} }}\nint b(void) {{ return 1; }}".encode()
    assert [use.outcome for use in measure(toolchain(release), Unit(source))] == ["rejected", "ok"]


def test_a_timeout_is_one_record(wrapped_clang, toolchain):
    slow = toolchain(wrapped_clang(before="b'stall' in source and time.sleep(30)"))
    assert only(measure(slow, Unit(b"int stall;", timeout=0.2))).outcome == "timeout"


def test_a_source_that_the_front_end_refuses(toolchain):
    with pytest.raises(SourceError, match="undeclared identifier 'missing'"):
        measure(toolchain("22"), Unit(b"int f(void) { return missing; }"))


def test_a_truncated_packet_pointer_is_a_warning(toolchain):
    source = b"""__attribute__((section("xdp"))) int f(unsigned *ctx) {
        volatile unsigned at = ctx[0]; return *(char *)(long)at; }"""
    compiler, unit = toolchain("22"), Unit(source)
    for uses in (measure(compiler, unit), measure_object(build(compiler, unit).object, "f.o")):
        (finding,) = only(uses).findings
        assert only(uses).outcome == "ok" and "data is truncated" in finding.message
