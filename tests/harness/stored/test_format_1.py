"""Files that release 0.1.0 wrote. They keep their meaning in every later release."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("format-1")
NIGHT = "--llvm 22 --cpu v3 --no-corpus --seconds 0 --jobs 1 --sweep memcpy:48,480:ptr1:global4"


@pytest.mark.parametrize(("extra", "status"), [(0, 0), (16, 1)])
def test_a_baseline(bpfspill, extra, status):
    words = "gate/relay.c --llvm 22 --baseline gate/baseline.json --format json".split()  # noqa: SIM905
    ran = bpfspill("stack", *words, "--", f"-DEXTRA={extra}", cwd=STORED)
    worse = {d["function"] for d in ran.json["baseline"]["differences"] if d["trend"] == "worse"}
    assert (ran.returncode, worse) == (status, {"peek", "relay"} if extra else set())


@pytest.mark.parametrize("path", sorted(STORED.glob("findings/*.json")), ids=lambda path: path.stem)
def test_a_finding_replays(bpfspill, path):
    assert bpfspill("fuzz", "--replay", path).returncode == 1


def test_a_finding_is_gone_on_a_release_without_its_fault(bpfspill):
    (path,) = STORED.glob("findings/libcall-silent-call-*")
    assert bpfspill("fuzz", "--replay", path, "--llvm", 22).returncode == 0


def test_a_night_goes_on_from_its_history_and_expectations(bpfspill, tmp_path):
    out = shutil.copytree(STORED / "night", tmp_path / "night")
    before = {
        path: path.read_bytes() for path in [out / "expectations.json", *out.glob("history/*")]
    }
    assert bpfspill("nightly", "--out", out, *NIGHT.split()).returncode == 0
    assert all(path.read_bytes() == content for path, content in before.items())
    assert "Nothing changed" in (out / "summary.md").read_text()
    results = json.loads((out / "results.json").read_text())["results"]
    assert "over-limit 904" in {result["known"] for result in results}


def test_the_last_nights_results_can_be_accepted(bpfspill, tmp_path):
    out = shutil.copytree(STORED / "night", tmp_path / "night")
    (out / "expectations.json").unlink()
    assert bpfspill("nightly", "--out", out, "--accept", "all").returncode == 0
    stored = (folder / "expectations.json" for folder in (out, STORED / "night"))
    ours, theirs = (json.loads(path.read_text())["known"] for path in stored)
    assert ours == theirs
