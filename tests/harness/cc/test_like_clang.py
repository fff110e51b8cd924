import json
import os
import shutil
import subprocess
import sys

import pytest

from bpfcorpus import SOURCES
from bpfspill.llvm.arguments import Arguments
from bpfspill.llvm.arguments.response_files import expand_response_files

HALF_COPY = """#include "size.h"
struct s { char b[SIZE]; } __attribute__((aligned(16)));
void f(struct s *d, struct s *s) { int unused; *d = *s; }
"""

# It makes IR too large to be measured in any case.
FILLER = f'const char filler[] = "{"x" * 250_000}";'


@pytest.mark.parametrize(
    "words",
    [
        ["--version"],
        ["-E", "t.c"],
        ["-M", "t.c"],
        ["-S", "fine.c", "-o", "-"],
        ["-c", "-emit-llvm", "fine.c", "-o", "-"],
        ["-c", "-o", "-", "--", "fine.c"],
        ["-c", "-o", "/dev/null", "--", "fine.c"],
        ["-c", "missing.c"],
        ["-c", "t.c", "-o", "missing/t.o"],
        ["-c", "t.c", "fine.c", "-o", "both.o"],
        ["-c", "-Dmeow=+", "t.c"],
        ["--target=x86_64-linux-gnu", "-mcpu=", "-c", "t.c", "-o", "-"],
    ],
    ids=" ".join,
)
def test_it_answers_as_clang_does(shop, words):
    ours, theirs = shop.cc(*words), shop.clang(*words)
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        theirs.returncode,
        theirs.stdout,
        theirs.stderr,
    )


# Clang alone crashes on 10, is silently wrong on 19, and refuses the longer copy on 22.
@pytest.mark.parametrize(("release", "size"), [("10", 1280), ("19", 1280), ("22", 4096)])
def test_warnings_come_once_and_dependencies_are_written(shop, release, size):
    shop.write("size.h", f"#define SIZE {size}\n")
    shop.write("f.c", HALF_COPY)
    words = ("-Wall", "-MMD", "-c", "f.c", "-o", "out.o")
    done = shop.cc(*words, release=release, env={"TMPDIR": str(shop.folder)})
    assert done.returncode == 0 and "error" not in done.stderr
    assert done.stderr.count("unused variable") == 1
    assert shop.read("out.d") == b"out.o: f.c size.h\n"
    assert shop.stacks("out.o") == {"f": 0}
    assert not list(shop.folder.glob("f-*")), "the crash's reproducer is left"


def test_split_debug_info_leaves_no_stray_file(shop):
    assert shop.cc("-g", "-gsplit-dwarf", "-c", "t.c").returncode == 0
    assert {path.stem for path in shop.folder.iterdir()} == {"t", "host", "fine"}
    assert b"-.dwo" not in shop.read("t.o") and b".debug_info" in shop.read("t.o")


def test_stack_usage_is_the_fixed_one(shop):
    assert shop.cc("-c", "-fstack-usage", "t.c").returncode == 0
    assert shop.read("t.su") == b"t.c:cpy\t0\tstatic\n"


def test_assembly_is_fixed(shop):
    assert shop.cc("-S", "t.c").returncode == 0
    assert b"r10" not in shop.read("t.s") and shop.read("t.s").count(b"*(u8 *)") == 1024


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["--target=bpf", "-S"], {}),
        (["--target=bpf", "-c", "-g"], {}),
        (["--target=bpf", "-c", "-flto"], {}),
        (["-c"], {"BPFSPILL_HOST_IR": "1"}),
    ],
)
def test_ir_is_fixed_for_an_llc_whose_cpu_is_unknown(shop, words, env):
    ir = shop.run(shop.program, "-O2", "-emit-llvm", *words, "host.c", "-o", "-", env=env).stdout
    llc = [shop.toolchain("22").llc, "-march=bpf", "-mcpu=v3", "-filetype=obj"]
    assert shop.stacks(shop.run(*llc, input=ir).stdout) == {"cpy": 0}


@pytest.mark.parametrize(
    ("statement", "status", "said"),
    [
        ("__builtin_memcpy(d, m, 400)", 0, "expanded memcpy"),
        ("__builtin_memset(d, 1, 200)", 0, "expanded memset"),
        ("__builtin_memcpy(d, m, n)", 1, "length is not a constant"),
        ("*d = (__int128)n * n >> 70", 0, "wrote out __multi3"),
        ("*d = __builtin_strlen(d)", 1, "calls strlen"),
        ("__builtin_memset(d, 1, 100)", 0, ""),
    ],
)
def test_large_ir_gets_a_backend_run_where_that_may_matter(shop, statement, status, said):
    shop.write("f.c", f"{FILLER} int m[100]; void f(char *d, long n) {{ {statement}; }}")
    done = shop.cc("-c", "-emit-llvm", "f.c", release="22" if "400" in statement else "23")
    assert done.returncode == status and (said in done.stderr if said else not done.stderr)


def test_saves_that_llc_would_not_report_are_seen_in_large_ir(shop):
    shop.write("f.c", FILLER + (SOURCES / "fastcall-hidden-spills.c").read_text())
    assert "'tally'" in shop.cc("-c", "-emit-llvm", "f.c").stderr


def test_standard_input_and_an_inherited_descriptor(shop):
    """As bpf2go does it, the dependencies go to a pipe."""
    reader, writer = os.pipe()
    words = ("-x", "c", "-c", "-", "-o", "/dev/stdout", "-MD", "-MT", "out", f"-MF/dev/fd/{writer}")
    done = shop.cc(*words, input=shop.read("t.c"), pass_fds=[writer])
    os.close(writer)
    assert shop.stacks(done.stdout) == {"cpy": 0}
    with os.fdopen(reader) as dependencies:
        assert dependencies.read().count("out:") == 1


def test_several_sources_in_a_response_file(shop):
    shop.write("bad.c", "int broken(\n")
    (shop.folder / "t.c").rename(shop.folder / "é t.c")
    shop.write("inner", "'é t.c'\r\n")
    shop.write("outer", "\ufeff-c bad.c @inner fine.c")
    assert shop.cc("@outer").returncode == 1
    assert (shop.stacks("é t.o"), shop.stacks("fine.o")) == ({"cpy": 0}, {"fine": 0})


def test_response_files_are_split_as_clang_splits_them(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    shop.write("words", """-DA="a b" '-DB=c\\'d' -DC=e\\ f\t-DD="g'h"i""")
    words = ("-E", "-P", "-xc", "-")
    expected = shop.clang("@words", *words, input=b"A\nC\n").stdout
    assert expand_response_files(["@words"]) == ["-DA=a b", "-DB=c'd", "-DC=e f", "-DD=g'hi"]
    assert expected == b"a b\ne f\n"


@pytest.mark.parametrize(
    ("words", "inputs", "output"),
    [
        ("-c -include x.c -MT y.c dir/a.bpf.c", ["dir/a.bpf.c"], "a.bpf.o"),
        ("-c --system-header-prefix linux a.c", ["a.c"], "a.o"),
        ("-S -emit-llvm a.c", ["a.c"], "a.ll"),
        ("-c a.c -ofirst --output=second", ["a.c"], "second"),
        ("-c -Xclang -o -working-directory /w -- -a.c", ["-a.c"], "/w/-a.o"),
    ],
)
def test_inputs_and_output_are_found(words, inputs, output):
    command = Arguments(words.split())
    assert (command.inputs, command.output) == (inputs, output)


@pytest.mark.parametrize(
    ("env", "status", "cause"),
    [
        ({"BPFSPILL_CLANG": "no-such-clang"}, 3, "no compiler 'no-such-clang'"),
        ({"BPFSPILL_CLANG": "19,22"}, 2, "names 2 toolchains"),
        ({"BPFSPILL_ALLOW_CALLS": "memcyp"}, 2, "has 'memcyp'"),
        ({"BPFSPILL_STACK_BUDGET": "-1"}, 2, "takes a number of bytes"),
        ({"BPFSPILL_LINUX": "new"}, 2, "no version of Linux"),
        ({"BPFSPILL_RECORD_ONLY": "yes"}, 2, "takes 1 or 0"),
        ({"BPFSPILL_COMPILE_COMMANDS": "fine.c"}, 2, "is not a compilation database"),
    ],
)
def test_a_bad_setting_is_one_line(shop, env, status, cause):
    done = shop.cc("-c", "t.c", env=env)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1) and cause in done.stderr
    assert shop.read("fine.c").startswith(b"void fine")


def test_it_never_takes_itself_for_clang(shop):
    for name in ("link", "script", "real"):
        (shop.folder / name).mkdir()
    (shop.folder / "link/clang").symlink_to(shop.program)
    shop.write("script/clang", f'#!/bin/sh\nexec "{shop.program}" "$@"\n')
    (shop.folder / "script/clang").chmod(0o755)
    (shop.folder / "real/clang").symlink_to(shop.toolchain("22").clang)
    path = os.pathsep.join(str(shop.folder / name) for name in ("link", "script", "real"))
    env = {"BPFSPILL_CLANG": "", "PATH": path, "BPFSPILL_CACHE": str(shop.folder / "cache")}
    assert shop.stacks(shop.cc("-c", "t.c", "-o-", env=env).stdout) == {"cpy": 0}
    assert shop.cc("-c", "t.c", env={"BPFSPILL_CLANG": shop.program}).returncode == 2
    through_script = shop.cc("-c", "t.c", env={"BPFSPILL_CLANG": "script/clang"}, timeout=60)
    assert through_script.returncode in (2, 3)


@pytest.mark.parametrize("words", [["fine.c"], ["-g", "fine.c"], ["-g", "data.c"]])
def test_a_sound_file_imports_nothing_slow(shop, words):
    shop.write("data.c", "int only_data;")
    shop.cc("--version")
    code = "import sys; from bpfspill.cc.main import main; print(main(), *sys.modules)"
    status, *loaded = shop.run(sys.executable, "-c", code, *shop.bpf, "-c", *words).stdout.split()
    assert status == b"0"
    assert not {b"elftools", b"subprocess", b"tempfile", b"bpfspill.cc.search"} & set(loaded)


def test_ir_for_a_host_is_examined_if_the_makefile_runs_llc_for_bpf(shop):
    words = (shop.program, "--target=x86_64-linux-gnu", "-O2", "-emit-llvm", "-S", "host.c", "-o-")
    unknown = shop.run(*words, env={"BPFSPILL_COMPILE_COMMANDS": "."})
    assert unknown.stderr.startswith("host.c: warning: not examined: ")
    assert b'"file": "host.c"' in shop.read("compile_commands.json")
    assert shop.run(*words, env={"BPFSPILL_HOST_IR": "0"}).stderr == ""
    for cpu, is_changed in ("v2", False), ("v3", True):
        shop.write("Makefile", f"all:\n\t$(LLC) -march=bpf -mcpu={cpu} -o $@ $<\n")
        done = shop.run(*words)
        assert (done.stdout != unknown.stdout, bool(done.stderr)) == (is_changed, is_changed)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["-c", "-flto"], "link-time optimisation"),
        (["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"], "still to be optimised"),
        (["-c", "-Xclang", "-ast-dump"], "no IR"),
        (["-nostdlib"], "linked in one step"),
    ],
)
def test_what_cant_be_examined_is_not_taken_for_sound(shop, words, reason):
    first = shop.cc(*words, "fine.c").stderr.splitlines()[0]
    assert first.startswith("fine.c: warning: not examined: ") and reason in first


def test_nor_is_a_run_of_the_front_end_alone(shop):
    done = shop.run(shop.program, "-cc1", "-triple", "bpf", "-emit-obj", "fine.c")
    assert (done.returncode, "not examined: it runs clang -cc1" in done.stderr) == (0, True)


def test_other_suffixes_pipes_and_outputs(shop):
    shop.write("unused.a", "")
    shop.write("t.c++", 'extern "C" { ' + shop.read("t.c").decode() + "}")
    assert shop.cc("-c", "t.c++", "unused.a", "-o", "a.o", "-object-file-name=b.o").returncode == 0
    assert shop.stacks("a.o") == {"cpy": 0} and not (shop.folder / "b.o").exists()
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(shop.read("t.c"))
    done = shop.cc("-g", "-c", "-xc", f"/dev/fd/{reader}", "-o-", pass_fds=[reader])
    os.close(reader)
    assert shop.stacks(done.stdout) == {"cpy": 0}


def test_assembly_is_examined_too(shop):
    shop.write("a.s", ".globl f\nf:\ncall strlen\nexit\n")
    done = shop.cc("-c", "a.s")
    assert done.returncode == 1 and "calls strlen" in done.stderr
    assert not (shop.folder / "a.o").exists()


def test_on_a_terminal_clang_sees_one(shop):
    shop.write("f.c", "#warning look\n")
    terminal, messages = os.openpty()
    environment = {**os.environ, "BPFSPILL_CLANG": "22", "TERM": "xterm", "NO_COLOR": ""}
    argv = [shop.program, *shop.bpf, "-c", "f.c"]
    subprocess.run(argv, cwd=shop.folder, env=environment, stderr=messages, check=True)
    shown = os.read(terminal, 1000)
    os.close(terminal)
    os.close(messages)
    assert b"\x1b[" in shown and b"look" in shown and b"\r\r" not in shown


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_a_parallel_make_records_each_command_once(shop, bpfspill):
    names = ["t", *(f"f{index}" for index in range(5))]
    for name in names[1:]:
        shop.write(f"{name}.c", f"int {name}(void) {{ return 0; }}")
    objects = " ".join(f"{name}.o" for name in names)
    shop.write("Makefile", f"all: {objects}\n%.o: %.c\n\t$(CLANG) -target bpf -O2 -c $< -o $@\n")
    for goals in (["all"], ["-B", "f0.o"]):
        make = ("make", "-j6", f"CLANG={shop.program}", *goals)
        assert shop.run(*make, env={"BPFSPILL_COMPILE_COMMANDS": "."}).returncode == 0
    entries = json.loads(shop.read("compile_commands.json"))
    assert sorted(entry["file"] for entry in entries) == sorted(f"{name}.c" for name in names)
    assert shop.stacks("t.o") == {"cpy": 0}
    report = bpfspill("stack", shop.folder / "compile_commands.json", "--format", "json").json
    assert {result["function"] for result in report["results"]} == {"cpy", *names[1:]}


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_cmake_takes_it_for_a_c_compiler(shop):
    shop.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nadd_library(t OBJECT t.c)\n",
    )
    settings = {
        "SYSTEM_NAME": "Generic",
        "C_COMPILER": shop.program,
        "C_COMPILER_TARGET": "bpf",
        "C_FLAGS": "-O2",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
    }
    options = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    assert shop.run("cmake", "-S.", "-Bbuild", *options).returncode == 0
    assert shop.run("cmake", "--build", "build").returncode == 0
    (built,) = (shop.folder / "build/CMakeFiles/t.dir").glob("t.c.o*[!d]")
    assert shop.stacks(built.read_bytes()) == {"cpy": 0}


def test_clangs_edits_of_its_own_arguments_are_followed(shop):
    edits = {"CCC_OVERRIDE_OPTIONS": "#^--target=bpf x-bad X-U O2 s/=v1/=v3/ +-c"}
    words = "-bad", "-U", "a.c", "-O0", "-mcpu=v1"
    assert shop.run(shop.program, *words, "t.c", env=edits).returncode == 0
    assert shop.stacks("t.o") == {"cpy": 0}
    ours, own = (
        shop.run(program, *words, "fine.c", "-o-", env=edits).stdout
        for program in (shop.program, shop.toolchain("22").clang)
    )
    assert ours == own != b""
