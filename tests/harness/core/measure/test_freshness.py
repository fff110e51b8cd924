from pathlib import Path

import pytest

from bpfspill.core.measure import stacks
from bpfspill.programs import stack

FLAGS = ["-Ifirst", "-Ilater", "-isystem", "system dir"]


@pytest.fixture
def run(monkeypatch):
    """Gives the stack of the one function in src/a.c, and whether it had to be compiled."""
    compiles = []
    measure = stacks.measure
    monkeypatch.setattr(stacks, "measure", lambda *job: compiles.append(job) or measure(*job))

    def measured(*flags, **options):
        compiles.clear()
        (result,) = stack("src/a.c", flags=[*FLAGS, *flags], jobs=1, **options).results
        return result.real.stack, bool(compiles)

    return measured


@pytest.mark.parametrize(
    ("include", "changed"),
    [
        ("#include <sub/size.h>", "system dir/sub/size.h"),
        ("#include <sub/size.h>", "first/sub/size.h"),
        ('#include "sub/size.h"', "src/sub/size.h"),
        ('#define NAME "sub/size.h"\n#include NAME', "src/sub/size.h"),
        ("#define NAME <sub/size.h>\n#include NAME", "later/sub/size.h"),
        (
            "#if __has_include(<new.h>)\n#define SIZE 80\n#else\n#define SIZE 16\n#endif",
            "later/new.h",
        ),
    ],
)
def test_a_changed_or_shadowing_header_is_noticed(project, buffer, run, include, changed):
    project("src/a.c", f"{include}\n{buffer(f='SIZE')}")
    project("system dir/sub/size.h", "#define SIZE 16")
    assert run() == (16, True)
    project("src/unrelated.o", "")
    assert run() == (16, False)
    project(changed, "#define SIZE 80")
    assert run() == (80, True)


def test_flags_compilers_and_the_environment_are_noticed(project, buffer, run, monkeypatch):
    project("src/a.c", "#include <size.h>\n" + buffer(f="SIZE + MORE + __clang_major__ / 23 * 8"))
    for folder, size in ("one", 16), ("two", 32):
        project(f"{folder}/size.h", f"#define SIZE {size}")
    monkeypatch.setenv("CPATH", "one")
    project("flags", "-DMORE=0")
    assert [run("@flags"), run("@flags")] == [(16, True), (16, False)]
    assert run("@flags", llvm=23) == (24, True)
    project("flags", "-DMORE=64")
    assert run("@flags") == (80, True)
    monkeypatch.setenv("CPATH", "two")
    assert run("@flags") == (96, True)
    assert run("@flags", cache=False) == (96, True)


@pytest.mark.parametrize("fix", ["none", "pairs"])
def test_a_failed_build_is_cached_with_its_headers(project, buffer, run, fix):
    project("src/a.c", buffer(f="SIZE"))
    project("later/size.h", "#define SIZE 600")
    assert [run("-include", "size.h", fix=fix) for _ in range(2)] == [(600, True), (600, False)]
    project("size.h", "#define SIZE 8")
    assert run("-include", "size.h", fix=fix) == (8, True)


def test_a_file_edited_during_its_compile_is_not_cached(project, buffer, run, monkeypatch):
    project("src/a.c", buffer(f=16))
    measure = stacks.measure

    def edited_meanwhile(*job):
        answer = measure(*job)
        Path("src/a.c").write_text(buffer(f=80))
        return answer

    monkeypatch.setattr(stacks, "measure", edited_meanwhile)
    assert [run(), run()] == [(16, True), (80, True)]
