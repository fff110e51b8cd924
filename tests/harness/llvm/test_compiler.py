import pytest

from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.elf import read_object
from bpfspill.system.errors import SourceError

SOURCE = b"""
void move(char *d, char *s) { __builtin_memmove(d, s, 80); }
void huge(char *d, char *s) { __builtin_memcpy(d, s, 4000); }
"""


@pytest.mark.parametrize("release", ["9", "14", "19", "22", "23"])
def test_a_failed_compile_still_gives_sizes_and_code(toolchain, release):
    built = build(toolchain(release), Unit(SOURCE))
    functions = read_object(built.object).functions
    move = built.frames["move"]
    assert (move.size, move.spill, stack_depth(functions["move"].instructions)) == (568, 568, 568)
    assert [error.outcome for error in move.errors] == ["over-limit"]
    assert functions["huge"].undefined_calls == ["memcpy"]
    reported = [error.callee for error in built.frames["huge"].errors]
    assert reported == ([] if release == "23" else ["memcpy"])


def test_the_front_ends_refusal_is_an_input_error(toolchain):
    with pytest.raises(SourceError, match=r"<stdin>:2: .*'missing\.h'"):
        build(toolchain("22"), Unit(b'\n#include "missing.h"'))


def test_a_fatal_backend_error_is_a_crash_and_a_plain_one_is_not(toolchain):
    unit = Unit(b"void use(void *); void f(int n) { char room[n]; use(room); }")
    death = build(toolchain("14"), unit).death
    assert (death.outcome, death.cause) == ("crash", "Unsupported dynamic stack allocation")
    built = build(toolchain("22"), unit)
    assert (built.death, [error.outcome for error in built.errors]) == (None, ["rejected"])
