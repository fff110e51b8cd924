"""Every command that judges a file gives it the same verdict."""

import os
import subprocess
import sys

import pytest

import bpfcorpus
from bpfspill import check, stack
from bpfspill.cli import main
from bpfspill.core.triage.badness import worst

FILES = {entry.input: entry for entry in bpfcorpus.entries() if ":" not in entry.input}
STAND_IN = "import sys; from bpfspill.cc.main import main; sys.exit(main())"
PASSING = ("ok", "spills")


@pytest.mark.parametrize("release", ["22", "23"])
@pytest.mark.parametrize("name", FILES)
def test_check_stack_bisect_and_the_stand_in_agree(toolchain, tmp_path, capsys, name, release):
    entry = FILES[name]
    path, cpu = str(entry.subject), entry.cpus[-1]
    options = {"llvm": release, "cpu": cpu, "flags": entry.flags, "jobs": 1}
    measured = stack(path, **options).results
    checked = check(path, **options).results
    assert {r.function: r.real for r in measured} == {
        r.function if len(measured) > 1 else measured[0].function: r.real for r in checked
    }
    outcome = worst(checked).real.outcome

    step = ["bisect", path, "--step", "--llvm", release, "--cpu", cpu, "--require", "ok,spills"]
    assert main([*step, "--", *entry.flags]) == int(outcome not in PASSING)
    assert outcome in capsys.readouterr().out

    words = ["--target=bpf", "-O2", f"-mcpu={cpu}", "-w", *entry.flags, "-c", path, "-o"]
    if name.endswith(".ll"):
        words = ["-Xclang", "-disable-llvm-passes", *words]
    ours, plain = tmp_path / "ours.o", tmp_path / "plain.o"
    env = {**os.environ, "BPFSPILL_CLANG": release, "TMPDIR": str(tmp_path)}
    ran = subprocess.run(
        [sys.executable, "-c", STAND_IN, *words, ours], env=env, capture_output=True
    )
    if outcome in PASSING:
        subprocess.run([toolchain(release).clang, *words, plain], check=True)
        assert (ran.returncode, ran.stderr, ours.read_bytes()) == (0, b"", plain.read_bytes())
    elif ran.returncode == 0:
        # It says what it changed, or warns of what only the kernel refuses.
        left = {result.real.outcome for result in stack(ours).results} - set(PASSING)
        assert ran.stderr
        assert not left or (left <= {"unloadable", "over-limit"} and b"warning" in ran.stderr)
    else:
        assert not ours.exists()
