"""A real Dask scheduler and workers, on loopback."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest

from bpfcorpus import Entry
from bpfspill import ToolchainError, check, fuzz
from bpfspill.llvm.toolchains.store import store_folder
from bpfspill.nightly.api import nightly
from bpfspill.system import cluster

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def address_and_workers(tmp_path, toolchain):
    """Each worker has a working folder and a cache of its own."""
    scheduler = distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", processes=True
    )
    workers = []
    for name in ("a", "b"):
        own = tmp_path / name / "toolchains"
        own.mkdir(parents=True)
        (own / "22.1.0").symlink_to(store_folder() / toolchain("22").version)
        argv = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        workers.append(
            subprocess.Popen(
                [*argv, *LOOPBACK, "--nthreads", "1", "--no-nanny"],
                cwd=own.parent,
                env={**os.environ, "BPFSPILL_CACHE": str(own.parent), "TMPDIR": str(own.parent)},
                stderr=subprocess.DEVNULL,
            )
        )
    try:
        scheduler.wait_for_workers(2, timeout=120)
        yield scheduler.scheduler_address, workers
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
        scheduler.close()


def test_results_equal_the_local_ones_also_when_a_worker_is_killed(
    address_and_workers, tmp_path, monkeypatch
):
    address, workers = address_and_workers
    monkeypatch.chdir(tmp_path)
    (tmp_path / "size.h").write_text("#define SIZE 40\n")
    (tmp_path / "t.c").write_text(
        "#include <size.h>\nint m[10]; void f(char *d) { __builtin_memcpy(d, m, SIZE); }"
    )
    inputs, options = ["memcpy:1..60:ptr1:global4", "t.c"], {"flags": ["-I."], "cache": False}
    with ThreadPoolExecutor() as threads:
        remote = threads.submit(check, inputs, scheduler=address, **options)
        # A worker probes its toolchain when its first batch arrives.
        while not remote.done() and not (tmp_path / "a" / "probes").exists():
            time.sleep(0.005)
        assert not remote.done()
        workers[0].kill()
        assert remote.result() == check(inputs, jobs=1, **options)
    assert len(remote.result().results) == 61

    search = {"seed": 1, "rounds": 1, "llvm": 22, "cpu": "v3", "fix": "none", "corpus": False}
    there, here = (
        [(f.kind, f.case) for f in fuzz(out=tmp_path / name, **search, **where).findings]
        for name, where in (("there", {"scheduler": address}), ("here", {"jobs": 1}))
    )
    assert there == here != []

    scope = {"cpu": "v3", "fix": "none", "sweep": "memcpy:40:ptr1:global4", "seconds": 0}
    corpus = [Entry("move-fixed.c", "", cpus=("v3",))]
    there, here = (
        nightly(tmp_path / "night", llvm=22, corpus=corpus, cache=False, **scope, **where)[0].cells
        for where in ({"scheduler": address}, {"jobs": 1})
    )
    assert there == here


def test_a_scheduler_that_does_not_answer_is_a_system_failure(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ToolchainError, match="can't reach the Dask scheduler"):
            check("memcpy:8:ptr1:ptr1", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
