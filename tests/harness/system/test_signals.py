import os
import pty
import subprocess
import sys
import time

import psutil

BUSY_WORKERS = """
import os, signal
from bpfspill.system.signals import exit_on_sigterm, exit_status
from bpfspill.system.workers import open_workers

exit_on_sigterm()
try:
    with open_workers(2) as workers:
        for number, _ in workers.run(bytes, range(30_000_000, 40_000_000)):
            if number == 30_000_003:
                os.kill(os.getpid(), signal.SIGHUP)
except KeyboardInterrupt as stop:
    raise SystemExit(exit_status(stop))
"""


def test_workers_that_end_halfway_through_an_answer_leave_no_hang():
    ran = subprocess.run([sys.executable, "-c", BUSY_WORKERS], capture_output=True, timeout=60)
    assert (ran.returncode, ran.stderr) == (129, b"")


def test_a_closed_terminal_is_no_verdict(wrapped_clang, tmp_path):
    marker = tmp_path / "hanging"
    hang = f"if b'memcpy' in source: open({str(marker)!r}, 'w'); time.sleep(600)"
    words = ["check", "memcpy:8:ptr1:ptr1", "--llvm", str(wrapped_clang(before=hang))]
    terminal, its_other_end = pty.openpty()
    command = psutil.Popen(
        [sys.executable, "-m", "bpfspill", *words], preexec_fn=lambda: os.login_tty(its_other_end)
    )
    os.close(its_other_end)
    while command.poll() is None and not marker.exists():
        time.sleep(0.02)
    os.close(terminal)
    assert command.wait(timeout=60) == 129
