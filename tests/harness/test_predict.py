"""`bpfspill predict`, and how sweeps are shown."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from bpfspill import InputError, predict

ISSUE = "memcpy:512:ptr1:global4"


def test_it_needs_no_compiler_and_no_cache(bpfspill, tmp_path):
    bare = {**os.environ, "PATH": "", "BPFSPILL_CACHE": str(tmp_path)}
    ran = bpfspill("predict", ISSUE.upper(), "--cpu", "v1,v3", "--format", "json", env=bare)
    assert [(r["model"]["outcome"], r["model"]["stack"]) for r in ran.json["results"]] == [
        ("ok", 0),
        ("over-limit", 968),
    ]
    assert "real" not in ran.json["results"][0]
    assert (ran.returncode, list(tmp_path.iterdir())) == (0, [])


def test_a_sweep_is_summarised_as_ranges(bpfspill):
    ran = bpfspill("predict", "memcpy:4..320/4:ptr1:global4")
    assert "ok to 36, spills from 40, over the limit from 288" in ran.stdout
    assert len(ran.stdout.splitlines()) == 3


def test_html_draws_a_heat_map_for_each_release_and_cpu(bpfspill):
    options = ["--llvm", "22,23", "--cpu", "v1,v3", "--format", "html"]
    page = bpfspill("predict", "memcpy:32..48/4:ptr1:global2,global4", *options).stdout
    assert page.count("<svg") == 4
    assert page.count("memcpy:40:ptr1:global4 to size 44: spills, stack 24") == 1


def test_workers_give_the_same_results_in_the_same_order():
    pattern = "memset:1..60:ptr1,ptr8:zero,byte"
    assert predict(pattern, jobs=2) == predict(pattern, jobs=1)


def test_a_newer_release_is_held_against_the_newest_profile():
    newest, newer = predict(ISSUE, llvm="23,99").results
    assert newer.model == newest.model
    assert (newest.notes, "newer than the model" in newer.notes[0]) == ((), True)


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        ("memcpy:x", {}, "bad case"),
        (ISSUE, {"llvm": "clang"}, "takes a release"),
        (ISSUE, {"llvm": 14, "cpu": "v4"}, "no -mcpu=v4"),
        ("memcpy:1..65536:ptr1:ptr1", {"llvm": "9..23", "cpu": "v1,v3"}, "limit for one run"),
    ],
)
def test_mistakes_are_input_errors(cases, options, cause):
    with pytest.raises(InputError, match=cause):
        predict(cases, **options)


def test_a_full_disk_is_a_system_failure():
    with Path("/dev/full").open("w") as full:
        argv = [sys.executable, "-m", "bpfspill", "predict", ISSUE]
        ran = subprocess.run(argv, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (ran.returncode, ran.stderr) == (3, "bpfspill: [Errno 28] No space left on device\n")
