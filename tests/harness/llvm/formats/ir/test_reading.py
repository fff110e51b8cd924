import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpfmodel.case import expand
from bpfmodel.profile import Profile
from bpfspill.cli import main
from bpfspill.core.fixes.pairs import rewrite
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.llvm.compiler import Unit, optimised_ir
from bpfspill.llvm.formats.ir import IrError, Locations, Module, find_operations
from bpfspill.llvm.formats.ir.cases import recognise
from bpfspill.llvm.formats.ir.constants import constant_bytes
from bpfspill.llvm.formats.ir.pointers import trace

SOURCE = b"""\
void use(void *);
struct s { long a; char b[40]; int c[20]; struct s *next; void (*call)(struct s); } g;
static inline void clear(char *p, int n) { __builtin_memset(p, 1, n); }
void sides(struct s *p, int n) {
    struct s l; use(&l);
    __builtin_memcpy(l.b + 3, g.b + 4, 20); use(&l);
    __builtin_memmove(p->b + 1, p->b + 4, 30); use(p);
    __builtin_memset(g.c + n, n, 24); use(p);
    clear(p->b, n);
}
void spaces(volatile struct s *to, struct s __attribute__((address_space(1))) *from)
{ *to = *from; }
int compare(char *a, char *b, int n) { return __builtin_memcmp(a, b, n); }
static const struct { char c; int i; short s[3]; char text[9]; }
    table = {1, -2, {3, 4}, "a\\"\\\\b"};
void constant(char *to) { __builtin_memcpy(to, &table, sizeof table); }
"""
RELEASES = ["9", "14", "19", "23"]


@pytest.fixture(scope="module")
def ir(toolchain):
    return cache(lambda v, *flags: optimised_ir(toolchain(v), Unit(SOURCE, flags)))


@pytest.mark.parametrize("release", RELEASES)
def test_operands_are_traced(ir, release):
    copy, move, fill, clear, spaces, compare, constant = find_operations(Module(ir(release)))
    assert (copy.function, copy.op, copy.size) == ("sides", "memcpy", 20)
    assert (copy.dst.kind, copy.dst.offset, copy.dst.known) == ("local", 11, (8, 3))
    assert (copy.src.kind, copy.src.base, copy.src.offset, copy.src.align) == (
        "global",
        "@g",
        12,
        4,
    )
    assert copy.backend_align == 1
    assert (move.dst.kind, move.dst.distance_to(move.src)) == ("parameter", 3)
    assert (fill.dst.offset, fill.dst.align, fill.fill_byte) == (None, 4, None)
    assert (clear.size, clear.fill_byte) == (None, 1)
    assert (spaces.volatile, spaces.dst.address_space, spaces.src.address_space) == (True, 0, 1)
    assert (compare.op, compare.form, compare.size) == ("memcmp", "call", None)
    assert constant.src.kind == "constant"


@pytest.mark.parametrize("release", RELEASES)
def test_locations_follow_inlining(ir, release):
    module = Module(ir(release, "-g"))
    copy, _, _, clear, *_ = find_operations(module)
    assert [place.line for place in Locations(module).of(copy.debug)] == [6]
    assert [place.line for place in Locations(module).of(clear.debug)] == [3, 9]


@pytest.mark.parametrize("release", ["9", "23"])
@pytest.mark.parametrize(
    ("target", "numbers"),
    [("bpfel", "01000000 feffffff 030004000000"), ("bpfeb", "01000000 fffffffe 000300040000")],
)
def test_constants_are_laid_out(ir, release, target, numbers):
    module = Module(ir(release, f"--target={target}"))
    assert constant_bytes(module, "@table") == bytes.fromhex(numbers) + b'a"\\b' + bytes(6)


@pytest.mark.parametrize(
    "definition",
    [
        "constant i32 1",
        "internal global i32 1",
        'internal constant i32 1, section ".rodata.config"',
        "private constant { ptr } { ptr @x }",
    ],
)
def test_what_may_change_or_needs_relocating_has_no_bytes(definition):
    assert constant_bytes(Module(f"@x = {definition}\n"), "@x") is None


EVERY_KIND = b"""\
struct pair { long a, b; } pairs[4]; long count; long print(const char *, ...);
static long (*const helper)(signed char, struct pair *) = (void *)7;
long kinds(volatile int *p, long n, unsigned char c) {
    struct pair local; long sum = 0;
    for (long i = 0; i < n; i++) sum += *p;
    switch (n) { case 3: helper(c, &local); break; case 9: print("%d", 1); }
    asm volatile("r0 = %0 ; (, [" : : "r"(sum));
    __atomic_fetch_add(&count, 2, __ATOMIC_RELAXED);
    pairs[2].b = __sync_val_compare_and_swap(&count, n, 5);
    return sum;
}
"""


@pytest.mark.parametrize("release", RELEASES)
def test_instructions_are_typed(toolchain, release):
    module = Module(optimised_ir(toolchain(release), Unit(EVERY_KIND, ("-g",))))
    function = module.functions["kinds"]
    assert [each.type.size for each in function.parameters.values()] == [8, 8, 1]
    assert all(bool(each.result) == bool(each.type.size) for each in function.instructions)
    first = {each.opcode: each for each in reversed(function.instructions)}
    load, atomic, switch, store = (first[op] for op in ("load", "atomicrmw", "switch", "store"))
    assert (load.type.bits, load.align, load.is_volatile) == (32, 4, True)
    assert Locations(module).of(load.debug)[0].line == 5
    assert module.text[slice(*load.span)].startswith(f"  {load}, !dbg")
    assert (atomic.flags, atomic.ordering, atomic.operands[1].integer) == (("add",), "monotonic", 2)
    assert (first["alloca"].element.size, first["alloca"].block) == (16, function.entry)
    assert (first["cmpxchg"].type.size, first["extractvalue"].type.bits) == (16, 64)
    assert [case.integer for case in switch.operands[1:]] == [3, 9]
    assert len(switch.labels) == 3 and set(switch.labels + first["phi"].labels) < set(
        function.blocks
    )
    assert trace(function, store.operands[1]).anchor == ("@pairs", 40)
    calls = {each.callee.split()[0]: each for each in function.instructions if each.callee}
    assert [operand.type.size for operand in calls["inttoptr"].operands] == [1, 8]
    assert function.definition(calls["inttoptr"].callee).operands[0].integer == 7
    assert (calls["@print"].type.bits, calls["@print"].operands[1].integer) == (64, 1)
    assert calls["asm"] in function.users(calls["asm"].operands[0].value)
    assert module.declarations["print"].signature.is_variadic


def test_text_that_only_looks_like_a_call_is_passed_over():
    text = 'define void @f() {\n  call void asm "@llvm.memcpy.p0.p0.i64(", ""()\n  ret void\n}\n'
    assert find_operations(Module(text)) == []


def test_inline_forms_and_windows_line_ends_are_read():
    text = (
        'define void @"a b"(ptr align 4 %p) {\r\n'
        "  call void @llvm.memset.inline.p0.i64(ptr %p, i8 -1, i64 12, i1 false)\r\n"
        "  ret void\r\n}\r\n"
    )
    (found,) = find_operations(Module(text))
    assert (found.function, found.form, found.fill_byte, found.dst.align) == (
        "a b",
        "inline",
        255,
        4,
    )


@pytest.mark.parametrize("release", ["10", "22"])
def test_cases_are_recognised(toolchain, release):
    patterns = ("memcpy,memset:48:ptr1,global8:ptr2,global4,zero,byte,var", "memmove:48:ptr1:self3")
    cases = {f"f{i}": c for i, c in enumerate(c for p in patterns for c in expand(p))}
    others = """
    int meow[200]; extern int elsewhere[128];
    void cpy(char *d) { __builtin_memcpy(d, meow, 512); }
    void offset(char *d) { __builtin_memcpy(d, meow + 1, 512); }
    void swapped(char *s, char *d) { __builtin_memcpy(d, s, 40); }
    void external(char *d) { __builtin_memcpy(d, elsewhere, 512); }
    void more(char *d) { __builtin_memcpy(d, meow, 512); meow[0] = 1; }
    char *returns(char *d) { return __builtin_memcpy(d, meow, 512); }
    void other_byte(char *d) { __builtin_memset(d, 7, 40); }
    __attribute__((minsize)) void small(char *d) { __builtin_memcpy(d, meow, 500); }
    """
    source = batch_source(cases.items()) + others
    module = Module(optimised_ir(toolchain(release), Unit(source.encode(), ("-g",))))
    found = {
        name: recognise(module, name, Profile(int(release), "v3")) for name in module.functions
    }
    assert {name: found.pop(name).case for name in cases} == cases
    case, symbols = found.pop("cpy")
    assert (str(case), symbols) == ("memcpy:512:ptr1:global4", {"src": "meow"})
    assert len(found) == 7 and not any(found.values())


@pytest.mark.parametrize("release", [9, 14, 22])
def test_locals_constants_and_single_moves_are_recognised(toolchain, release):
    patterns = (
        "memcpy:21:stack2,global4:stack4,const1,ptr8",
        "memset:8,21:stack8,ptr2:zero,byte,var",
        "memmove:30:stack2:self3,self-40",
        "memcpy:4:ptr1,stack4:ptr2,const1",
    )
    cases = {f"f{i}": c for i, c in enumerate(c for p in patterns for c in expand(p))}
    others = """
    void other(void *); long returns(void *);
    typedef struct { char b[40]; } s; static const s text = {"some other bytes"};
    void uninitialised(char *d) { s l; __builtin_memcpy(d, &l, 40); use(&l); }
    void two_callees(void) { s l; use(&l); __builtin_memmove(l.b, l.b + 1, 39); other(&l); }
    void larger(char *p) { s l; __builtin_memcpy(&l, p, 30); use(&l); }
    void inside(char *p) { s l; __builtin_memcpy(&l, p, 40); use(l.b + 1); }
    void result(char *p) { s l; __builtin_memcpy(&l, p, 40); returns(&l); }
    void constant(char *d) { __builtin_memcpy(d, &text, 40); }
    void touched(volatile long *d, long *p) { *d = *p; }
    void seven(long *d) { *d = 7; }
    """
    source = "#define use hand_over\n" + batch_source(cases.items()) + others
    module = Module(optimised_ir(toolchain(str(release)), Unit(source.encode(), ("-g",))))
    found = {name: recognise(module, name, Profile(release, "v3")) for name in module.functions}
    assert found["f1"].symbols == {"dst": "f1_dst", "use": "hand_over"}
    assert {name: found.pop(name).case for name in cases} == cases
    assert len(found) == 8 and not any(found.values())


def test_a_recognised_file_is_predicted_and_executed(toolchain, tmp_path, capsys):
    toolchain("22")
    (tmp_path / "f.c").write_text(
        """void sink(char *); int buf[20], buf2[20];
        void local(char *p) { char b[30]; __builtin_memcpy(b, p, 30); sink(b); }
        void alike(void) { __builtin_memcpy(buf, buf2, 80); }
        void single(long *d, long *s) { *d = *s; }"""
    )
    assert main(["check", str(tmp_path / "f.c"), "--llvm", "22", "--format", "json"]) == 0
    assert [result["case"] for result in json.loads(capsys.readouterr().out)["results"]] == [
        "memcpy:30:stack1:ptr1",
        "memcpy:80:global4:global4",
        "memcpy:8:ptr8:ptr8",
    ]


FRAGMENTS = [*'()[]{}<>,*"%@!\n 0-', "align 3", "i0", "9" * 5000, "{" * 3000, "%struct.s", "ptr"]
edits = st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(["", *FRAGMENTS]))


@settings(max_examples=400)
@given(release=st.sampled_from(["9", "23"]), changes=st.lists(edits, min_size=1, max_size=4))
def test_damaged_ir_gives_a_result_or_one_line(ir, release, changes):
    lines = ir(release, "-g").split("\n")
    read = [
        i for i, line in enumerate(lines) if line.startswith(("%", "@", "def", "  %", "  call"))
    ]
    for where, length, fragment in changes:
        index = read[int(where * 9973) % len(read)]
        at = int(where * len(lines[index]))
        lines[index] = lines[index][:at] + fragment + lines[index][at + length :]
    module = Module("\n".join(lines))
    try:
        rewritten = rewrite(module, int(release))
        for operation in rewritten.expanded:
            Locations(module).of(operation.debug)
            recognise(module, operation.function, Profile(int(release), "v3"))
    except IrError as error:
        assert "\n" not in str(error) and len(str(error)) < 300
    else:
        assert len(find_operations(Module(rewritten.ir))) == len(rewritten.unexpanded)


scalars = st.sampled_from(["char", "short", "int", "long", "void *", "__int128", "double"])
types = st.recursive(
    scalars,
    lambda inner: st.tuples(
        st.sampled_from(["", "__attribute__((packed))", "__attribute__((aligned(16)))"]),
        st.lists(st.tuples(inner, st.integers(1, 3)), min_size=1, max_size=3),
    ),
    max_leaves=6,
)


def spelled(kind):
    """A C type, and the path to its last scalar."""
    if isinstance(kind, str):
        return kind, ""
    attribute, fields = kind
    members = "".join(f"{spelled(t)[0]} m{i}[{n}];" for i, (t, n) in enumerate(fields))
    last, count = fields[-1]
    return (
        f"struct {attribute} {{{members}}}",
        f".m{len(fields) - 1}[{count - 1}]{spelled(last)[1]}",
    )


@settings(max_examples=6)
@given(release=st.sampled_from(["9", "14"]), kinds=st.lists(types, min_size=15, max_size=15))
def test_offsets_are_the_ones_that_clang_computes(toolchain, release, kinds):
    source = ""
    for index, kind in enumerate(kinds):
        text, path = spelled(kind)
        source += f"""typedef struct {{ char first; {text} v; char rest[40]; }} t{index};
        void f{index}(t{index} *p) {{
            __builtin_memset(&p->v{path}, 0, 17 + __builtin_offsetof(t{index}, v{path})); }}
        """
    found = find_operations(
        Module(optimised_ir(toolchain(release), Unit(source.encode(), ("-w",))))
    )
    assert len(found) == len(kinds)
    assert [each.dst.offset for each in found] == [each.size - 17 for each in found]
