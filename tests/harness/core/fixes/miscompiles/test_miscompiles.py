import subprocess
import sys
from typing import NamedTuple

import pytest

from bpfcorpus import entries
from bpfcorpus.entries import SOURCES
from bpfmodel.profile import Profile
from bpfspill.core.faults import Kind
from bpfspill.core.fixes.miscompiles import (
    MISCOMPILES,
    Backend,
    find,
    suspects,
    work_around,
    wrapped_jumps,
)
from bpfspill.core.oracle.execute import Buffer, Executable, Mock, WrongBehaviour
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.compiler import Unit, backend_flags, build, optimised_ir, select
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.ir_dump import OPTIMISED, dump_flags, read_dump
from bpfspill.system.errors import InputError

ALU32 = ("-mcpu=v2", "-Xclang", "-target-feature", "-Xclang", "+alu32")
V4 = ("-mcpu=v4",)
IN_ORDER = backend_flags("-bpf-expand-memcpy-in-order")
FIRST, SECOND = (bytes((at * step + 1) % 251 for at in range(4096)) for step in (3, 7))


class Compile:
    """A corpus source, or C text, with -g."""

    def __init__(self, compiler, source, *flags):
        text = (SOURCES / source).read_text() if source.endswith(".c") else source
        self.compiler = compiler
        self.unit = Unit(text.encode(), ("-O2", "-mcpu=v3", "-g", "-w", *flags))
        arguments = Arguments(self.unit.flags)
        self.backend = Backend.of(Profile(compiler.release, arguments.cpu), arguments)
        self.module = Module(optimised_ir(compiler, self.unit))
        self.faults = find(self.module, self.backend, self.select)

    def select(self, ir, flags):
        return select(self.compiler, self.unit.with_ir(ir).with_flags(*flags)).text

    def repair(self, library=()):
        return work_around(self.module, self.backend, self.select, self.faults, library)

    def built(self, repair=None):
        unit = self.unit.with_ir(repair.ir).with_flags(*repair.flags) if repair else self.unit
        built = build(self.compiler, unit)
        assert not built.errors and not built.death
        return read_object(built.object)


class Right(NamedTuple):
    """What a function must do, given two pages and a number between them."""

    function: str
    number: int = 5
    result: int = 0
    # The bytes that the first page must then start with.
    start: bytes = b""
    variables: dict | None = None
    # What helper 8 answers.
    processor: int = 0

    def holds_for(self, elf):
        arguments = [Buffer(FIRST, 4096), self.number, Buffer(SECOND, 4096)]
        try:
            run = Executable(elf, False).run(
                self.function, arguments, {8: Mock(answer=self.processor)}, variables=self.variables
            )
        except WrongBehaviour:
            return False
        page = self.start + FIRST[len(self.start) :]
        return (run.result, run.buffers[0]) == (self.result % 2**64, page)


def words(*values):
    return b"".join(value.to_bytes(4, "little") for value in values)


def copy(size, to="to", source="from", before=""):
    return f"""{before} long f(char *to, long n, char *from) {{
        __builtin_memcpy({to}, {source}, {size}); return 0; }}"""


def assumed(size, align):
    return copy(size, *(f"__builtin_assume_aligned({side}, {align})" for side in ("to", "from")))


TYPED = "enum { A = 1 << 10 }; typedef struct { _Alignas(A) char b[A]; } page;"
VOLATILE_ZEROS = """typedef struct { int v[3]; } t; const volatile t zeros;
    long f(t *to) { *to = zeros; return 0; }"""
UNOPTIMISED_LOAD = """__attribute__((weak)) const struct { long a, b; } k = { 1, 2 };
    long f(long *p, long n, long *q) {
        long v = k.b; *p = v; return 0; }"""
# The volatile load stays, and the other is folded.
READ_TWICE = """__attribute__((weak)) const struct { int step, more[2]; } table = {-9};
long f(void) {
  long step = table.step;
  if (table.more[0]) *(volatile int *)&table.step;
  return step;
}"""
OVERFLOW = """long f(void *p, long n) {
    unsigned sum; return __builtin_add_overflow((unsigned)n, 5u, &sum); }"""
SHORT_LIMIT = """long f(volatile char *text, long n, unsigned short *most) {
    if (n <= 0) return 0;
    long limit = *most < n ? *most : n, sum = 0;
    _Pragma("nounroll") for (int i = 0; i < 30; i++) sum += (unsigned char)text[i] < 1ul * limit;
    return sum; }"""
WRITTEN_BY_ASM = """long f(void *p, long n) {
    unsigned word = n; asm("%0 += 1" : "+w"(word)); return word; }"""
COPIED_BEFORE_ASM = """long f(long *p, long n) {
    unsigned word = n; asm volatile("" : "+w"(word)); asm volatile("" :: "r"(n)); return word; }"""
SIGNED_AFTER_ASM = """long f(long *p, long n) { int word = n; asm volatile("" : "+w"(word));
    if (p[1]) return word; p[0] = word; return 0; }"""
OWN_MEMSET = """static __attribute__((noinline, %s)) void *memset(void *to, int c, unsigned long n)
    { for (unsigned long i = 0; i < n; i++) ((volatile char *)to)[i] = c; return to; }
    long f(char *to, long n, char *other) {
        memset(other, %s, n & 7); __builtin_memset(to, 0, %d); return 0; }"""
OLD_VALUE = int.from_bytes(FIRST[:8], "little")
TICKET = Right("take_ticket", 5, OLD_VALUE, (OLD_VALUE + 5).to_bytes(8, "little"))
SESSION = Right("open_session", start=words(5, 0) + FIRST[8:16] + words(100, 20, 8, 3))
FORWARDED = Right("forward", start=SECOND[:6] * 2 + SECOND[12:306])
PID = Right("pid_of", result=int.from_bytes(FIRST[8:16], "little"))
NOTE = Right("note_on_first", start=words(5))
SECOND_ROUND = Right("rounds_until", int.from_bytes(FIRST[:2], "little") ^ 0xFF82, 1)
RELOADED = """long f(volatile unsigned char *p, long stop) { long n = 0;
    _Pragma("nounroll") for (unsigned char c = *p; c != stop; c = *++p) n++; return n; }"""
SETTINGS = {"ports": words(1, 2), "sizes": words(3, 4)}

# The fault, its line, the source, the release, its flags, and what the code must do.
WRONG = [
    (Kind.HALF_COPY, 6, "masked-page-copy.c", 22, (), Right("copy_frame", start=SECOND[:1200])),
    (Kind.HALF_COPY, 2, assumed(2048, 4096), 11, (), Right("f", start=SECOND[:2048])),
    (Kind.HALF_COPY, 2, assumed(24, 16), 19, IN_ORDER, Right("f", start=SECOND[:24])),
    (
        Kind.HALF_COPY,
        2,
        copy(1023, "(page *)to", "(page *)from", TYPED),
        16,
        ("-O0",),
        Right("f", start=SECOND[:1023]),
    ),
    (Kind.LOST_STORE, 9, "store-before-defaults.c", 14, (), SESSION),
    (Kind.LOST_STORE, 2, UNOPTIMISED_LOAD, 23, ("-O0",), Right("f", start=words(2, 0))),
    (Kind.FOLDED_GLOBAL, 7, "loader-settings.c", 9, (), Right("highest_port", 0, 2, b"", SETTINGS)),
    (
        Kind.FOLDED_GLOBAL,
        8,
        "loader-settings.c",
        10,
        (),
        Right("largest_size", 0, 4, b"", SETTINGS),
    ),
    (
        Kind.FOLDED_GLOBAL,
        2,
        VOLATILE_ZEROS,
        11,
        (),
        Right("f", start=words(7, 8, 9), variables={"zeros": words(7, 8, 9)}),
    ),
    (
        Kind.WIDE_CONSTANT_STORE,
        9,
        "three-word-header.c",
        10,
        (),
        Right("stamp", start=words(0xB9F5, 2, 16)),
    ),
    (Kind.LOST_SIGN, 6, "negative-in-table.c", 23, ("-mcpu=v4",), Right("delta", result=-3)),
    (Kind.LOST_SIGN, 3, READ_TWICE, 23, ("-mcpu=v4",), Right("f", result=-9)),
    (Kind.ATOMIC_WITHOUT_FETCH, 4, "relaxed-ticket.c", 22, (), TICKET),
    (Kind.ATOMIC_WITHOUT_FETCH, 4, "relaxed-ticket.c", 23, ("-O0",), TICKET),
    (Kind.SELECT_IMMEDIATE, 2, "error-range.c", 23, ALU32, Right("is_error", 2**32 - 2, 1)),
    (Kind.SELECT_IMMEDIATE, 2, OVERFLOW, 22, ALU32, Right("f", 2**32 - 2, 1)),
    (Kind.SPLIT_MIN_MAX, 9, "clamped-scan.c", 17, (), Right("scan", -1, 30)),
    (Kind.SPLIT_MIN_MAX, 9, "clamped-scan.c", 23, (), Right("scan", -1, 30)),
    (Kind.RELOCATION_AS_ADDRESS, 5, "unoptimised-core.c", 13, ("-O0",), PID),
    (Kind.RELOCATION_AS_ADDRESS, 5, "unoptimised-core.c", 23, (), PID),
    (Kind.DROPPED_EXTENSION, 4, "narrow-argument.c", 9, ALU32, Right("is_below", 2**32, 1)),
    (Kind.DROPPED_MASK, 8, "loaded-then-looped.c", 9, (), SECOND_ROUND),
    (Kind.UNEXTENDED_ASM_RESULT, 7, "narrow-barrier.c", 23, (), Right("low_word", 2**32 + 9, 9)),
    (
        Kind.UNSAVED_REGISTER,
        9,
        "unsaved-unoptimised.c",
        22,
        ("-O0",),
        Right("plus_processor", 5, 5, processor=3),
    ),
    (Kind.UNSAVED_REGISTER, 12, "unsaved-before-long-jump.c", 23, V4, NOTE),
    (Kind.CAPTURED_LIBCALL, 14, "own-memcpy.c", 23, (), FORWARDED),
    (Kind.CAPTURED_LIBCALL, 4, OWN_MEMSET % ("", 1, 300), 23, (), Right("f", start=bytes(300))),
]


@pytest.mark.parametrize(
    ("kind", "line", "source", "release", "flags", "right"),
    WRONG,
    ids=[f"{row[0].label} on {row[3]}" for row in WRONG],
)
def test_wrong_code_is_found_and_avoided(toolchain, kind, line, source, release, flags, right):
    compiled = Compile(toolchain(str(release)), source, *flags)
    own = [fault for fault in compiled.faults if fault.function == right.function]
    assert {(fault.kind, fault.line) for fault in own} == {(kind, line)}
    assert not right.holds_for(compiled.built())
    repair = compiled.repair()
    assert not repair.left
    assert right.holds_for(compiled.built(repair))


@pytest.mark.parametrize(
    ("source", "release", "flags", "right"),
    [
        (assumed(1014, 16), 22, (), Right("f", start=SECOND[:1014])),
        (assumed(1021, 8), 22, (), Right("f", start=SECOND[:1021])),
        (assumed(7, 16), 22, IN_ORDER, Right("f", start=SECOND[:7])),
        ("masked-page-copy.c", 23, (), Right("copy_frame", start=SECOND[:1200])),
        ("store-before-defaults.c", 15, (), SESSION),
        ("store-before-defaults.c", 14, ("-O0",), SESSION),
        ("loader-settings.c", 11, (), Right("largest_size", 0, 4, b"", SETTINGS)),
        ("three-word-header.c", 10, ("-mcpu=v2",), Right("stamp", start=words(0xB9F5, 2, 16))),
        ("negative-in-table.c", 23, (), Right("delta", result=-3)),
        ("relaxed-ticket.c", 19, (), TICKET),
        ("relaxed-ticket.c", 23, ("-O0",), TICKET._replace(function="count_visit", result=0)),
        ("error-range.c", 23, ALU32, Right("is_small", 9, 1)),
        ("narrow-argument.c", 10, ALU32, Right("is_below", 2**32, 1)),
        ("loaded-then-looped.c", 10, (), SECOND_ROUND),
        (RELOADED, 9, (), Right("f", FIRST[3], 3)),
        (COPIED_BEFORE_ASM, 13, ("-mcpu=v3",), Right("f", 2**32 + 9, 9)),
        (COPIED_BEFORE_ASM, 23, (), Right("f", 2**32 + 9, 9)),
        (SIGNED_AFTER_ASM, 23, (), Right("f", 2**32 + 9, 9)),
        (SIGNED_AFTER_ASM, 23, V4, Right("f", 2**32 + 9, 9)),
        (WRITTEN_BY_ASM, 23, (), Right("f", 2**32 + 9, 10)),
        ("unsaved-before-long-jump.c", 23, (), NOTE),
        ("error-range.c", 23, (), Right("is_error", 2**32 - 2, 1)),
        ("clamped-scan.c", 16, (), Right("scan", -1, 30)),
        ("clamped-scan.c", 23, (), Right("guarded_scan", 50, 7)),
        (SHORT_LIMIT, 22, (), Right("f", 50, 17)),
        ("unoptimised-core.c", 22, (), Right("state_of", result=OLD_VALUE)),
        (OWN_MEMSET % ("used", 1, 300), 23, (), Right("f", start=bytes(300))),
        (OWN_MEMSET % ("", "n", 300), 23, (), Right("f", start=bytes(300))),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else None,
)
def test_right_code_beside_each_fault_is_left_alone(toolchain, source, release, flags, right):
    compiled = Compile(toolchain(str(release)), source, *flags)
    assert [fault for fault in compiled.faults if fault.function == right.function] == []
    assert right.holds_for(compiled.built())


@pytest.mark.parametrize(
    ("release", "flags", "is_captured"),
    [
        ("20", (), False),
        ("21", (), True),
        ("23", (), True),
        ("23", ("-Dnoinline=noinline,used",), False),
        ("23", backend_flags("-disable-loop-idiom-all"), False),
    ],
)
def test_a_loop_that_becomes_a_call_of_a_static_function(toolchain, release, flags, is_captured):
    compiled = Compile(toolchain(release), "own-strlen.c", *flags)
    assert [fault.kind for fault in compiled.faults] == [Kind.CAPTURED_IDIOM] * is_captured
    width = Right("width_of", result=FIRST.index(0))
    assert width.holds_for(compiled.built()) != is_captured


def test_a_fault_with_no_workaround_is_left(toolchain):
    source = "long f(int *p) { return __sync_fetch_and_add(p, 1); }"
    compiled = Compile(toolchain("19"), source, "-O0", "-mcpu=v1")
    assert [fault.kind for fault in compiled.repair().left] == [Kind.ATOMIC_WITHOUT_FETCH]


def test_an_allowed_call_goes_to_the_library_and_not_to_the_static_function(toolchain):
    compiled = Compile(toolchain("23"), OWN_MEMSET % ("", 1, 5000))
    assert [fault.callee for fault in compiled.repair().left] == ["memset"]
    repair = compiled.repair(library={"memset"})
    assert not repair.left
    assert compiled.built(repair).functions["f"].undefined_calls == ["memset"]


@pytest.mark.parametrize(
    ("before", "over", "wraps"), [(0, 32768, True), (70000, 40000, True), (70000, 32700, False)]
)
def test_wrapped_jumps(toolchain, before, over, wraps):
    source = f"""#define PAD(n) asm volatile(".rept " #n "\\n r0 = 0\\n .endr" ::: "r0");
    void f(long n) {{ PAD({before})
        if (n) PAD({over}) PAD(1) }}"""
    faults = wrapped_jumps(Compile(toolchain("14"), source).built())
    assert [(fault.kind, fault.line) for fault in faults] == [(Kind.WRAPPED_JUMP, 3)] * wraps


def test_a_backend_that_gives_no_code_is_no_pass(toolchain):
    compiled = Compile(toolchain("22"), "masked-page-copy.c")
    with pytest.raises(InputError, match="can't check copy_frame"):
        find(compiled.module, compiled.backend, lambda ir, flags: "")


HEALTHY = """struct config { int pid, flags; }; const volatile struct config config = { 1, 2 };
    static const struct config table[3] = { { 1, 2 }, { 3, 4 }, { 5, 6 } }; long hits;
    void use(void *); long f(char *to, long n, char *from) {
        struct { int a, b, c; } key = { 1, 2, 3 }; use(&key); __builtin_memcpy(to, from, 100);
        __atomic_fetch_add(&hits, 1, __ATOMIC_RELAXED); return config.pid + table[n].flags; }"""


@pytest.mark.parametrize("release", ["18", "23"])
@pytest.mark.parametrize(("source", "kinds"), [(HEALTHY, []), ("relaxed-ticket.c", ["atomic"])])
def test_the_compile_itself_gives_the_first_test_its_ir(
    toolchain, tmp_path, release, source, kinds
):
    compiled = Compile(toolchain(release), source)
    build(compiled.compiler, compiled.unit.with_flags(*dump_flags(str(tmp_path), OPTIMISED)))
    rows = suspects(compiled.backend, read_dump(str(tmp_path)))
    assert [row.kind.label.split()[0] for row in rows] == kinds


def test_the_first_test_imports_no_reader():
    code = "import sys, bpfspill.core.fixes.miscompiles; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"bpfspill.llvm.formats.ir", "bpfmodel.mir"} & set(loaded.stdout.split())


def test_each_row_has_a_corpus_entry():
    assert {row.kind.label for row in MISCOMPILES} <= {entry.fault for entry in entries()}
