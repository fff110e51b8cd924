import os
import socket
import subprocess
import sys
import time

import pytest

INSTALL = [sys.executable, "-m", "bpfspill", "toolchains", "install", "23"]


@pytest.fixture
def empty_cache(tmp_path):
    return {**os.environ, "BPFSPILL_CACHE": str(tmp_path)}


@pytest.fixture
def dead_mirror():
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        port = bound_but_not_listening.getsockname()[1]
        yield {"BPFSPILL_MIRROR": f"http://user:secret@127.0.0.1:{port}/conda-forge"}


def test_no_network_is_one_line_and_status_3(bpfspill, empty_cache, dead_mirror):
    ran = bpfspill("check", "memcpy:8:ptr1:ptr1", env=empty_cache | dead_mirror)
    assert ran.returncode == 3
    assert len(ran.stderr.splitlines()) == 1
    assert "BPFSPILL_MIRROR" in ran.stderr
    assert "secret" not in ran.stderr


def test_killed_and_concurrent_installs_then_offline_use_and_removal(
    bpfspill, empty_cache, dead_mirror, tmp_path
):
    def listed(env):
        return [
            t["llvm"]
            for t in bpfspill("toolchains", "--format", "json", env=env).json["toolchains"]
        ]

    killed = subprocess.Popen(INSTALL, env=empty_cache, stderr=subprocess.DEVNULL)
    while killed.poll() is None and not list(tmp_path.glob("toolchains/.*.partial/*")):
        time.sleep(0.01)
    killed.kill()
    assert killed.wait() < 0
    assert listed(empty_cache) == []

    rivals = [subprocess.Popen(INSTALL, env=empty_cache) for _ in range(2)]
    assert [rival.wait() for rival in rivals] == [0, 0]
    assert not list(tmp_path.glob("toolchains/.*.partial"))

    offline = empty_cache | dead_mirror
    assert [version[:3] for version in listed(offline)] == ["23."]
    assert bpfspill("check", "memcpy:8:ptr1:ptr1", "--llvm", "23", env=offline).returncode == 0
    assert bpfspill("toolchains", "remove", "23", env=offline).returncode == 0
    assert listed(offline) == []


def test_a_release_that_does_not_exist_lists_those_that_do(bpfspill):
    ran = bpfspill("toolchains", "install", "22.99")
    assert ran.returncode == 3
    assert "22.1.0" in ran.stderr
