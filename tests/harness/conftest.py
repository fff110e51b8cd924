import json
from pathlib import Path

import pytest

from bpfspill.cli import main
from bpfspill.core.inputs.entries import file_entry
from bpfspill.core.measure.measuring import measure
from bpfspill.core.measure.setup import Setup
from bpfspill.core.skipped import Skipped

HELPERS = "static long (*const fill)(void *, int) = (void *)1;\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into an empty working folder. A list is written as a database."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def write(name, content):
        path = Path(name).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture(scope="session")
def buffer():
    """C in which each named function has a local of the given size, one function a line."""

    def source(**sizes):
        return HELPERS + "".join(
            f"int {name}(void) {{ char room[{size}]; return fill(room, 0); }}\n"
            for name, size in sizes.items()
        )

    return source


@pytest.fixture
def command(capsys):
    """Runs `bpfspill stack` in this process, and gives its status and all that it printed."""

    def run(*words):
        status = main(["stack", "--jobs", "1", *map(str, words)])
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return status, out + err

    return run


@pytest.fixture
def measured(project):
    """Measures a source with a toolchain, or an object with none. Gives each function's use."""

    def uses(toolchain, content, flags=(), **options):
        entry = file_entry(Path(project("a.c" if toolchain else "a.o", content)))
        setup = Setup(toolchain.spec if toolchain else "", flags=tuple(flags), **options)
        found = measure(setup, [entry])[entry]
        if isinstance(found, Skipped):
            raise found.as_error()
        return [seen.use for seen in found.functions]

    return uses
