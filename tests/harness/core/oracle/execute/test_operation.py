"""Execution passes right code and catches each way of being wrong."""

import pytest

from bpfmodel.case import expand, parse_case
from bpfspill.core.inputs.case_source import batch_source, case_source
from bpfspill.core.oracle.execute import wrong_behaviour
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.elf import read_object


def fault_of(toolchain, case, source):
    built = read_object(build(toolchain, Unit(source.encode())).object)
    fault = wrong_behaviour(parse_case(case), built, built.functions["f"])
    return fault and str(fault)


@pytest.mark.parametrize("target", ["bpfel", "bpfeb"])
def test_every_kind_of_operand_runs_right(toolchain, target):
    pattern = "memcpy,memmove,memset:29:ptr2,global8,stack1:ptr4,global1,stack16,const4,self3,self-5,zero,byte,var"  # noqa: E501
    named = {f"f{n}": case for n, case in enumerate(expand(pattern))}
    unit = Unit(batch_source(named.items()).encode(), (f"--target={target}",))
    built = read_object(build(toolchain("22"), unit).object)
    assert built.big_endian == (target == "bpfeb")
    faults = {case: wrong_behaviour(case, built, built.functions[n]) for n, case in named.items()}
    assert faults == dict.fromkeys(named.values())


def test_the_half_copy_is_caught(toolchain):
    case = "memcpy:1280:ptr16:ptr16"
    source = case_source(parse_case(case))
    assert fault_of(toolchain("22"), case, source) == "640 of 1280 bytes wrong, the first at dst+8"
    assert fault_of(toolchain("23"), case, source) is None


@pytest.mark.parametrize(
    ("case", "body", "message"),
    [
        ("memcpy:8:ptr4:ptr8", "*(long *)d = *(long *)s;", "misaligned store of 8 bytes at dst+0"),
        ("memcpy:3:ptr4:ptr4", "*(int *)d = *(int *)s; d[3] = 0;", "wrong, the first at dst+3"),
        ("memcpy:2:ptr1:ptr1", "d[0] = s[0]; d[1] = s[1]; d[2] = 0;", "out-of-bounds store"),
        ("memcpy:1:ptr1:ptr1", "d[0] = s[0]; s[0] = 0;", "wrong, the first at src+0"),
        ("memmove:2:ptr1:ptr1", "d[0] = s[0]; d[1] = s[1];", "(source at dst-1)"),
        ("memmove:2:ptr1:ptr1", "d[1] = s[1]; d[0] = s[0];", "(source at dst+1)"),
        ("memcpy:1:ptr1:ptr1", "*(char *)64 = 1;", "wild store"),
    ],
)
def test_wrong_code_is_caught(toolchain, case, body, message):
    source = f"void f(volatile char *d, volatile char *s) {{ {body} }}"
    assert message in fault_of(toolchain("22"), case, source)
