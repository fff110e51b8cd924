import json
import shutil
from pathlib import Path

import pytest

from bpfspill.programs import load_baseline
from bpfspill.system.errors import InputError

BASE = "base.json"


def database(root, *sizes):
    flags = ["clang", "-target", "bpf", "-O2", f"-I{root}/include", "-I/usr/include"]
    file = f"{root}/src/a.c"
    return [
        {"directory": f"{root}/build", "file": file, "arguments": [*flags, f"-DSIZE={size}", file]}
        for size in sizes
    ]


def test_a_baseline_works_in_another_checkout(project, buffer, command, tmp_path):
    first, second = Path.cwd(), tmp_path / "deeper" / "clone"
    project("src/a.c", buffer(f="SIZE"))
    project("build/compile_commands.json", database(first, 16, 200))
    assert command("build", "--save-baseline", BASE)[0] == 0
    assert '"/' not in Path(BASE).read_text().replace('"-I', '"')
    shutil.copytree(first, second)
    project(second / "build/compile_commands.json", database(second, 200, 16))
    status, out = command(second / "build", "--baseline", BASE)
    assert (status, "0 regressions" in out, "2 the same" in out) == (0, True, True)
    project(second / "src/a.c", buffer(f="SIZE + 8"))
    status, out = command(second / "build", "--baseline", BASE, "--format", "json")
    differences = json.loads(out)["baseline"]["differences"]
    grown = [(each["before"]["stack"], each["after"]["stack"]) for each in differences]
    assert (status, grown) == (1, [(200, 208), (16, 24)])


def test_growth_tolerance_and_share(project, buffer, command):
    command(project("a.c", buffer(grows=96, shrinks=96, goes=8)), "--save-baseline", BASE)
    project("a.c", buffer(grows=112, shrinks=8, comes=256))
    status, out = command("a.c", "--baseline", BASE, "--format", "markdown")
    assert (status, out.startswith("### Against the baseline: 1 regression\n")) == (1, True)
    rows = [line.replace(" ", "") for line in out.splitlines() if line.startswith("| a.c")]
    assert rows == [
        "|a.c|grows|96|112|worse|",
        "|a.c|comes|-|256|appears|",
        "|a.c|goes|8|-|vanishes|",
        "|a.c|shrinks|96|8|better|",
    ]
    gate = "a.c", "--baseline", BASE, "--tolerance", 16, "--max-share"
    assert (command(*gate, "50%")[0], command(*gate, "49")[0]) == (0, 1)


def test_other_flags_and_another_release_are_still_compared(project, buffer, command):
    project("a.c", buffer(f="SIZE"))
    command("a.c", "--llvm", 19, "--save-baseline", BASE, "--", "-DSIZE=8")
    assert command("a.c", "--baseline", BASE, "--", "-DSIZE=16")[0] == 1


def test_a_baseline_of_other_files_is_no_pass(project, buffer, command):
    command(project("a.c", buffer(f=8)), "--save-baseline", BASE)
    status, out = command(project("b.c", buffer(f=8)), "--baseline", BASE)
    assert (status, "none of the files" in out) == (2, True)


def test_saving_loses_nothing(project, buffer, command):
    command(project("a.c", buffer(f=8)), "--save-baseline", BASE)
    saved = Path(BASE).read_text()
    assert command("a.c", project("bad.c", "oops"), "--save-baseline", BASE)[0] == 2
    assert command("a.c", "--save-baseline", "bad.c")[0] == 2
    assert (Path(BASE).read_text(), Path("bad.c").read_text()) == (saved, "oops")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("]\n}", "", "is damaged: Expecting"),
        ('"format": 1', '"format": 2', "has format 2"),
        ('"kind"', '"sort"', "not a baseline"),
        ('"stack": 8', '"stack": "8"', 'compile 1: "stack"'),
        ('"stack": 8', '"stack": -8', "impossible"),
        ('"ok"', '"fine"', "impossible"),
        ('"functions"', '"function"', '"functions" is missing'),
    ],
)
def test_a_damaged_baseline_is_refused(project, buffer, command, old, new, cause):
    command(project("a.c", buffer(f=8)), "--save-baseline", BASE)
    project(BASE, Path(BASE).read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_baseline(Path(BASE))
