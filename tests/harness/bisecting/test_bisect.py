import os

import pytest

from bpfspill.bisecting import bisect
from bpfspill.bisecting.report import bisection_data, bisection_parts
from bpfspill.report.document import Report
from bpfspill.report.render import render
from bpfspill.system.errors import InputError, ToolchainError
from bpfspill.system.files import cache_folder

ISSUE = "memcpy:512:ptr1:global4"
ISSUE_C = "int meow[128];\nvoid cpy(char *dest) { __builtin_memcpy(dest, meow, 512); }\n"
MOVE_C = "void shift(char *line) { __builtin_memmove(line, line + 3, 80); }\n"
BIG_C = "void use(void *);\nvoid big(void) { char room[600]; use(room); }\n"


@pytest.fixture
def only_installed(toolchain, tmp_path, monkeypatch):
    """Moves to a cache of its own, which holds just these releases."""

    def install(*releases):
        store = tmp_path / "cache" / "toolchains"
        store.mkdir(parents=True)
        for found in map(toolchain, releases):
            (store / found.spec).symlink_to(found.clang.parent.parent)
        (store.parent / "probes").symlink_to(cache_folder() / "probes")
        monkeypatch.setenv("BPFSPILL_CACHE", str(store.parent))

    return install


def majors(*versions):
    return [version.partition(".")[0] for version in versions]


def source(folder, text):
    (folder / "é t.c").write_text(text)
    return folder / "é t.c"


def test_the_issues_example_breaks_at_10(only_installed):
    only_installed("9", "10", "14", "22")
    found = bisect(ISSUE, "9", "22", cpu="v3", fetch=False)
    assert majors(*(trial.name for trial in found.trials)) == ["9", "22", "10"]
    assert majors(found.last_good, found.first_bad) == ["9", "10"]
    assert (found.boundary.cause, found.boundary.difference.stage) == ("code", "selection")


def test_offline_it_names_the_releases_it_lacks(only_installed, tmp_path, bpfspill):
    only_installed("9", "19", "22")
    offline = {**os.environ, "BPFSPILL_MIRROR": (tmp_path / "no-channel").as_uri()}
    path = source(tmp_path, ISSUE_C)
    ran = bpfspill("bisect", path, "--good", 9, "--bad", 22, "--format", "json", env=offline)
    assert ran.returncode == 0
    assert majors(ran.json["last_good"], ran.json["first_bad"]) == ["19", "22"]
    assert ran.json["flips"][0]["untested"] == ["20", "21"]
    assert "Only installed releases" in ran.json["notes"][0]
    assert ran.json["cause"] == "default"


def test_a_new_default_is_no_cause_where_the_code_changed(tmp_path):
    found = bisect(source(tmp_path, MOVE_C), llvm="19,23")
    assert found.boundary.before.results[0].cpu != found.boundary.after.results[0].cpu
    assert found.boundary.cause == "code"


def test_a_fault_may_take_both_a_new_default_and_new_code():
    found = bisect("memcpy:40:ptr1:global4", llvm="9,22")
    assert found.boundary.cause == "both"


def test_bad_is_the_fault_that_only_the_bad_end_has(tmp_path):
    found = bisect(source(tmp_path, MOVE_C + BIG_C), llvm="14,22,23")
    assert str(found.badness) == "over-limit in shift"
    assert majors(found.last_good, found.first_bad) == ["22", "23"]
    assert found.boundary.difference.function == "shift"


@pytest.mark.parametrize(
    ("meaning", "first_bad"),
    [
        ({"require": "ok"}, "10"),
        ({"outcome": "spills,libcall"}, "10"),
    ],
)
def test_the_meaning_of_bad_can_be_named(meaning, first_bad):
    found = bisect("memcpy:200:ptr1:global4", llvm="9,10,23", cpu="v3", **meaning)
    assert majors(found.first_bad) == [first_bad]


def test_a_stack_threshold_is_exceeded_and_not_just_met():
    def problem(limit):
        return bisect("memcpy:40:ptr1:global4", llvm="9,10", cpu="v3", stack_above=limit).problem

    assert problem(23) is None
    assert "the bad end" in problem(24)


def test_bad_can_be_a_disagreement_with_the_model(wrapped_clang):
    odd = wrapped_clang('argv += ["-mllvm", "-pre-RA-sched=fast"]')
    found = bisect("memcpy:16:ptr1:global4", llvm=["22", odd], disagreement=True)
    assert found.first_bad == str(odd)
    assert found.boundary.difference.stage == "schedule"


def test_every_flip_is_listed():
    found = bisect("memcpy:200:ptr1:global4", llvm="9,10,19,22,23", cpu="v3", all_flips=True)
    flips = bisection_data(found)["flips"]
    assert [(flip["before"]["outcome"], flip["after"]["outcome"]) for flip in flips] == [
        ("ok", "spills"),
        ("spills", "libcall"),
    ]
    assert majors(*(flip.after.name for flip in found.flips)) == ["10", "23"]


def test_untestable_toolchains_are_stepped_around_and_named(tmp_path):
    missing = str(tmp_path / "never-built")
    found = bisect("memmove:80:ptr1:self3", llvm=["19", "22", "14", missing, "23"], cpu="v4")
    assert majors(found.last_good, found.first_bad) == ["22", "23"]
    text = render(Report("", {}, bisection_parts(found)), "table")
    assert "has no -mcpu=v4" in text
    assert f"It may have come with {found.boundary.untested[0]}, {missing}" in text


def test_a_crash_hides_the_answer_unless_the_good_end_crashes_too():
    half_copy = "memcpy:1040:ptr16:ptr16"
    assert majors(bisect(half_copy, llvm="9,10,14").last_good) == ["10"]
    found = bisect(half_copy, llvm="23,10,14", cpu="v1")
    assert majors(found.last_good, *found.boundary.untested) == ["23", "10"]


def test_a_toolchain_with_two_names_is_compiled_with_once(toolchain, tmp_path):
    (tmp_path / "same").symlink_to(toolchain("22").clang.parent.parent)
    found = bisect("memmove:80:ptr1:self3", llvm=["22", tmp_path / "same", "23"])
    first, _, second = found.trials
    assert second.name == str(tmp_path / "same")
    assert second.results is first.results


@pytest.mark.parametrize(
    ("ends", "meaning", "message"),
    [
        ("23,22", {}, "the bad end, 22.1.0, is good"),
        ("23,23", {"good": "23", "bad": "23"}, "has no fault that the good end"),
        ("23,23", {"good": "23", "bad": "23", "outcome": "spills"}, "the good end"),
    ],
)
def test_both_ends_are_checked(ends, meaning, message):
    found = bisect("memmove:40:ptr1:self3", llvm=ends, **meaning)
    assert message in found.problem
    assert found.first_bad is None


def test_wrong_ends_exit_1(bpfspill):
    ran = bpfspill("bisect", "memset:16:ptr1:zero", "--good", 22, "--bad", 23)
    assert ran.returncode == 1
    assert "The ends aren't good and bad" in ran.stdout


def test_an_end_that_cant_be_tested_is_no_verdict(tmp_path):
    with pytest.raises(ToolchainError, match="nowhere"):
        bisect(ISSUE, tmp_path / "nowhere", "22")
    with pytest.raises(InputError, match="can't test"):
        bisect(source(tmp_path, "int f("), "22", "23")
    with pytest.raises(InputError, match="emits no function g"):
        bisect(source(tmp_path, MOVE_C), "22", "23", function="g")
    with pytest.raises(InputError, match="pattern"):
        bisect("memcpy:8,16:ptr1:ptr1", "22", "23")
    with pytest.raises(InputError, match="--good and --bad"):
        bisect(ISSUE, bad="22")
