import os
import shutil
import sys

import psutil
import pytest

from bpfspill.llvm.formats.diagnostics import death_of
from bpfspill.system.errors import ToolchainError
from bpfspill.system.process import run


def python(code, **limits):
    return run([sys.executable, "-S", "-c", code], **limits)


def test_a_hang_is_stopped_with_its_children(tmp_path):
    record = tmp_path / "pid"
    finished = run(["sh", "-c", 'sleep 600 & echo $! > "$0"; wait', record], timeout=0.5)
    assert finished.exceeded == "time"
    grandchild = int(record.read_text())
    assert not psutil.pid_exists(grandchild) or psutil.Process(grandchild).status() == "zombie"


def test_a_flood_is_stopped_and_not_kept():
    code = "import sys, time\nwhile True: sys.stderr.write('x' * 65536); time.sleep(0.001)"
    finished = python(code, max_output=1 << 20)
    assert finished.exceeded == "output"
    assert len(finished.stderr) <= 1 << 16


def test_a_memory_hog_is_stopped():
    finished = python(
        "import time; kept = b'x' * (200 << 20); time.sleep(60)", max_memory=100 << 20
    )
    assert death_of(finished).cause == "stopped at the memory limit"


def test_output_after_invalid_utf8_is_kept():
    assert python(r"import os; os.write(2, b'a\xff\xfeb')").stderr == "a��b"


def test_a_missing_program_is_a_toolchain_error(tmp_path):
    with pytest.raises(ToolchainError, match="can't run"):
        run([tmp_path / "clang"])


def test_failing_on_a_full_disk_is_no_crash(monkeypatch):
    usage = shutil.disk_usage(os.curdir)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
    with pytest.raises(ToolchainError, match="is full"):
        run(["false"])
