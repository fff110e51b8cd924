"""Finds the copy that moves only 8 bytes of each 16 or more.

A long, well-aligned copy becomes a MEMCPY pseudo-instruction. Some releases expand it into 8-byte
moves, yet step by the alignment.
"""

import re
from collections.abc import Iterator

from bpfspill.core.uses import Finding
from bpfspill.llvm.compiler import Unit, backend_flags, build, machine_ir
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import ObjectFunction, read_object
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    LOAD_DOUBLE,
    STORE_DOUBLE,
    STX,
    Instruction,
)
from bpfspill.llvm.formats.mir import split_functions
from bpfspill.llvm.toolchains import Toolchain

# Remarks that tell when a pass changes the number of instructions, at next to no cost.
SIZE_REMARKS = "size-info"
_EXPANSION_REMARK = "Post-RA pseudo instruction expansion pass: Function: "
_PSEUDO = re.compile(r"^ +MEMCPY [^,\n]+, [^,\n]+, (\d+), (\d+)(?:.*debug-location (.*))?", re.M)
_WIDEST_MOVE = 8
# By default no shorter copy becomes the pseudo: this is the first to need over 128 moves.
_SHORTEST = 1015
_FEWEST_MOVES = 4


def may_hold_pseudo(log: str) -> bool:
    """From a compile's size remarks. With no log it can't be ruled out."""
    return not log or _EXPANSION_REMARK in log


def half_copies(toolchain: Toolchain, unit: Unit) -> dict[str, list[Finding]]:
    """By function. Each pseudo in the machine IR is judged by what this compiler makes of it."""
    mir = machine_ir(toolchain, unit)
    found: dict[str, list[Finding]] = {}
    moved: dict[tuple[int, int], int] = {}
    for name, body in split_functions(mir):
        for pseudo in _PSEUDO.finditer(body):
            shape = size, align = int(pseudo[1]), int(pseudo[2])
            if shape not in moved:
                moved[shape] = _bytes_moved(toolchain, *shape) if align > _WIDEST_MOVE else size
            if moved[shape] != size:
                message = f"a copy of {size} bytes at alignment {align} moves only {moved[shape]}"
                finding = Finding("miscompile", message, *_place(mir, pseudo[3] or ""))
                found.setdefault(name, []).append(finding)
    return found


def half_copy_shapes(function: ObjectFunction, btf: Btf) -> Iterator[Finding]:
    """For an object with no source: a statement that is just the moves which the fault leaves."""
    code = function.instructions
    for start, first in enumerate(code[:-3]):
        if first.opcode != LOAD_DOUBLE or first.offset:
            continue
        stride = code[start + 2].offset
        if stride <= _WIDEST_MOVE or stride & (stride - 1):
            continue
        moves = _strided_moves(code, start, stride)
        if moves < _FEWEST_MOVES or (moves + 1) * stride <= _SHORTEST:
            continue
        if btf.is_one_statement(function, start, start + 2 * moves - 1):
            line = btf.line_of(function, start)
            message = f"a copy of {moves * stride} bytes moves only 8 of every {stride}"
            yield Finding("miscompile", message, *(line[:2] if line else ("", 0)))


def _strided_moves(code: list[Instruction], start: int, stride: int) -> int:
    scratch, source, target = code[start].dst, code[start].src, code[start + 1].dst
    moves = 0
    while code[start + 2 * moves : start + 2 * moves + 2] == [
        (LOAD_DOUBLE, scratch, source, moves * stride, 0),
        (STORE_DOUBLE, target, scratch, moves * stride, 0),
    ]:
        moves += 1
    return moves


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
