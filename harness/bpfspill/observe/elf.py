"""Reads a BPF object of either byte order."""

import io
from collections import defaultdict
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

from bpfspill.errors import InputError
from bpfspill.observe.instructions import CALL, SLOT_BYTES, Instruction, decode

_EXECUTABLE = 0x4


class Symbol(NamedTuple):
    name: str
    # The index of its section, or None if nothing defines it.
    section: int | None
    value: int
    size: int
    # As ELF spells it: "STT_FUNC", "STT_OBJECT", "STT_SECTION", "STT_NOTYPE".
    kind: str


class Section(NamedTuple):
    name: str
    align: int
    size: int
    # Empty for .bss.
    data: bytes


class ObjectFunction(NamedTuple):
    name: str
    section: int
    # Its first byte within the section.
    start: int
    instructions: list[Instruction]
    # What each relocated instruction refers to, by its index in `instructions`.
    relocations: dict[int, Symbol]

    @property
    def undefined_calls(self) -> list[str]:
        """The functions that it calls and the object doesn't define."""
        names = (
            symbol.name
            for index, symbol in self.relocations.items()
            if symbol.section is None and self.instructions[index].opcode == CALL
        )
        return list(dict.fromkeys(names))


class BpfObject(NamedTuple):
    big_endian: bool
    sections: list[Section]
    symbols: dict[str, Symbol]
    functions: dict[str, ObjectFunction]


def read_object(data: bytes, name: str = "the object") -> BpfObject:
    try:
        elf = ELFFile(io.BytesIO(data))
        if elf["e_machine"] != "EM_BPF":
            raise InputError(f"{name} is an ELF file for {elf['e_machine']}, not for BPF")
        return _read(elf)
    except (ELFError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{name} is not a whole ELF file: {error}") from None


def _read(elf: Any) -> BpfObject:
    headers = list(elf.iter_sections())
    sections = [_section(header) for header in headers]
    tables = [header for header in headers if isinstance(header, SymbolTableSection)]
    symbols = [_symbol(entry) for table in tables[:1] for entry in table.iter_symbols()]
    code = {index for index, header in enumerate(headers) if header["sh_flags"] & _EXECUTABLE}
    relocations: dict[int, dict[int, Symbol]] = defaultdict(dict)
    for header in headers:
        if isinstance(header, RelocationSection) and header["sh_info"] in code:
            for entry in header.iter_relocations():
                relocations[header["sh_info"]][entry["r_offset"]] = symbols[entry["r_info_sym"]]
    functions = {}
    for symbol in symbols:
        if symbol.kind == "STT_FUNC" and symbol.section is not None and symbol.section in code:
            body = sections[symbol.section].data[symbol.value : symbol.value + symbol.size]
            if len(body) != symbol.size or symbol.size % SLOT_BYTES:
                raise ValueError(f"the code of {symbol.name} doesn't fit its section")
            relocated = relocations[symbol.section]
            places = range(symbol.value, symbol.value + symbol.size, SLOT_BYTES)
            functions[symbol.name] = ObjectFunction(
                symbol.name,
                symbol.section,
                symbol.value,
                decode(body, not elf.little_endian),
                {index: relocated[at] for index, at in enumerate(places) if at in relocated},
            )
    named = {symbol.name: symbol for symbol in symbols}
    return BpfObject(not elf.little_endian, sections, named, functions)


def _section(header: Any) -> Section:
    data = b"" if header["sh_type"] in ("SHT_NOBITS", "SHT_NULL") else header.data()
    return Section(header.name, header["sh_addralign"], header["sh_size"], data)


def _symbol(entry: Any) -> Symbol:
    section = entry["st_shndx"] if isinstance(entry["st_shndx"], int) else None
    return Symbol(
        entry.name, section, entry["st_value"], entry["st_size"], entry["st_info"]["type"]
    )
