import pytest

from bpfcorpus import SOURCES
from bpfspill.core.oracle.execute import Executable
from bpfspill.llvm.formats.elf import read_object

TAKE = (SOURCES / "records-that-fit.c").read_text()


def test_a_lost_loop_bound_is_restored(shop):
    shop.write("f.c", TAKE)
    ours, clangs = (
        Executable(read_object(done.stdout)).run("take", [100, 5, 1]).result for done in shop.both()
    )
    assert (ours, clangs) == (95, 49)


def test_it_is_an_error_where_the_pass_cant_be_left_out(shop):
    shop.write("f.c", TAKE)
    ours, _ = shop.both(release="21")
    assert (ours.returncode, ours.stdout) == (1, b"")
    assert "f.c:6: error: in 'take'" in ours.stderr


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-g",),
        ("-emit-llvm",),
        ("-g", "-grecord-command-line"),
        ("-mllvm", "-print-module-scope"),
        ("-mllvm", "-filter-print-funcs=none"),
    ],
)
def test_one_that_leaves_no_trace_is_seen_however_the_ir_is_had(shop, flags):
    callers = "long take(long a, long b) { return inner(a, b, 0); }"
    callers += "long none(long b) { return inner(b, 0, 1); }"
    inner = TAKE.replace("long take", "static long inner").replace("room -=", "*sum += 1, room -=")
    shop.write("f.c", f"long sum[1]; {inner} {callers}")
    ours, _ = shop.both(*flags, release="21")
    assert ours.returncode == 1 and "f.c:6: error: in 'take'" in ours.stderr


def test_a_folder_that_takes_no_dump_is_no_error(shop):
    assert shop.cc("-c", "fine.c", env={"TMPDIR": "/proc"}).returncode == 0
