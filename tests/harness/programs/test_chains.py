import pytest

from bpfspill.programs import stack

PRELUDE = """
#define FRAME(n) char room[n]; fill(room, 0)
#define APART __attribute__((noinline))
static long (*const fill)(void *, int) = (void *)1;
static long (*const tail_call)(void *, void *, int) = (void *)12;
static long (*const set_timer)(void *, void *) = (void *)170;
static long (*const loop)(int, void *, void *, int) = (void *)181;
"""


@pytest.fixture
def functions(project):
    def measured(source, **options):
        found = stack(project("calls.c", PRELUDE + source), jobs=1, cache=False, **options)
        return {result.function: result for result in found.results}

    return measured


@pytest.mark.parametrize(
    ("release", "flags"), [("10", []), ("22", ["-ffunction-sections"]), ("23", ["--target=bpfeb"])]
)
def test_the_deepest_chain_crosses_sections(functions, release, flags):
    source = """
    static APART int leaf(void) { FRAME(200); return fill(0, 0); }
    static APART int shallow(void) { FRAME(208); return fill(0, 0); }
    APART int middle(void) { FRAME(8); return leaf(); }
    __attribute__((section("tc"))) int entry(void) { FRAME(100); return shallow() + middle(); }
    """
    entry = functions(source, llvm=release, flags=flags)["entry"]
    assert entry.chain[:3] == (112 + 16 + 208, ("entry", "middle", "leaf"), 3)
    assert (entry.headroom, entry.real.outcome) == (512 - 336, "ok")


@pytest.mark.parametrize(
    ("size", "old_kernel", "outcome"),
    [(240, False, "ok"), (241, False, "over-limit"), (240, True, "over-limit")],
)
def test_the_kernel_takes_a_chain_of_just_the_limit(functions, size, old_kernel, outcome):
    source = f"""
    static APART int leaf(void) {{ FRAME({size}); return fill(0, 0); }}
    int entry(void) {{ FRAME(272); return leaf(); }}
    """
    found = functions(source, old_kernel=old_kernel)
    assert (found["entry"].real.outcome, found["leaf"].real.outcome) == (outcome, "ok")


@pytest.mark.parametrize(
    ("use", "depth"), [("loop(2, callback, 0, 0)", 608), ("set_timer(0, callback)", None)]
)
def test_only_a_callback_that_runs_at_once_counts(functions, use, depth):
    source = f"""
    static int callback(void) {{ FRAME(300); return 0; }}
    int entry(void) {{ FRAME(300); return {use}; }}
    """
    assert functions(source)["entry"].chain_depth == depth


@pytest.mark.parametrize(("size", "headroom", "outcome"), [(240, 16, "ok"), (241, 0, "over-limit")])
def test_the_frames_beneath_a_tail_call(functions, size, headroom, outcome):
    source = f"""
    static APART int leave(void) {{ return tail_call(0, 0, 0); }}
    int entry(void) {{ FRAME({size}); return leave(); }}
    int alone(void) {{ FRAME(400); return tail_call(0, 0, 0); }}
    """
    found = functions(source)
    assert (found["entry"].headroom, found["entry"].real.outcome) == (headroom, outcome)
    assert found["alone"].real.outcome == "ok"


def test_recursion_has_no_bound(functions):
    found = functions("APART int again(int n) { FRAME(8); return n ? fill(0, again(n - 1)) : 0; }")
    assert found["again"].real.outcome == "over-limit"
    assert "recursive" in found["again"].use.findings[0].message


@pytest.mark.parametrize(("old_kernel", "outcome"), [(False, "ok"), (True, "over-limit")])
def test_nine_frames(functions, old_kernel, outcome):
    source = "int f0(void);" + "".join(
        f"APART int f{n + 1}(void) {{ return fill(0, f{n}()); }}" for n in range(9)
    )
    top = functions(source, old_kernel=old_kernel)["f9"]
    assert [(f.outcome, "9 frames" in f.message) for f in top.use.findings] == [(outcome, True)]
