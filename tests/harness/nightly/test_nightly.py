"""Each kind of difference, planted in a real compiler, and the files that a night leaves."""

import json
import os
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from bpfcorpus import Entry
from bpfspill import InputError
from bpfspill.nightly.api import accept, nightly

SPILLER = Entry("memcpy:40:ptr1:global4", "", cpus=("v3",), fault="scatter spill")
SMALL = ["--llvm", "22", "--cpu", "v3", "--fix", "none", "--no-corpus", "--seconds", "0"]


def night(out, llvm, corpus=(SPILLER,), sweep="memcpy:64:ptr8:ptr8"):
    options = {"cpu": "v3", "fix": "none", "seconds": 0, "jobs": 1}
    return nightly(out, llvm=llvm, corpus=corpus, sweep=sweep, **options)[0]


def kinds(found):
    return [(difference.kind, difference.topic) for difference in found.differences]


def with_option(wrapped_clang, option):
    return wrapped_clang(before=f"argv += ['-mllvm', {option!r}]")


def test_a_known_fault_does_not_fail_the_night(tmp_path):
    found = night(tmp_path, "22")
    assert (kinds(found), found.exit_status) == ([("known-fault", "scatter spill")], 0)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["format"], results["passed"], len(results["results"])) == (1, True, 2)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().attrib["failures"] == "0"
    assert "| scatter spill | yes" in (tmp_path / "summary.md").read_text()


def test_a_planted_regression_arrives_shrunk_and_bisected(tmp_path, wrapped_clang):
    clang = wrapped_clang(before="source = source.replace(b'_memcpy', b'_memmove')")
    found = night(tmp_path, clang, corpus=False, sweep="memcpy:288:ptr8:ptr8")
    (regression,) = found.failures
    assert (regression.kind, found.exit_status) == ("regression", 1)
    assert regression.shrunk == "memcpy:10:ptr1:ptr1"
    assert (regression.last_good, regression.first_bad) == ("22.1.0", str(clang))


def test_a_planted_fix_fails_the_night_until_it_is_accepted(tmp_path, wrapped_clang):
    clang = with_option(wrapped_clang, "-pre-RA-sched=fast")
    found = night(tmp_path, clang, sweep=SPILLER.input)
    assert (kinds(found), found.exit_status) == ([("fixed", "scatter spill")], 1)
    with pytest.raises(InputError, match="no difference that can be accepted"):
        accept(tmp_path, ["0badc0de"])
    accept(tmp_path, [found.failures[0].id])
    after = night(tmp_path, [clang, "22"], sweep=SPILLER.input)
    assert (kinds(after), after.exit_status) == ([("known-fault", "scatter spill")], 0)
    assert "Accepted: fixed on" in (tmp_path / "summary.md").read_text()


def test_a_call_in_place_of_a_spill_is_no_fix(tmp_path, wrapped_clang):
    clang = wrapped_clang(before="source = source.replace(b'_src, 40)', b'_src, 4000)')")
    assert [kind for kind, _ in kinds(night(tmp_path, clang))] == ["regression"]


def test_a_planted_model_error_is_drift(tmp_path, monkeypatch):
    from bpfspill.core.compare import predictions

    def wrong(case, profile, limit, right=predictions.predict):
        found = right(case, profile, limit)
        return found._replace(figures=found.figures._replace(stack=found.figures.stack + 8))

    monkeypatch.setattr(predictions, "predict", wrong)
    options = {"cpu": "v3", "fix": "none", "seconds": 0, "jobs": 1, "cache": False}
    found, _ = nightly(tmp_path, llvm=22, corpus=[SPILLER], sweep=SPILLER.input, **options)
    assert (kinds(found), found.exit_status) == ([("model-drift", "the model's frame")], 1)


def test_a_missing_toolchain_is_infrastructure_and_the_others_run(tmp_path):
    odd = str(tmp_path / "<b>no & such\x01|clang")
    found = night(tmp_path, [odd, "22"])
    assert kinds(found) == [("infrastructure", "unavailable"), ("known-fault", "scatter spill")]
    assert found.exit_status == 3
    error = ElementTree.parse(tmp_path / "junit.xml").find(".//error")
    assert "<b>no & such" in error.attrib["message"]
    for name in ("index.html", "summary.md"):
        assert "<b>no" not in (tmp_path / name).read_text()


def test_fuzzing_finds_only_what_the_corpus_knows(tmp_path):
    options = {"cpu": "v3", "fix": "none", "corpus": False, "sweep": SPILLER.input}
    found, _ = nightly(tmp_path, llvm=23, seconds=3, seed=1, jobs=1, **options)
    assert found.campaign.findings
    assert found.failures == []


def test_damaged_files_are_named_and_kept(tmp_path, caplog):
    night(tmp_path, "22")
    (record,) = (tmp_path / "history").iterdir()
    record.write_text('{"format": 1, "started"')
    night(tmp_path, "22")
    assert record.name in caplog.text
    assert record.read_text() == '{"format": 1, "started"'
    (tmp_path / "expectations.json").write_text('{"format": 1, "known": {"k": {"9": {"f": "?"}}}}')
    with pytest.raises(InputError, match=r"expectations\.json can't be read"):
        night(tmp_path, "22")


def test_two_runs_at_once_both_enter_the_history(tmp_path):
    argv = [sys.executable, "-m", "bpfspill", "nightly", "--out", tmp_path, *SMALL, "--sweep"]
    runs = [subprocess.Popen([*argv, f"memcpy:8..{last}:ptr8:ptr8"]) for last in (12, 13)]
    assert [run.wait() for run in runs] == [0, 0]
    counts = [json.loads(path.read_text())["verdicts"] for path in (tmp_path / "history").iterdir()]
    assert sorted(counts) == [5, 6]
    verdicts = json.loads((tmp_path / "results.json").read_text())["verdicts"]
    assert f"{verdicts} verdicts" in (tmp_path / "summary.md").read_text()


def test_a_killed_run_resumes(tmp_path, wrapped_clang):
    log, hold = tmp_path / "compiles", tmp_path / "hold"
    clang = wrapped_clang(
        before=f"if b'f0_dst' in source:\n"
        f"    print(*[a for a in argv if '-mcpu' in a], file=open({str(log)!r}, 'a'), flush=True)\n"
        f"    while '-mcpu=v3' in argv and os.path.exists({str(hold)!r}): time.sleep(0.05)"
    )
    argv = [sys.executable, "-m", "bpfspill", "nightly", "--out", tmp_path / "out", *SMALL]
    argv += ["--llvm", clang, "--cpu", "v1,v3", "--jobs", "1", "--sweep", "memcpy:8:ptr8:ptr8"]
    hold.touch()
    killed = subprocess.Popen(argv, env={**os.environ, "TMPDIR": str(tmp_path)})
    while killed.poll() is None and not (log.exists() and "v3" in log.read_text()):
        time.sleep(0.02)
    killed.kill()
    killed.wait()
    hold.unlink()
    log.write_text("")
    assert subprocess.run(argv, check=False).returncode == 0
    assert set(log.read_text().split()) == {"-mcpu=v3"}
    assert json.loads((tmp_path / "out" / "results.json").read_text())["verdicts"] == 2
