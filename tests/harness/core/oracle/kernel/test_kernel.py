"""Programs are loaded and test-run, and go away with their descriptors."""

import ctypes
import ctypes.util
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from bpfmodel.case import parse_case
from bpfspill.core.fixes.apply import prepare
from bpfspill.core.inputs.case_source import case_source
from bpfspill.core.oracle import kernel
from bpfspill.core.oracle.kernel.syscall import Program, Refused, Value, load
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.instructions import EXIT, Instruction

pytestmark = pytest.mark.skipif(bool(kernel.unavailable()), reason=str(kernel.unavailable()))

PACKET = bytes(i * 7 % 251 for i in range(1100))
PRELUDE = """
#define SEC(name) __attribute__((section(name), used))
struct xdp_md { unsigned data, data_end; };
#define PACKET(context) \\
    char *packet = (char *)(long)context->data; \\
    if (packet + 1100 > (char *)(long)context->data_end) return 0;
"""
MAP = """
struct record { long words[128]; };
struct {
    int (*type)[2], (*max_entries)[1]; int *key; struct record *value;
} records SEC(".maps");
static struct record *(*lookup)(void *, int *) = (void *)1;
char licence[] SEC("license") = "GPL";
"""


@pytest.fixture(params=["19", "23"])
def fixed_build(request, toolchain):
    """Compiles a program that clang alone gets wrong."""

    def compile_(source):
        words = ["--target=bpf", "-O2", "-g", "-mcpu=v3", "-xc", "-c", "-", "-o", "-"]
        alone, fixed = (
            subprocess.run(
                [program, *words],
                input=(PRELUDE + source).encode(),
                env={**os.environ, "BPFSPILL_CLANG": request.param},
                capture_output=True,
                check=False,
            )
            for program in (
                toolchain(request.param).clang,
                Path(sys.executable).with_name("bpfspill-cc"),
            )
        )
        assert fixed.returncode == 0, fixed.stderr
        assert alone.returncode or read_object(alone.stdout).functions["run"].undefined_calls
        return fixed.stdout

    return compile_


@contextmanager
def loaded_by_libbpf(built):
    """Gives the program `run` and the value of the map `records`."""
    name = ctypes.util.find_library("bpf")
    if not name:
        pytest.skip("libbpf is not installed")
    libbpf = ctypes.CDLL(name, use_errno=True)
    libbpf.bpf_object__open_mem.restype = ctypes.c_void_p
    libbpf.bpf_object__find_program_by_name.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(libbpf.bpf_object__open_mem(built, ctypes.c_size_t(len(built)), None))
    assert handle
    try:
        assert libbpf.bpf_object__load(handle) == 0
        program = ctypes.c_void_p(libbpf.bpf_object__find_program_by_name(handle, b"run"))
        value = Value(libbpf.bpf_object__find_map_fd_by_name(handle, b"records"), 1024)
        yield Program(libbpf.bpf_program__fd(program), []), value
    finally:
        libbpf.bpf_object__close(handle)


def test_a_fixed_xdp_program_moves_packet_bytes(fixed_build):
    built = fixed_build("""SEC("xdp") int run(struct xdp_md *context) {
        PACKET(context)
        char *from = packet + 3;
        asm("" : "+r"(from));  /* Its direction is then known only when it runs. */
        __builtin_memmove(packet + 20, from, 300);
        return 2;
    }""")
    expected = bytearray(PACKET)
    expected[20:320] = PACKET[3:303]
    with load(read_object(built).functions["run"].instructions) as program:
        assert program.run(PACKET) == (2, expected)
        assert program.depths == [0]


def test_a_fixed_program_fills_a_map_value(fixed_build):
    built = fixed_build(
        MAP
        + """SEC("xdp") int run(struct xdp_md *context) {
        int key = 0;
        struct record *record = lookup(&records, &key);
        PACKET(context)
        if (!record) return 0;
        __builtin_memcpy(record, packet + 1, 1021);
        return 2;
    }"""
    )
    with loaded_by_libbpf(built) as (program, value):
        assert program.run(PACKET)[0] == 2
        assert value.read() == PACKET[1:1022] + bytes(3)


@pytest.mark.skipif(not Path("/sys/kernel/btf/vmlinux").exists(), reason="the kernel has no BTF")
def test_a_fixed_program_keeps_its_core_relocations(fixed_build):
    # In the kernel's struct, h_source is at offset 6.
    built = fixed_build(
        MAP
        + """struct ethhdr { char h_source[6]; } __attribute__((preserve_access_index));
    SEC("xdp") int run(struct xdp_md *context) {
        int key = 0;
        struct record *record = lookup(&records, &key);
        PACKET(context)
        if (!record) return 0;
        __builtin_memcpy(record, &((struct ethhdr *)packet)->h_source, 1021);
        return 2;
    }"""
    )
    with loaded_by_libbpf(built) as (program, value):
        assert program.run(PACKET)[0] == 2
        assert value.read() == PACKET[6:1027] + bytes(3)


def opinion_of(text, compiler, *flags, fix="none"):
    case = parse_case(text)
    unit = prepare(compiler, Unit(case_source(case).encode(), ("-mcpu=v3", *flags)), fix)
    elf = read_object(build(compiler, unit).object)
    return kernel.ask_kernel_about(case, elf, elf.functions["f"])


@pytest.mark.parametrize(
    ("release", "case", "stack"),
    [
        ("10", "memcpy:512:ptr1:global4", 0),
        ("22", "memmove:50:ptr2:ptr8", 0),
        ("22", "memmove:29:stack4:self-3", 32),
        ("22", "memcpy:32:stack1:stack4", 64),
        ("23", "memset:77:global2:var", 0),
        ("23", "memcpy:99:ptr1:const4", 0),
    ],
)
def test_fixed_cases_pass(toolchain, release, case, stack):
    opinion = opinion_of(case, toolchain(release), fix="pairs")
    assert opinion == ("accepted", "", stack, True)


def test_faults_show(toolchain):
    def ask(case, release, *flags):
        return opinion_of(case, toolchain(release), *flags)

    assert ask("memcpy:40:ptr1:global4", "22").stack == 24
    assert ask("memcpy:1280:ptr16:ptr16", "22").right_bytes is False
    assert ask("memcpy:512:ptr1:global4", "23").verdict == "refused"
    other_order = "--target=bpfeb" if sys.byteorder == "little" else "--target=bpfel"
    assert ask("memcpy:40:ptr1:ptr1", "22", other_order).verdict == "unavailable"


def test_a_refusal_has_the_verifiers_reason():
    with pytest.raises(Refused, match=r"^R0 !read_ok$"), load([Instruction(EXIT, 0, 0, 0, 0)]):
        pass
