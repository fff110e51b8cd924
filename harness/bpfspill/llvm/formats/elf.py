"""Reads a BPF object of either byte order.

bpfspill-cc reads every object of a build with this, and pyelftools takes longer to import than many
a file takes to compile. So the few tables that matter are unpacked here.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from bpfspill.llvm.formats.instructions import CALL, SLOT_BYTES, Instruction, decode, is_padding
from bpfspill.system.errors import InputError

MAGIC = b"\x7fELF"
_BPF_MACHINE = 247
_CLASS_64 = 2
_NULL, _SYMBOL_TABLE, _RELA, _NO_BITS, _REL = 0, 2, 4, 8, 9
_SECTION_HEADER_BYTES = 64
_EXECUTABLE = 0x4
_SYMBOL_KINDS = ("STT_NOTYPE", "STT_OBJECT", "STT_FUNC", "STT_SECTION", "STT_FILE")
_WEAK, _HIDDEN = 2, (1, 2)
_FIRST_RESERVED_INDEX = 0xFF00

Item = TypeVar("Item")


class Symbol(NamedTuple):
    name: str
    # The index of its section, or None if nothing defines it.
    section: int | None
    value: int
    size: int
    # As ELF spells it: "STT_FUNC", "STT_OBJECT", "STT_SECTION", "STT_NOTYPE".
    kind: str
    is_global: bool = False
    is_weak: bool = False
    is_hidden: bool = False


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
    # In the order that relocations number them.
    symbol_table: Sequence[Symbol] = ()


class _Header(NamedTuple):
    name: int
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    align: int


def read_object(data: bytes, name: str = "the object") -> BpfObject:
    if not data.startswith(MAGIC):
        raise InputError(f"{name} is not an ELF file")
    order = ">" if data[5:6] == b"\2" else "<"
    try:
        (machine,) = struct.unpack_from(f"{order}H", data, 18)
        if machine != _BPF_MACHINE:
            raise InputError(f"{name} is an ELF file for {_machine_name(machine)}, not for BPF")
        return _read(data, order)
    except (struct.error, ValueError, OverflowError) as error:
        raise InputError(f"{name} is a truncated or damaged ELF file: {error}") from None


def relocated(elf: BpfObject, name: str) -> bytes:
    """A debug section, with each symbol's value added to the 32-bit offsets that refer to it."""
    sections = {section.name: section.data for section in elf.sections}
    data, order = bytearray(sections[name]), ">" if elf.big_endian else "<"
    for offset, info in struct.iter_unpack(f"{order}QQ", sections.get(f".rel{name}", b"")):
        symbol = elf.symbol_table[info >> 32]
        if (
            symbol.value
            and symbol.section
            and elf.sections[symbol.section].name.startswith(".debug")
        ):
            (addend,) = struct.unpack_from(f"{order}I", data, offset)
            struct.pack_into(f"{order}I", data, offset, addend + symbol.value)
    return bytes(data)


def string_at(table: bytes, offset: int) -> str:
    end = table.find(0, offset)
    if end < 0:
        raise ValueError(f"no string at offset {offset} of its table")
    return table[offset:end].decode(errors="replace")


def _machine_name(number: int) -> str:
    from elftools.elf.enums import ENUM_E_MACHINE

    return next((name for name, known in ENUM_E_MACHINE.items() if known == number), str(number))


def _headers(data: bytes, order: str) -> tuple[list[_Header], int]:
    """The section table, and the index of the section that holds the names."""
    start, size, count, names = struct.unpack_from(f"{order}Q10x3H", data, 40)
    if data[4] != _CLASS_64 or size != _SECTION_HEADER_BYTES:
        raise ValueError("its header is not that of a 64-bit object")
    layout = struct.Struct(f"{order}IIQ8xQQIIQ8x")
    # Numbers that are too large for the file's header stand in that of the first section.
    first = _Header(*layout.unpack(_slice(data, start, size, "the section table")))
    table = _slice(data, start, size * (count or first.size), "the section table")
    headers = [_Header(*fields) for fields in layout.iter_unpack(table)]
    return headers, first.link if names >= _FIRST_RESERVED_INDEX else names


def _read(data: bytes, order: str) -> BpfObject:
    headers, names_index = _headers(data, order)
    contents = [_content(data, header, index) for index, header in enumerate(headers)]
    names = _numbered(contents, names_index, "section")
    sections = [
        Section(string_at(names, header.name), header.align, header.size, content)
        for header, content in zip(headers, contents, strict=True)
    ]
    symbols = _symbols(headers, contents, order)
    _numbered(sections, max((symbol.section or 0 for symbol in symbols), default=0), "section")
    code = {i for i, header in enumerate(headers) if header.flags & _EXECUTABLE and contents[i]}
    relocations: dict[int, dict[int, Symbol]] = defaultdict(dict)
    for header, content in zip(headers, contents, strict=True):
        if header.kind in (_REL, _RELA) and header.info in code:
            layout = order + ("QQ" if header.kind == _REL else "QQ8x")
            for offset, info in struct.iter_unpack(layout, content):
                relocations[header.info][offset] = _numbered(symbols, info >> 32, "symbol")
    functions: dict[str, ObjectFunction] = {}
    for name, section, start, end in _extents(sections, symbols, code):
        relocated, places = relocations[section], range(start, end, SLOT_BYTES)
        unique, twin = name, 1
        while unique in functions:  # Linking keeps static functions of the same name.
            twin += 1
            unique = f"{name}#{twin}"
        functions[unique] = ObjectFunction(
            unique,
            section,
            start,
            decode(contents[section][start:end], order == ">"),
            {(at - start) // SLOT_BYTES: relocated[at] for at in sorted(relocated.keys() & places)},
        )
    return BpfObject(order == ">", sections, {s.name: s for s in symbols}, functions, symbols)


def _slice(data: bytes, start: int, size: int, what: str) -> bytes:
    if start + size > len(data):
        raise ValueError(f"{what} ends at byte {start + size}, and the file at {len(data)}")
    return data[start : start + size]


def _numbered(items: list[Item], index: int, what: str) -> Item:
    if index >= len(items):
        raise ValueError(f"it refers to {what} {index}, and has only {len(items)}")
    return items[index]


def _content(data: bytes, header: _Header, index: int) -> bytes:
    if header.kind in (_NO_BITS, _NULL):
        return b""
    return _slice(data, header.offset, header.size, f"section {index}")


def _symbols(headers: list[_Header], contents: list[bytes], order: str) -> list[Symbol]:
    table = next((i for i, header in enumerate(headers) if header.kind == _SYMBOL_TABLE), None)
    if table is None:
        raise ValueError("it has no symbol table")
    names = _numbered(contents, headers[table].link, "section")
    return [
        Symbol(
            string_at(names, name),
            section if 0 < section < _FIRST_RESERVED_INDEX else None,
            value,
            size,
            _SYMBOL_KINDS[info & 15] if info & 15 < len(_SYMBOL_KINDS) else "",
            info >> 4 != 0,
            info >> 4 == _WEAK,
            other & 3 in _HIDDEN,
        )
        for name, info, other, section, value, size in struct.iter_unpack(
            f"{order}IBBHQQ", contents[table]
        )
    ]


def _extents(
    sections: list[Section], symbols: list[Symbol], code: set[int]
) -> Iterator[tuple[str, int, int, int]]:
    """The name, section, start and end of each function. No code is left out.

    Hand-written assembly and old compilers give a function no size, or no symbol at all.
    """
    entries: dict[int, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        is_label = symbol.kind == "STT_NOTYPE" and symbol.is_global
        if symbol.section in code and (symbol.kind == "STT_FUNC" or is_label):
            entries[symbol.section].append(symbol)
    for index in sorted(code):
        section, covered = sections[index], 0
        starts = sorted({section.size, *(symbol.value for symbol in entries[index])})
        following = dict(pairwise(starts))
        last = Symbol("", index, section.size, 0, "")
        for symbol in [*sorted(entries[index], key=lambda s: (s.value, -s.size)), last]:
            start = symbol.value
            end = start + symbol.size if symbol.size else following.get(start, start)
            if end > section.size or start % SLOT_BYTES or end % SLOT_BYTES:
                raise ValueError(
                    f"the code of {symbol.name or section.name} doesn't fit its section"
                )
            if start > covered and not is_padding(section.data[covered:start]):
                yield f"{section.name}+{covered}", index, covered, start
            if symbol.kind == "STT_FUNC" and symbol.size == 0 and start < covered:
                yield symbol.name, index, start, start  # Empty, and shares its address.
            elif symbol.kind == "STT_FUNC" or (symbol is not last and start >= covered):
                yield symbol.name, index, start, end
                covered = max(covered, end)
