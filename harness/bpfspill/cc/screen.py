"""Looks at clang's own object for any sign that a memory operation went wrong.

A sign only sends the file on to a real comparison, so a false one costs time and nothing else.
"""

import struct

LIBRARY = ("memcpy", "memmove", "memset", "memcmp", "bcmp")
_SYMBOL_TABLE, _FUNCTION = 2, 2
_LDX, _ST, _STX, _ALU, _JMP, _JMP32, _ALU64 = 1, 2, 3, 4, 5, 6, 7
_LOAD_DOUBLE, _STORE_DOUBLE, _FRAME_POINTER = 0x79, 0x7B, 10
_WIDTHS = (4, 2, 1, 8)
_MOVE, _FROM_REGISTER = 0xB0, 0x08
# With its two addresses, a copy in this many pieces can fill the register file.
CROWD = 8

# Each instruction's opcode, registers and offset.
Code = list[tuple[int, int, int, int]]
# A width and an offset.
_Access = tuple[int, int]


class Signs:
    """What an object shows. pyelftools takes longer to import than many a file to compile."""

    def __init__(self, data: bytes) -> None:
        # The functions of LIBRARY that nothing defines.
        self.undefined: set[str] = set()
        # The functions in which a copy may have spilled, or moved only part of its bytes.
        self.suspects: set[str] = set()
        order = ">" if data[5] == 2 else "<"
        table, count = struct.unpack_from(f"{order}Q12xH", data, 40)
        sections = [
            struct.unpack_from(f"{order}4xI16xQQI", data, table + 64 * index)
            for index in range(count)
        ]
        for kind, start, size, names in sections:
            symbols = data[start : start + size] if kind == _SYMBOL_TABLE else b""
            for at, info, home, value, length in struct.iter_unpack(f"{order}IBxHQQ", symbols):
                if home and info & 15 != _FUNCTION:
                    continue
                at += sections[names][1]
                name = data[at : data.index(0, at)].decode(errors="replace")
                if not home and name in LIBRARY:
                    self.undefined.add(name)
                elif 0 < home < count:
                    value += sections[home][1]
                    code = _decode(data[value : value + length], order)
                    if _may_spill_a_copy(code) or _moves_in_strides(code):
                        self.suspects.add(name)


def is_object(data: bytes) -> bool:
    return data.startswith(b"\x7fELF") and len(data) >= 64


def _decode(body: bytes, order: str) -> Code:
    slots = struct.iter_unpack(f"{order}BBh4x", body)
    if order == ">":
        return [(opcode, pair >> 4, pair & 15, offset) for opcode, pair, offset in slots]
    return [(opcode, pair & 15, pair >> 4, offset) for opcode, pair, offset in slots]


def _may_spill_a_copy(code: Code) -> bool:
    """A copy is expanded into straight-line code, so each stretch between jumps is judged alone."""
    if not any(src == _FRAME_POINTER and opcode & 7 == _LDX for opcode, _, src, _ in code):
        return False
    ends = [index for index, each in enumerate(code) if each[0] & 7 in (_JMP, _JMP32)]
    stretches = zip([0, *ends], ends, strict=False)
    return any(end - start > CROWD and _is_crowded(code[start:end]) for start, end in stretches)


def _is_crowded(stretch: Code) -> bool:
    """Whether loaded values move through a long row of neighbouring accesses.

    Where a slot is also written and read back, a short row will do, and of any values.
    """
    loaded: set[int] = set()
    written: set[int] = set()
    loads, stores, moves = set[_Access](), set[_Access](), set[_Access]()
    carriers: set[int] = set()
    reads_back = False
    for opcode, dst, src, offset in stretch:
        kind = opcode & 7
        access = (_WIDTHS[opcode >> 3 & 3], offset)
        if kind == _LDX:
            loaded.add(dst)
            carriers.add(dst)
            if src == _FRAME_POINTER and offset in written:
                reads_back = True
            else:
                loads.add(access)
        elif kind in (_ST, _STX):
            stores.add(access)
            if kind == _STX and src in loaded:
                moves.add(access)
                carriers.add(src)
            if dst == _FRAME_POINTER:
                written.add(offset)
        elif kind in (_ALU, _ALU64):
            if opcode & _FROM_REGISTER and src in loaded:
                loaded.add(dst)
            elif opcode & 0xF0 == _MOVE:
                loaded.discard(dst)
    if reads_back and (_has_row(loads, CROWD // 2) or _has_row(stores, CROWD // 2)):
        return True
    if len(carriers) < 2:  # The cure needs one register too.
        return False
    # One more than the eight bytes that any unaligned long takes.
    return bool(moves) and (_has_row(loads, CROWD + 1) or _has_row(moves, CROWD + 1))


def _has_row(accesses: set[_Access], length: int) -> bool:
    return any(
        all((width, offset + step * width) in accesses for step in range(1, length))
        for width, offset in accesses
    )


def _moves_in_strides(code: Code) -> bool:
    """The start of a half copy: 8 bytes move at offset 0, and the next 8 further on than 8."""
    for index, (opcode, scratch, source, offset) in enumerate(code[:-3]):
        if opcode == _LOAD_DOUBLE and not offset:
            target, stride = code[index + 1][1], code[index + 2][3]
            if stride > 8 and code[index + 1 : index + 4] == [
                (_STORE_DOUBLE, target, scratch, 0),
                (_LOAD_DOUBLE, scratch, source, stride),
                (_STORE_DOUBLE, target, scratch, stride),
            ]:
                return True
    return False
