import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpfcorpus import SOURCES
from bpfspill.core.inputs.database import read_database
from bpfspill.core.inputs.flags import sanitise_flags
from bpfspill.core.inputs.shell import split_command
from bpfspill.programs import stack
from bpfspill.system.errors import InputError

DATABASE = "compile_commands.json"
SPILLS_AT_V3 = "int table[100]; void f(char *out) { __builtin_memcpy(out, table, 200); }"


def entry(command, file="a.c", directory="."):
    form = "command" if isinstance(command, str) else "arguments"
    return {"directory": directory, "file": file, form: command}


def measured(project, *entries, **options):
    return stack(project(DATABASE, list(entries)), jobs=1, **{"cache": False, **options})


def test_both_forms_with_their_own_folders_and_flags(project, buffer):
    project("src dir/a.c", '#include "size.h"\n' + buffer(f="SIZE * SCALE"))
    project("src dir/inc/size.h", "#define SIZE 8")
    project("src dir/flags.rsp", '\ufeff-O2 "-DSCALE=(1 + 2)"\r\n')
    found = measured(
        project,
        entry(
            ["clang", "-target", "bpf", "-O2", "-Iinc", "-DSCALE=2", "-c", "a.c"], "a.c", "src dir"
        ),
        entry("cd 'src dir' && ccache clang-17 --target=bpfel -I inc @flags.rsp a.c 2>&1 >log"),
        entry("gcc -c host.c", "host.c"),
        entry("clang -O2 -c host.c", "host.c"),
    )
    assert [(r.input, r.real.stack) for r in found.results] == [
        ("src dir/a.c", s) for s in (24, 16)
    ]
    assert (found.failures, found.other_targets) == ([], 2)


@pytest.mark.parametrize(
    "script",
    [
        '/bin/sh -c "{}"',
        "bash -e -o pipefail -c 'cd . && {}'",
        'env A=1 sh -c "{}"',
        ["sh", "-ec", "{}"],
        "clang -c tool.c && {}",
        "set -e; mkdir -p out; {}; llvm-strip a.o",
    ],
    ids=str,
)
def test_a_compile_is_found_within_a_script(project, script):
    project("a.c", "")
    line = "clang -target bpf -O2 -c a.c"
    command = script.format(line) if isinstance(script, str) else [w.format(line) for w in script]
    (found,) = read_database(Path(project(DATABASE, [entry(command)]))).entries
    assert found.flags == ("-target", "bpf", "-O2")


def test_an_entry_with_no_level_is_not_optimised(project):
    project("a.c", "int f(int n) { return n; }")
    assert measured(project, entry("clang -target bpf -c a.c")).results[0].real.stack == 8


def test_the_file_keeps_its_spelling(project, buffer):
    project("a.c", buffer(f="sizeof __FILE__"))
    assert measured(project, entry("clang -target bpf -O2 a.c")).results[0].real.stack == 8


@pytest.mark.parametrize("release", ["14", "22", "23"])
def test_a_pipeline_has_the_hosts_front_end_and_llcs_cpu(project, buffer, release):
    project("a.c", "#ifdef __bpf__\n#error\n#endif\n" + buffer(f=640))
    command = "clang -O2 -g -emit-llvm -c a.c -o -| llc -march=bpf -mcpu v2 -filetype=obj -o a.o"
    (result,) = measured(project, entry(command), llvm=release).results
    assert (result.cpu, result.real.outcome, result.real.frame) == ("v2", "over-limit", 640)


def test_a_pipeline_through_opt(project):
    project("a.c", SPILLS_AT_V3)
    front = "clang -O2 -emit-llvm -Xclang -disable-llvm-passes -c a.c -o -"
    rest = "opt -O2 -mtriple=bpf-pc-linux | llvm-dis | llc -march=bpf -mcpu=v3"
    by_cpu = measured(project, entry(f"{front} | {rest}"), cpu="v1,v3").results
    assert [(result.cpu, result.real.spill > 0) for result in by_cpu] == [
        ("v3", True),
        ("v1", False),
    ]


def test_wrong_code_that_opt_makes_is_found(project):
    project("a.c", (SOURCES / "records-that-fit.c").read_text())
    front = "clang -target bpf -O2 -emit-llvm -Xclang -disable-llvm-passes -c a.c -o -"
    (result,) = measured(project, entry(f"{front} | opt -O2 | llc -march=bpf"), llvm="22").results
    assert result.real.outcome == "miscompile"


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("release", ["14", "22"])
def test_nothing_is_written_and_the_named_compiler_never_runs(project, buffer, release, cache):
    project("a.c", buffer(f=16))
    Path(project("clang", "#!/bin/sh\ntouch ran")).chmod(0o755)
    project("more.rsp", "-MJ a.json -Wp,-MMD,wp.d,-DKEPT")
    project("more.cfg", "# Outputs\n-ftime-trace")
    outputs = (
        "-o a.o -MD -MF a.d -MT a -MP -save-temps -fstack-usage -ftime-trace -g -gsplit-dwarf "
        "--serialize-diagnostics a.dia -fsave-optimization-record -save-stats --coverage -flto "
        "-fproc-stat-report=a.csv -Xclang -dependency-file -Xclang x.d -Xclang -fixit "
        "-mllvm -stats -mllvm -info-output-file -mllvm info -gen-cdb-fragment-path cdb "
        "-fdiagnostics-format=msvc -fno-show-column @more.rsp --config ./more.cfg"
    )
    project(DATABASE, [entry(f"./clang -target bpf -O2 {outputs} -c a.c")])
    before = {path: path.read_bytes() for path in Path().rglob("*")}
    for given_input, flags in (DATABASE, []), ("a.c", outputs.split()):
        (result,) = stack(given_input, llvm=release, flags=flags, jobs=1, cache=cache).results
        assert (result.real.frame, result.use.line) == (16, 2)
        assert "-DKEPT" in result.compile.flags
    assert {path: path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (7, "not a JSON object"),
        ({"file": "a.c", "command": "clang"}, 'no "directory"'),
        ({"file": "a.c", "directory": "."}, "neither"),
        (entry(["clang", 3]), "not a list of strings"),
        (entry([]), "empty"),
        (entry("to be filled in"), "names no compiler"),
        (entry('clang -target bpf "a.c'), 'stray " at column 19'),
        (entry("clang -target bpf gone.c", "gone.c"), "No such file"),
        (entry("clang -target bpf a.c", directory="gone"), "gone doesn't exist"),
        (entry("clang -target bpf @gone.rsp a.c"), "gone.rsp"),
        (entry("clang -target bpf @loop.rsp a.c"), "includes itself"),
        (entry("clang -target bpf a.c -include"), "lacks its value"),
        (entry("clang -target bpf $(cat flags) a.c"), "needs a shell"),
        (entry("clang -target bpf -fplugin=./p.so a.c"), "could run other code"),
        (entry("clang -target bpf -Xclang -load -Xclang p.so a.c"), "could run other code"),
        (entry("clang -target bpf -x cuda a.c"), "could run other code"),
        (entry("clang -emit-llvm a.c | sed s/a/b/ | llc -march=bpf"), "can't be replayed"),
        (entry("bpf-unknown-none-gcc -c a.c"), "give its object"),
        (entry("clang -cc1 -triple bpf -emit-obj b.c", "b.c"), "runs clang -cc1"),
        (entry("clang -E a.c | clang -target bpf -x c -c -"), "compiles for BPF in a step"),
        (entry("python3 wrap.py -- clang -target bpf -c a.c"), "compiles for BPF in a step"),
        (entry("clang -target $(TARGET) -c a.c"), "needs a shell"),
    ],
)
def test_a_broken_entry_is_named_and_costs_only_itself(project, record, cause):
    project("a.c", "")
    project("loop.rsp", "@loop.rsp")
    found = read_database(Path(project(DATABASE, [record, entry("clang -target bpf a.c")])))
    ((place, reason, *_),) = found.failures
    assert (place.startswith(f"{DATABASE}, entry 1"), len(found.entries)) == (True, 1)
    assert cause in reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [('[{"file": ', "line 1 column 11"), ("{}", "no list"), ("[" * 10**5, "not valid JSON")],
    ids=["cut", "object", "deep"],
)
def test_a_file_that_is_no_database(project, text, cause):
    with pytest.raises(InputError, match=cause):
        stack(project(DATABASE, text))


def test_a_database_with_no_bpf_in_it_is_no_pass(project):
    with pytest.raises(InputError, match="1 are for other targets"):
        measured(project, entry("gcc a.c"))


def test_values_are_not_taken_for_flags():
    kept = ["-include", "common.c", "-D", "-MD", "-mllvm", "-bpf-stack-size=1024", "-x", "c"]
    assert sanitise_flags([*kept, "a.c", "-c", "-oa.o"]) == tuple(kept)


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("cc -DA=1<<10 -DB=1|2 -DC=a&&b;", [["cc", "-DA=1<<10", "-DB=1|2", "-DC=a&&b;"]]),
        ("cc -DA=';' -I/o'b/x -I/o'b/y", [["cc", "-DA=';'", "-I/o'b/x", "-I/o'b/y"]]),
        (r'cc -DA=\"x\" "-DB=1 | 2" "|"', [["cc", '-DA="x"', "-DB=1 | 2", "|"]]),
        ("""cc '-DA="x y"' -DB='"z"' -I'a b'""", [["cc", '-DA="x y"', '-DB="z"', "-Ia b"]]),
        ("cd a; cc -o -| llc > log 2>&1", [["cd", "a"], ["cc", "-o", "-"], ["llc"]]),
    ],
)
def test_what_is_special_in_a_command(command, programs):
    assert split_command(command) == programs


def test_ir_for_a_host_is_measured_with_the_cpu_of_its_llc(project, buffer):
    project("a.c", buffer(f=640))
    compile_ir = entry("clang -target aarch64-linux-gnu -O2 -emit-llvm -c a.c")

    def cpus(*others, **options):
        results = measured(project, compile_ir, *others, **options).results
        assert {(result.real.outcome, result.real.stack) for result in results} == {
            ("over-limit", 640)
        }
        return [result.cpu for result in results]

    assert cpus() == ["v3"]
    project("Makefile", "all:\n\t$(LINK) a.bc -o - | $(LLC) -march=bpf -mcpu=v2 -o all\n")
    assert cpus() == ["v2"]
    assert cpus(flags=["-mcpu=v1"]) == cpus(cpu="v1") == ["v1"]
    assert cpus(entry("llc -march=bpf -mcpu=v4 a.bc", "a.bc")) == ["v4"]
    project("Makefile", "all:\n\t$(LLC) -march=bpf -mcpu=$(shell ./newest-cpu) a.bc\n")
    assert sorted(cpus()) == ["v1", "v3"]
    project("Makefile", "all:\n\tllc -march=bpfeb -mcpu=v1\n\tllc -march=bpfel -mcpu=v2\n")
    assert cpus() == ["v2"]


def test_a_leading_dot_is_part_of_the_spelling(project):
    project("a.c", "void use(char *); void f(void) { char b[8 * sizeof __FILE__]; use(b); }")
    (result,) = measured(project, entry("clang -target bpf -O2 -c ./a.c")).results
    assert result.real.stack == 8 * len("./a.c\0")


@given(st.lists(st.text(" \t'\"\\|&;<>$a2é-", max_size=6), min_size=1, max_size=6))
def test_quoted_words_come_back_whole(words):
    assert split_command(shlex.join(words)) == [words]


WORDS = st.sampled_from(
    [
        *shlex.split("clang llc opt gcc cd a.c a.c -target bpf --target=bpf -march=bpf | && -o -"),
        *shlex.split(
            "-emit-llvm -Xclang -mllvm -Wp, -MF @ @a.c @. --config --config=./a.c -mattr="
        ),
        *("", "'", "\\", ">", "\0", "\ud800", "x" * 300),
    ]
)
VALUES = st.recursive(st.none() | st.integers() | WORDS, st.lists, max_leaves=3)
RECORDS = VALUES | st.fixed_dictionaries(
    {"directory": st.just(".") | VALUES, "file": st.just("a.c") | VALUES},
    optional={
        "arguments": st.lists(WORDS, max_size=12) | VALUES,
        "command": st.lists(WORDS, max_size=12).map(" ".join) | VALUES,
    },
)


@settings(max_examples=250)
@given(st.lists(RECORDS, max_size=4))
def test_every_entry_is_accounted_for(tmp_path, records):
    (tmp_path / "a.c").write_text("")
    (tmp_path / DATABASE).write_text(json.dumps(records))
    found = read_database(tmp_path / DATABASE)
    assert len(found.entries) + len(found.failures) + found.other_targets == len(records)
    assert all(", entry " in failure.input and failure.reason for failure in found.failures)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_half_copy_in_a_pipeline(project, level):
    source = "struct s { _Alignas(16) char b[1280]; };\nvoid f(struct s *a) { a[0] = a[1]; }"
    project("a.c", source)
    (result,) = measured(project, entry(f"clang {level} -emit-llvm a.c | llc -march=bpf")).results
    assert str(*result.use.findings) == "a.c:2: a copy of 1280 bytes at alignment 16 moves only 640"
