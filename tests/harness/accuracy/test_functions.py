import json

import pytest

from bpfspill.accuracy import functions
from bpfspill.llvm.compiler import Unit, backend_flags

CROWDED = """
long get(void);
long crowded(volatile long *p, long a, long b, long c, long d) {
    long product = a * b * p[0];
    for (long i = get(); i; i = get()) p[i] = c + d + a + (i & 1 ? product : b);
    return a;
}
long calm(long a) { return a + 1; }
"""


@pytest.mark.parametrize(("release", "cpu"), [("10", "v1"), ("14", "v3"), ("22", "v4")])
def test_generated_functions_are_exact(toolchain, release, cpu):
    score = functions.score_generated(toolchain(release), cpu, range(6))
    assert sum(each.is_hard for each in score.judged) >= 3
    assert [each.detail for each in score.judged if not each.has_exact_stack] == []


def test_a_miss_is_put_down_to_its_first_pass(toolchain):
    source = b"void use(void *); void f(void) { { char a[40]; use(a); } { char b[24]; use(b); } }"
    unit = Unit(source, backend_flags("-no-stack-coloring"))
    (judged,) = functions.score_unit(toolchain("22"), unit, "").judged
    assert (judged.is_exact, judged.origin) == (False, "stack-coloring")


def test_what_is_outside_the_model_is_a_miss(toolchain):
    unit = Unit(CROWDED.encode(), ("-O0",))
    judged = functions.score_unit(toolchain("22"), unit, "").judged
    assert {(each.is_exact, each.origin) for each in judged} == {(False, functions.OUTSIDE)}


def test_a_function_counts_once_for_its_database(bpfspill, tmp_path):
    (tmp_path / "prog.c").write_text(CROWDED)
    commands = [f"clang --target=bpf -O2 -c prog.c -o {name}.o -D{name}" for name in "AB"]
    database = tmp_path / "compile_commands.json"
    entries = [{"directory": str(tmp_path), "file": "prog.c", "command": c} for c in commands]
    database.write_text(json.dumps(entries))
    options = ["--programs", str(database), "--llvm", "22", "--jobs", "1", "--format", "json"]
    (row,) = bpfspill("accuracy", "real", *options).json["real"]
    assert (row["branch and spill"], row["other functions"]) == (1, 1)
    assert row["frame and spill"] == {"right": 1, "out_of": 1}
