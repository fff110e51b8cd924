import json
import subprocess
import sys
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from bpfspill.toolchains import resolve

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def toolchain():
    """Gives a real release by its number, fetched on first use."""
    return cache(resolve)


class Ran(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture(scope="session")
def bpfspill():
    """Runs the command as a user would. No run may end in a traceback."""

    def run(*words, **options):
        argv = [sys.executable, "-m", "bpfspill", *map(str, words)]
        done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return Ran(argv, done.returncode, done.stdout, done.stderr)

    return run
