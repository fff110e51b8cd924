import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpfmodel.case import parse_case
from bpfspill.core.fixes.pairs import rewrite
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.core.oracle.execute import wrong_behaviour
from bpfspill.llvm.compiler import Unit, build, optimised_ir
from bpfspill.llvm.formats.elf import read_object
from bpfspill.strategies import cases

HARD = [
    "memcpy:512:ptr1:global4",
    "memcpy:128:global8:ptr1",
    "memcpy:1280:ptr16:ptr16",
    "memcpy:700:ptr1:const1",
    "memcpy:4096:ptr8:const8",
    "memmove:80:ptr1:ptr1",
    "memmove:80:ptr1:self3",
    "memmove:83:global8:self-4",
    "memset:4095:ptr8:var",
    "memset:64:stack1:zero",
]


def expanded(compiler, source, *flags, **options):
    unit = Unit(source.encode(), flags)
    rewritten = rewrite(optimised_ir(compiler, unit), compiler.release, **options)
    built = build(compiler, unit.with_ir(rewritten.ir))
    assert not built.death and not built.errors
    return rewritten, built, read_object(built.object)


def assert_cured(compiler, chosen, *flags):
    named = {f"f{index}": case for index, case in enumerate(chosen)}
    rewritten, built, elf = expanded(
        compiler, batch_source(named.items()), "-fdata-sections", *flags
    )
    assert not rewritten.unexpanded
    for name, case in named.items():
        function = elf.functions[name]
        found = (built.frames[name].spill, set(function.undefined_calls) - {"use"})
        assert (*found, wrong_behaviour(case, elf, function)) == (0, set(), None), str(case)


@pytest.mark.parametrize(
    ("release", "flags"),
    [
        ("9", ["-mcpu=v1"]),
        ("10", ["-mcpu=v3", "-g"]),
        ("14", ["-mcpu=v3", "--target=bpfeb"]),
        ("22", ["-mcpu=v3", "-g"]),
        ("23", ["-mcpu=v4"]),
    ],
)
def test_the_known_faults_are_cured(toolchain, release, flags):
    assert_cured(toolchain(release), map(parse_case, HARD), *flags)


@settings(max_examples=5)
@given(
    release=st.sampled_from(["14", "19", "22", "23"]),
    cpu=st.sampled_from(["v1", "v3"]),
    chosen=st.lists(cases(max_size=120), min_size=20, max_size=20),
)
def test_random_cases_are_cured(toolchain, release, cpu, chosen):
    small = [case for case in chosen if abs(case.src.shift) < 200]
    assert_cured(toolchain(release), small, f"-mcpu={cpu}")


@pytest.mark.parametrize("release", ["10", "23"])
def test_split_blocks_keep_their_phis(toolchain, release):
    source = """long use(void);
    long f(char *a, char *b, long n) {
        long sum = 0;
        __builtin_memmove(a, b, 24);
        while (n--) { __builtin_memmove(a, b, 9); sum += use(); __builtin_memmove(b, a, 9); }
        return sum;
    }"""
    # The verifier pass, which release builds skip, would refuse a phi with a stale block.
    compiler, unit = toolchain(release), Unit(source.encode())
    rewritten = rewrite(optimised_ir(compiler, unit), compiler.release)
    assert len(rewritten.expanded) == 3
    phis = [line for line in rewritten.ir.splitlines() if " = phi " in line]
    assert any("%pairs0.done" in phi and "%pairs2.done" in phi for phi in phis)
    built = build(compiler, unit.with_ir(rewritten.ir))
    assert not built.death and built.object


def test_old_releases_really_load_from_an_initialised_global(toolchain):
    source = """struct { int a; char b; int c[9]; } f_src = {1, 2, {3}};
    void f(int *f_dst) { __builtin_memcpy(f_dst, &f_src, 44); }"""
    _, _, elf = expanded(toolchain("10"), source)
    assert wrong_behaviour(parse_case("memcpy:44:ptr4:global4"), elf, elf.functions["f"]) is None


@pytest.mark.parametrize("release", ["14", "22"])
def test_volatile_and_address_spaces_survive(toolchain, release):
    source = """struct s { long v[3]; };
    static const volatile struct s settings = {{1, 2, 3}};
    void f(struct s __attribute__((address_space(1))) *to) { *to = settings; }"""
    rewritten, _, _ = expanded(toolchain(release), source)
    lines = rewritten.ir.splitlines()
    assert sum("load volatile i64" in line for line in lines) == 3
    assert sum("store volatile i64" in line and "addrspace(1)" in line for line in lines) == 3


@pytest.mark.parametrize("release", ["14", "22"])
def test_a_plain_call_is_expanded_and_gives_its_result(toolchain, release):
    source = """void *memset(void *, int, unsigned long);
    void *f(char *to, int value) { return memset(to, value, 20); }"""
    _, _, elf = expanded(toolchain(release), source, "-fno-builtin")
    assert wrong_behaviour(parse_case("memset:20:ptr1:var"), elf, elf.functions["f"]) is None


def test_what_cant_be_expanded_is_left_with_a_reason(toolchain):
    source = b"""void f(char *a, char *b, long n) { __builtin_memcpy(a, b, n); }
    void g(char *a) { __builtin_memset(a, 0, 4097); }"""
    ir = optimised_ir(toolchain("22"), Unit(source))
    rewritten = rewrite(ir, 22)
    assert rewritten.ir == ir
    assert [each.reason for each in rewritten.unexpanded] == [
        "its length is not a constant",
        "its 4,097 bytes would take more than 4,096 stores",
    ]
