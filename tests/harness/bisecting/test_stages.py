import pytest

from bpfmodel.profile import Profile
from bpfspill.bisecting.plain_ir import plain_functions
from bpfspill.bisecting.stages import first_difference
from bpfspill.core.measure.compiling import Compiled
from bpfspill.llvm.compiler import Unit, backend_flags, build, optimised_ir

RECORDS = b"""
struct note { char kind; short size; long sum; char text[20]; } last;
static long (*const emit)(void *, long) = (void *)3;
long send(const char *text, int kind) {
    struct note note;
    note.kind = kind;
    __builtin_memcpy(note.text, text, sizeof note.text);
    __sync_fetch_and_add(&last.sum, 1);
    switch (kind) { case 1: emit(0, 1); break; case 7: emit(&last, 2); }
    return emit(&note, last.size);
}
"""
COPY = b"int table[10]; void f(char *to) { __builtin_memcpy(to, table, 40); }"
WIDE = b"long g, h; long f(long *p) { p[1] = g; return h + p[3]; }"


def compiled(toolchain, source, flags=()):
    found = Compiled(toolchain, Unit(source, flags), Profile(toolchain.release, ""))
    found.built = build(toolchain, found.unit)
    return found


def test_releases_spell_the_same_ir_alike(toolchain):
    unit = Unit(RECORDS, ("-g",))
    texts = [optimised_ir(toolchain(release), unit) for release in ("10", "14", "19", "23")]
    first, *others = map(plain_functions, texts)
    assert "i8*" in texts[0]
    assert "ptr" in texts[-1]
    assert len(first["send"]) > 10
    assert others == [first] * 3


@pytest.mark.parametrize(("old", "new"), [("9", "23"), ("14", "22")])
def test_renamed_opcodes_are_no_difference(toolchain, old, new):
    sides = [compiled(toolchain(release), WIDE, ("-mcpu=v1",)) for release in (old, new)]
    assert first_difference(*sides) is None


@pytest.mark.parametrize(
    ("source", "flags", "stage"),
    [
        (COPY.replace(b"40", b"36"), (), "ir"),
        (COPY.replace(b"int table[10]", b"char table[40]"), (), "ir"),
        (COPY, ("-mcpu=v1",), "selection"),
        (COPY, backend_flags("-pre-RA-sched=fast"), "schedule"),
        (COPY, backend_flags("-regalloc=basic", "-join-liveintervals=false"), "allocation"),
    ],
)
def test_the_first_stage_that_differs_is_named(toolchain, source, flags, stage):
    clang = toolchain("22")
    found = first_difference(compiled(clang, COPY), compiled(clang, source, flags))
    assert (found.stage, found.function) == (stage, "f")
    assert found.before != found.after
