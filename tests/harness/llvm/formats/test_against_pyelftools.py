"""Our ELF reader unpacks only what it needs. pyelftools says whether that is right."""

from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile

from bpfspill.llvm.compiler import Unit, run_clang
from bpfspill.llvm.formats.elf import read_object

SOURCE = b"""extern int outside(void *);
static int hidden = 3;
__attribute__((weak)) long counter;
__attribute__((section("xdp"))) int first(void) { char name[40]; return outside(name) + hidden++; }
int second(void) { long pair[2] = {counter}; int flag; return outside(pair) + outside(&flag); }
"""


@pytest.fixture(params=[("12", "bpfel"), ("22", "bpfel"), ("22", "bpfeb")], ids="-".join)
def readings(request, toolchain):
    release, target = request.param
    unit = Unit(SOURCE, ("-g", f"--target={target}"))
    data = run_clang(toolchain(release), unit, "-c").stdout
    return read_object(data), ELFFile(BytesIO(data))


def test_sections_symbols_and_relocations(readings):
    ours, theirs = readings
    sections = [(each.name, each["sh_size"]) for each in theirs.iter_sections()]
    assert [(each.name, each.size) for each in ours.sections] == sections
    symbols = list(theirs.get_section_by_name(".symtab").iter_symbols())
    assert [(s.name, s.value, s.size, s.kind, s.is_weak) for s in ours.symbol_table] == [
        (s.name, s["st_value"], s["st_size"], s["st_info"].type, s["st_info"].bind == "STB_WEAK")
        for s in symbols
    ]
    relocations = theirs.get_section_by_name(".relxdp").iter_relocations()
    assert {at * 8: s.name for at, s in ours.functions["first"].relocations.items()} == {
        each["r_offset"]: symbols[each["r_info_sym"]].name for each in relocations
    }
