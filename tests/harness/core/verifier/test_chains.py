import pytest

from bpfspill.core.verifier.kernels import Linux, parse_linux
from bpfspill.system.errors import InputError

MAY_GOTO = 'asm volatile(".byte 0xe5, 0, 1, 0, 0, 0, 0, 0; r0 = 0" ::: "r0");'


def verdict(result):
    return result.real.outcome, [finding.lifted_in for finding in result.use.findings]


def pair(outer, inner, type="tc"):
    return f"""static APART int leaf(void) {{ FRAME({inner}); return draw(); }}
    PROGRAM("{type}") int entry(void) {{ FRAME({outer}); return leaf(); }}"""


@pytest.mark.parametrize(
    ("release", "flags"), [("10", []), ("22", ["-ffunction-sections"]), ("23", ["--target=bpfeb"])]
)
def test_the_deepest_chain_crosses_sections(functions, release, flags):
    source = """
    static APART int leaf(void) { FRAME(200); return draw(); }
    static APART int shallow(void) { FRAME(208); return draw(); }
    APART int middle(void) { FRAME(8); return leaf(); }
    PROGRAM("tc") int entry(void) { FRAME(100); return shallow() + middle(); }
    """
    entry = functions(source, llvm=release, flags=flags)["entry"]
    assert entry.chain[:3] == (128 + 32 + 224, ("entry", "middle", "leaf"), 3)
    assert (entry.headroom, entry.real.outcome) == (512 - 384, "ok")


@pytest.mark.parametrize(
    ("source", "linux", "expected"),
    [
        (pair(288, 224), "5.10", ("ok", [])),
        (pair(272, 240), "6.8", ("over-limit", ["6.9"])),
        (pair(272, 240), "6.9", ("ok", [])),
        (pair(272, 241), "7.3", ("over-limit", [None])),
        (pair(400, 400, "kprobe/f"), "5.10", ("over-limit", ["6.17"])),
        (pair(400, 400, "kprobe/f"), "6.17", ("ok", [])),
    ],
)
def test_each_kernel_adds_frames_up_in_its_own_way(functions, source, linux, expected):
    found = functions(source, linux=linux)
    assert (verdict(found["entry"]), found["leaf"].real.outcome) == (expected, "ok")


@pytest.mark.parametrize(
    ("frames", "middle", "linux", "expected"),
    [
        (8, "static", "5.10", ("ok", [])),
        (9, "static", "7.1", ("over-limit", ["7.2"])),
        (9, "", "6.18", ("over-limit", ["7.1"])),
        (16, "static", "7.2", ("ok", [])),
        (17, "static", "7.2", ("over-limit", [None])),
    ],
)
def test_the_number_of_frames(functions, frames, middle, linux, expected):
    source = "static APART int f1(void) { return draw(); }" + "".join(
        f"{middle if n == 4 else 'static'} APART int f{n}(void) {{ return f{n - 1}() + {n}; }}"
        for n in range(2, frames)
    )
    source += f"int entry(void) {{ return f{frames - 1}() + 1; }}"
    assert verdict(functions(source, linux=linux, flags=["-g"])["entry"]) == expected


@pytest.mark.parametrize(
    ("declaration", "flags"),
    [
        ("#define jump tail_call", []),
        ("#define jump tail_call", ["-O0"]),
        ("static long (*jump)(void *, void *, int) = (void *)12;", ["-O0"]),
    ],
)
@pytest.mark.parametrize(("size", "expected"), [(200, ("ok", [])), (232, ("over-limit", ["6.9"]))])
def test_the_frames_beneath_a_tail_call(functions, declaration, flags, size, expected):
    source = f"""{declaration}
    static APART int leave(void) {{ return jump(0, 0, 0); }}
    int entry(void) {{ FRAME({size}); return leave(); }}
    int alone(void) {{ FRAME(400); return jump(0, 0, 0); }}
    """
    found = functions(source, flags=flags)
    alone = "ok" if "#define" in declaration else "unloadable"
    assert (verdict(found["entry"]), found["alone"].real.outcome) == (expected, alone)
    assert not found["entry"].chain.missing


def test_recursion_has_no_bound(functions):
    found = functions("APART int again(int n) { FRAME(8); return n ? fill(0, again(n - 1)) : 0; }")
    assert verdict(found["again"]) == ("over-limit", [None])
    assert found["again"].chain.recursive


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_callback_that_runs_later_starts_its_own_chain(functions, level):
    source = """
    int bpf_wq_set_callback_impl(void *, void *, int, void *) KFUNC;
    int bpf_task_work_schedule_signal(void *, void *, void *, void *) KFUNC;
    #define LARGE(name) static int name(void) { FRAME(300); return 0; }
    LARGE(a) LARGE(b) LARGE(c) LARGE(d) LARGE(e) LARGE(f) LARGE(g)
    static APART int arm(void *volatile run) { return set_timer(0, run); }
    static void *const table[] = {d, e};
    static int deep(void) { FRAME(300); return draw() ? set_timer(0, deep) : loop(1, g, 0, 0); }
    int entry(void) {
        FRAME(300);
        void *chosen = draw() ? a : b;
        if (draw()) draw();
        set_timer(0, chosen);
        set_timer(0, table[draw() & 1]);
        bpf_wq_set_callback_impl(0, f, 0, 0);
        bpf_task_work_schedule_signal(0, 0, 0, deep);
        return arm(c);
    }"""
    found = functions(source, flags=[level])
    assert found["entry"].chain.functions == ("entry", "arm")
    assert not found["entry"].chain.missing
    assert {name for name, result in found.items() if result.fails} == {"deep"}
    assert not found["deep"].chain.recursive


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_timers_callback_may_be_picked_by_a_callee(functions, level):
    source = """
    #define LARGE(name) static int name(void) { FRAME(300); return 0; }
    LARGE(a) LARGE(b) LARGE(c)
    static APART void *pick(void) { return draw() ? a : b; }
    static APART void *relay(void) { return draw() ? pick() : 0; }
    static APART void arm(void) { set_timer(0, relay()); }
    static APART void put(void *volatile *run) { *run = c; }
    int entry(void) { FRAME(300); void *run; put(&run); arm(); return set_timer(0, run); }"""
    assert not [name for name, result in functions(source, flags=[level]).items() if result.fails]


def test_a_callback_that_is_handed_down_counts_for_the_caller_that_chose_it(functions):
    source = """
    static int small(void) { return 0; }
    static int large(void) { FRAME(300); return 0; }
    static APART int repeat(void *run) { FRAME(100); return loop(2, run, 0, 0); }
    int light(void) { FRAME(100); return repeat(small); }
    int heavy(void) { FRAME(100); return repeat(large); }
    """
    found = functions(source)
    assert found["heavy"].chain.functions == ("heavy", "repeat", "large")
    assert (found["light"].real.outcome, found["heavy"].real.outcome) == ("ok", "over-limit")


@pytest.mark.parametrize(
    ("release", "table", "level"),
    [("22", "static int (*const table[])(void)", "-O2"), ("14", "int (*table[])(void)", "-O0")],
)
def test_tables_of_function_pointers(functions, release, table, level):
    source = f"""
    static int small(void) {{ return 0; }}
    static int large(void) {{ FRAME(300); return 0; }}
    static int larger(void) {{ FRAME(400); return 0; }}
    {table} = {{small, large}};
    int (*other[])(void) = {{larger, larger}};
    int entry(void) {{ FRAME(300); return table[draw() & 1](); }}
    int lost(int (*run)(void)) {{ return run(); }}
    """
    found = functions(source, llvm=release, flags=[level])
    assert found["entry"].chain.functions == ("entry", "large")
    assert found["entry"].real.problems == ("unloadable", "over-limit")
    assert found["entry"].chain.missing == ()
    assert found["lost"].chain.missing == ("(indirect call)",)


@pytest.mark.parametrize(("linux", "depth"), [("6.9", 288 + 272), ("6.15", 304 + 272)])
def test_what_the_verifier_adds_takes_stack_and_fails_nothing(functions, linux, depth):
    source = f"""static int turn(void) {{ FRAME(256); {MAY_GOTO} return 0; }}
    int entry(void) {{ FRAME(256); {MAY_GOTO} return loop(2, turn, 0, 0); }}"""
    entry = functions(source, linux=linux)["entry"]
    assert (entry.chain.depth, entry.chain.checked, entry.real.outcome) == (depth, 512, "ok")


def test_versions_of_linux():
    assert parse_linux("6.1") == parse_linux("6.1.0-18-amd64") == Linux(6, 1) < parse_linux("6.10")
    for text in ("6", "", "six", "6.x", "-6.1", 5.1):
        with pytest.raises(InputError, match="no version of Linux"):
            parse_linux(text)


def test_a_table_in_a_section_of_its_own(functions):
    source = """static int small(void) { return draw(); }
    static int large(void) { FRAME(400); return 0; }
    __attribute__((section("handlers"))) int (*table[])(void) = {small, large};
    int entry(int n) { FRAME(400); return table[n & 1](); }"""
    assert functions(source)["entry"].chain[:2] == (832, ("entry", "large"))


@pytest.mark.parametrize(("frames", "lifted_in"), [(7, []), (8, ["6.7"])])
def test_an_older_kernel_needs_a_free_frame_to_set_a_timer(functions, frames, lifted_in):
    source = """static int later(void) { return draw() & 0; }
    static APART long f1(void *timer) { return set_timer(timer, later) + draw(); }
    """
    for n in range(2, frames):
        source += f"static APART long f{n}(void *timer) {{ return f{n - 1}(timer) + draw(); }}\n"
    source += f'PROGRAM("tc") int entry(void *timer) {{ return f{frames - 1}(timer); }}'
    assert [fault.lifted_in for fault in functions(source)["entry"].use.findings] == lifted_in
