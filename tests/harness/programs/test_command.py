import json
import shlex
import subprocess
from pathlib import Path

import pytest

from bpfspill import explain
from bpfspill.cli import main
from bpfspill.explaining.report import explanation_data, explanation_parts
from bpfspill.llvm.compiler import build, file_unit, run_clang
from bpfspill.programs import histories, stack
from bpfspill.report.document import Report
from bpfspill.report.render import render

COPY = """int table[128];
static long (*const fill)(void *, int) = (void *)1;
int dump(char *out) {
  char scratch[32];
  fill(scratch, 0);
  __builtin_memcpy(out, table, 400);
  return 0;
}
"""


def test_json_and_the_verdict_on_two_workers(project, buffer, bpfspill):
    source = project("a.c", buffer(small=8, large=400))
    ran = bpfspill("stack", source, "memcpy:512:ptr1:global4", "--format", "json", "--jobs", 2)
    keys = "input", "function", "llvm", "cpu", "fix", "headroom"
    assert [tuple(result[key] for key in keys) for result in ran.json["results"]] == [
        ("memcpy:512:ptr1:global4", "f", "22.1.0", "v3", "none", -456),
        ("a.c", "large", "22.1.0", "v3", "none", 112),
        ("a.c", "small", "22.1.0", "v3", "none", 504),
    ]
    expected = {"outcome": "over-limit", "problems": ["over-limit", "spills"], "stack": 968}
    assert ran.json["results"][0]["real"].items() >= (expected | {"spill": 968}).items()
    assert ran.returncode == 1


def test_every_kind_of_input_gives_the_same_stack(project, buffer, toolchain):
    compiler, unit = toolchain("22"), file_unit(Path(project("a.c", buffer(f=40))))
    ir = run_clang(compiler, unit, "-S", "-emit-llvm").text
    bitcode = run_clang(compiler, unit, "-c", "-emit-llvm").stdout
    inputs = [
        project("-é x.c", "\ufeff" + buffer(f=40).replace("\n", "\r\n")),
        project("a.i", run_clang(compiler, unit, "-E").stdout),
        project("a.ll", "\ufeff" + ir.replace("\n", "\r\n")),
        project("a.bc", bitcode),
        project("bitcode.o", bitcode),
        project("object", build(compiler, unit).object),
    ]
    found = stack(inputs, jobs=1)
    assert (found.failures, [result.real.stack for result in found.results]) == ([], [40] * 6)


def test_bad_inputs_are_named_and_the_rest_still_arrives(project, buffer, command, toolchain):
    whole = build(toolchain("22"), file_unit(Path(project("good.c", buffer(f=8))))).object
    bad = (
        project("cut.o", whole[:200]),
        project("text.o", "hello"),
        project("bad.c", "\nint x = y;"),
    )
    status, out = command(*bad, project("notes.txt", ""), "gone.c", "good.c")
    assert status == 2
    for expected in (
        "cut.o is a truncated",
        "text.o is not an ELF file",
        "bad.c:2: use of undeclared identifier 'y'",
        "notes.txt is not a source",
        "can't read gone.c",
        "1 result from 1 file: 1 ok. LLVM 22.1.0 at v3.",
    ):
        assert expected in out


def test_what_cannot_exist_is_skipped(project, buffer, command):
    source = project("a.c", buffer(f=8))
    status, out = command(source, "--llvm", "14,22", "--cpu", "v4")
    assert (status, "LLVM 14.0.6 has no -mcpu=v4" in out) == (0, True)
    assert command(source, "--llvm", "14", "--cpu", "v4")[0] == 2


def test_only_changes_are_shown_across_releases(project, buffer, command):
    late = "#if __clang_major__ > 14\nint late(void) { return 0; }\n#endif\n"
    source = project("a.c", COPY + "int steady(void) { return 1; }\n" + late)
    changed = histories(stack(source, llvm="10,14,19,22,23", jobs=1))
    spans = {h.function: [(s.first[:2], s.last[:2], s.trend) for s in h.spans] for h in changed}
    assert spans == {
        "dump": [("10", "19", ""), ("22", "22", "worse"), ("23", "23", "worse")],
        "late": [("10", "14", ""), ("19", "23", "appears")],
    }
    assert changed[0].spans[-1].state[:2] == ("libcall", 32)
    status, out = command(source, "--llvm", "10,14,19,22,23")
    changes = out.partition("Nearest the limit")[0]
    assert (status, "..19.1" in changes, "steady" in changes) == (1, True, False)


def test_two_releases_keep_the_ranking_and_what_still_fails_is_not_better(project, buffer, command):
    source = buffer(near=504, huge="(__clang_major__ < 23 ? 1600 : 1400)")
    out = command(project("a.c", source), "--llvm", "22,23")[1]
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert "23.1.3 v3 1400 (over-limit) still fails" in rows
    assert [row for row in rows if row.startswith("a.c near 2")] == [
        "a.c near 22.1.0 ok 8 504 504 504 0 a.c:2"
    ]


def test_the_next_command_runs_as_printed(project, buffer, command, capsys):
    project("src/a b.c", buffer(big="SIZE + EXTRA"))
    entries = [
        {
            "directory": str(Path.cwd() / "src"),
            "file": "a b.c",
            "arguments": ["clang", "--target=bpf", "-O2", f"-DSIZE={n}", "a b.c", "-o", f"{n}.o"],
        }
        for n in (8, 400)
    ]
    out = command(project("compile_commands.json", entries), "--", "-DEXTRA=16")[1]
    program, *words = shlex.split(out.splitlines()[-1])
    assert (program, main(words)) == ("bpfspill", 0)
    assert capsys.readouterr().out.startswith("big: ok, 416 bytes")


def test_a_crash_does_not_make_the_other_functions_vanish(project):
    source = "int calm(void) { return 0; } void use(char *); void f(int n) { char b[n]; use(b); }"
    changed = histories(stack(project("a.c", source), llvm="14,22", jobs=1))
    states = {h.function: [span.state.outcome for span in h.spans] for h in changed}
    assert states == {"f": ["crash", "rejected"], "calm": ["crash", "ok"]}


def test_a_line_break_in_a_name_splits_no_line(project, buffer, command):
    out = command(project("a.c", 'int f(void) asm("x\\ny");\n' + buffer(f=600)))[1]
    assert "a.c x y\n" in out
    assert ": x y: needs 600 bytes" in out


def test_an_object_that_passes_is_not_said_to_be_right(project, buffer, command, toolchain):
    source = Path(project("a.c", buffer(f=8))).absolute()
    subprocess.run([toolchain("22").clang, "--target=bpf", "-O2", "-c", source], check=True)
    assert "a.o: most known miscompiles" in command("a.o")[1].partition("Not checked")[2]
    report = json.loads(command("a.o", "a.c", "--format", "json")[1])
    assert report["unchecked_for_wrong_code"] == ["a.o"]
    assert "Not checked" not in command("a.c")[1]


def test_an_index_that_only_the_loader_knows_is_not_passed_in_silence(project, command):
    program = "int f(void) { volatile char b[32]; b[setting] = 1; return 0; }"
    project("a.c", f"const volatile unsigned long setting;\n{program}")
    unchecked = command("a.c", "--", "-g")[1].partition("Not checked")[2]
    assert "a.c:2: a stack index or size couldn't be judged" in unchecked
    (record,) = json.loads(command("a.c", "--format", "json", "--", "-g")[1])["results"]
    assert [each["line"] for each in record["undecided"]] == [2]


def test_names_stay_text_in_a_page(project, buffer, command):
    out = command(project("<b>.c", buffer(f=8)), "--format", "html")[1]
    assert "&lt;b&gt;.c" in out
    assert "<b>" not in out


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_explain_names_the_copy_and_the_local(project, flags):
    explained = explain(project("a.c", COPY), fix="pairs", flags=flags, jobs=1).program
    copy, local, *_ = explained.diagnoses[0].costs
    assert (copy.kind, copy.file, copy.line, "400 bytes" in copy.what) == ("copy", "a.c", 6, True)
    assert local[:5] == ("local", 32, "scratch (char[32])", "a.c", 4)


def test_explain_tries_the_fixes_and_says_what_gets_worse(project):
    source = project("a.c", COPY + "void small(char *a, char *b) { __builtin_memcpy(a, b, 200); }")
    explained = explain(source, fix="pairs,sched,in-order,max-stores", jobs=1)
    pairs, sched, in_order, max_stores = explained.program.fixes
    for tried in pairs, sched:
        ((name, before, after, *_),) = tried.effects
        assert (name, before.outcome, after.stack, tried.failing) == ("dump", "over-limit", 32, ())
    assert "small" in in_order.worsens
    assert "has no" in max_stores.untried
    report = Report("", explanation_data(explained), explanation_parts(explained, False))
    assert json.loads(render(report, "json"))["cures"][0]["effects"][0]["after"]["stack"] == 32
    text = render(report, "table")
    assert "__builtin_memcpy(out, table, 400);" in text
    assert "pairs: fixes it" in text
    assert "in-order: makes dump, small worse" in text


def test_an_interrupted_run_keeps_what_was_finished(project, buffer, bpfspill, wrapped_clang):
    stop = "if 'slow.c' in argv: os.kill(os.getppid(), 15); time.sleep(30)"
    inputs = project("quick.c", buffer(f=8)), project("slow.c", buffer(g=8))
    options = "--llvm", wrapped_clang(before=stop), "--jobs", 1, "--format", "json"
    ran = bpfspill("stack", *inputs, *options, "--save-baseline", "base.json", timeout=25)
    assert (ran.returncode, ran.json["interrupted"]) == (143, True)
    assert [result["input"] for result in ran.json["results"]] == ["quick.c"]
    assert not Path("base.json").exists()


def test_flags_that_the_report_would_not_know_of_are_refused(project, buffer, command, monkeypatch):
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "#+-mcpu=v2")
    status, out = command(project("a.c", buffer(f=8)))
    assert (status, "CCC_OVERRIDE_OPTIONS" in out) == (2, True)
