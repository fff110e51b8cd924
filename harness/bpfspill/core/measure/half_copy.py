"""Finds the copy that moves only 8 bytes of each 16 or more.

A long, well-aligned copy becomes a MEMCPY pseudo-instruction. Some releases expand it into 8-byte
moves, yet step by the alignment.
"""

import re

from bpfspill.core.faults import Fault, Kind
from bpfspill.llvm.compiler import Unit, backend_flags, build
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    STX,
)
from bpfspill.llvm.formats.mir import split_functions
from bpfspill.llvm.toolchains import Toolchain

_PSEUDO = re.compile(r"^ +MEMCPY [^,\n]+, [^,\n]+, (\d+), (\d+)(?:.*debug-location (.*))?", re.M)
_WIDEST_MOVE = 8


def half_copies(toolchain: Toolchain, mir: str) -> list[Fault]:
    """By function. Each pseudo in the machine IR is judged by what this compiler makes of it."""
    found = []
    moved: dict[tuple[int, int], int] = {}
    for name, body in split_functions(mir):
        for pseudo in _PSEUDO.finditer(body):
            shape = size, align = int(pseudo[1]), int(pseudo[2])
            if shape not in moved:
                moved[shape] = _bytes_moved(toolchain, *shape) if align > _WIDEST_MOVE else size
            if moved[shape] != size:
                message = f"a copy of {size} bytes at alignment {align} moves only {moved[shape]}"
                found.append(Fault(Kind.HALF_COPY, name, message, *_place(mir, pseudo[3] or "")))
    return found


def _bytes_moved(toolchain: Toolchain, size: int, align: int) -> int:
    """Compiles such a copy alone, and adds up its stores. If that crashes, none is sure."""
    source = (
        f"typedef struct __attribute__((aligned({align}))) {{ char b[{size}]; }} block;\n"
        f"void f(block *to, block *from) {{ __builtin_memcpy(to, from, {size}); }}\n"
    )
    built = build(toolchain, Unit(source.encode(), backend_flags("-bpf-expand-memcpy-in-order")))
    code = read_object(built.object).functions["f"].instructions if built.object else []
    return sum(ACCESS_BYTES[each.opcode >> 3 & 3] for each in code if each.opcode & 7 == STX)


def _place(mir: str, location: str) -> tuple[str, int]:
    """The file and line of a debug location, given in place or as `!N`."""

    def node(text: str, field: str) -> str:
        named = re.search(rf"{field}(!\d+)", text)
        found = named and re.search(rf"^ +{named[1]} = (.*)", mir, re.MULTILINE)
        return found[1] if found else ""

    location = node(location, "^") or location
    line = re.search(r"line: (\d+)", location)
    file = re.search(r'filename: "(.*?)"', node(node(location, "scope: "), "file: "))
    if not (line and file):
        return "", 0
    name = re.sub(rb"\\([0-9A-F]{2})", lambda m: bytes.fromhex(m[1].decode()), file[1].encode())
    return name.decode(errors="replace"), int(line[1])
