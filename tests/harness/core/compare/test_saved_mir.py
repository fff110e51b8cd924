"""`predict` on files of machine IR, and `check` on the source that they came from."""

import os
import subprocess

import pytest

from bpfspill import InputError, check, predict
from bpfspill.llvm.compiler import Unit, machine_ir

SOURCE = b"""
long get(void); void use(void *);
long crowded(volatile long *p, long a, long b, long c, long d) {
    char name[12];
    use(name);
    for (long i = get(); i; i = get()) p[i] = c + d + a + (i & 1 ? a * b : b);
    return a;
}
long calm(long a) { return a + 1; }
void huge(void) { char buffer[600]; use(buffer); }
"""


@pytest.fixture(scope="module")
def text(toolchain):
    return machine_ir(toolchain("19"), Unit(SOURCE, ("-mcpu=v3",)))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="prog.mir"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def figures(found):
    return {result.function: result.model for result in found.results}


def test_it_gives_what_the_compiler_makes_of_the_source(text, saved):
    checked = check(saved(SOURCE, "prog.c"), llvm="19", cpu="v3", cache=False).results
    predicted = predict(saved(text))
    assert {name: model[:4] for name, model in figures(predicted).items()} == {
        result.function: result.real[:4] for result in checked
    }
    assert [(r.llvm, r.cpu, r.model.outcome) for r in predicted.results] == [
        ("19", "v3", outcome) for outcome in ("spills", "ok", "over-limit")
    ]


def test_the_command_needs_no_compiler_and_lists_the_slots(bpfspill, text, saved, tmp_path):
    bare = {**os.environ, "PATH": "", "BPFSPILL_CACHE": str(tmp_path / "none")}
    ran = bpfspill("predict", str(saved(text)), "--llvm", "19", "--format", "json", env=bare)
    model = ran.json["results"][0]["model"]
    assert model["slots"][0] == {"offset": -12, "size": 12, "kind": "local"}
    assert sum(slot["size"] for slot in model["slots"]) == model["frame"]
    assert "huge on 19, v3: local 600 at -600" in bpfspill("predict", str(saved(text))).stdout


def test_a_file_saved_on_windows_gives_the_same(text, saved):
    windows = saved("\ufeff" + text.replace("\n", "\r\n"), "PROG.TXT")
    assert figures(predict(windows)) == figures(predict(saved(text)))


def test_text_pasted_from_a_web_page_gives_the_same(text, saved):
    pasted = saved(text.replace("\n", " \n").replace("  ", "\N{NO-BREAK SPACE} "), "pasted.mir")
    assert figures(predict(pasted)) == figures(predict(saved(text)))


@pytest.mark.parametrize(
    ("damage", "lost", "reason"),
    [
        (lambda text: text.replace("nsw MUL_rr", "nsw FUSED_MUL"), "crowded", "FUSED_MUL"),
        (lambda text: text.replace("nsw MUL_rr", "= ="), "crowded", "can't read this line"),
        (lambda text: text[: text.rindex("RET")], "huge", "cut short"),
        (lambda text: text[: text.rindex("\n---") + 1], "huge", "is missing"),
    ],
)
def test_a_damaged_function_costs_only_itself(text, saved, damage, lost, reason):
    whole, found = figures(predict(saved(text))), predict(saved(damage(text)))
    assert figures(found) == whole | {lost: None}
    assert [reason in r.outside for r in found.results if r.function == lost] == [True]


def test_the_spills_of_allocated_code_are_not_passed_off_as_a_prediction(toolchain, saved):
    clang = [toolchain("19").clang, "-target", "bpf", "-O2", "-S", "-o", "-"]
    late = ["-mllvm", "-stop-after=prologepilog", saved(SOURCE.replace(b"600", b"60"), "prog.c")]
    crowded = predict(saved(subprocess.check_output([*clang, *late]))).results[0]
    assert crowded.model is None
    assert "after register allocation" in crowded.outside


def test_a_file_from_another_release_says_so(text, saved):
    same, other = (predict(saved(text), llvm=llvm).results[0] for llvm in ("19", "22"))
    assert same.remarks == ()
    assert "selected by LLVM 19" in other.remarks[0]


def test_files_that_cannot_be_predicted_are_input_errors(text, saved):
    for content, options, cause in [
        (SOURCE, {}, "isn't machine IR"),
        (text.replace('triple = "bpf', 'triple = "x86_64'), {}, "not for BPF"),
        (text, {"cpu": "v1"}, "selected for v3"),
        (text, {"fix": "pairs"}, "before machine IR"),
    ]:
        with pytest.raises(InputError, match=cause):
            predict(saved(content), **options)


def test_check_names_the_first_pass_that_differs(saved):
    source = "void use(void *); void f(void) { { char a[40]; use(a); } { char b[24]; use(b); } }"
    flags = ["-mllvm", "-no-stack-coloring"]
    found = check(saved(source, "prog.c"), llvm="22", flags=flags, cache=False)
    assert found.results[0].disagreement.stage == "stack-coloring"
