"""The bytes of one local or global, or of all the memory outside the program."""

from enum import Enum, auto
from typing import Literal, NamedTuple, TypeAlias

from bpfspill.core.oracle.reference.values import (
    ADDRESS_BITS,
    POISON,
    Address,
    Poison,
    Unknown,
    Value,
    bits_of,
    has_members,
    member_types,
    members,
    ones,
    partly,
    undef,
    unspecified,
    width,
)
from bpfspill.llvm.formats.ir import Type

ByteOrder: TypeAlias = Literal["big", "little"]
PAGE_BYTES = 256
UNDEF_BYTE = undef(8)


class Place(Enum):
    LOCAL = auto()
    GLOBAL = auto()
    # A function or a block.
    CODE = auto()
    # What pointer arguments and helpers point to. An offset in it is an address.
    OUTSIDE = auto()
    # What the legacy packet loads read.
    PACKET = auto()


class Piece(NamedTuple):
    """One byte of a stored address."""

    address: Address
    position: int


class Source:
    """Stands in each byte whose content comes from outside and hasn't been read yet.

    The content is chosen at the first read, when its type and its use are known.
    """

    def __init__(self, storage: "Storage") -> None:
        self.storage = storage
        # What has been chosen, by offset in the storage.
        self.chosen: dict[int, bytes] = {}


Cell: TypeAlias = int | Unknown | Poison | Piece | Source


class Storage:
    def __init__(self, place: Place, name: str, size: int, align: int = 1) -> None:
        self.place, self.name, self.size, self.align = place, name, size, align
        self.is_alive = True
        self.is_writable = place in (Place.LOCAL, Place.OUTSIDE)
        # Whether the object file names it, and whether equal constants may share its address.
        self.has_symbol = self.may_merge = False
        self._pages: dict[int, list[Cell]] = {}
        self._blank: Cell = UNDEF_BYTE
        self._initial: list[Cell] = []

    def reset(self, blank: Cell = UNDEF_BYTE, initial: list[Cell] | None = None) -> None:
        """It now holds `initial`, and then `blank` up to its end."""
        self._pages, self._blank, self._initial = {}, blank, initial or []

    def read(self, offset: int, size: int) -> list[Cell]:
        number, start = divmod(offset, PAGE_BYTES)
        cells = (self._pages.get(number) or self._page(number))[start : start + size]
        while len(cells) < size:
            number += 1
            cells += self._page(number)[: size - len(cells)]
        return cells

    def write(self, offset: int, cells: list[Cell]) -> None:
        number, start = divmod(offset, PAGE_BYTES)
        done = 0
        while done < len(cells):
            part = cells[done : done + PAGE_BYTES - start]
            (self._pages.get(number) or self._page(number))[start : start + len(part)] = part
            number, start, done = number + 1, 0, done + len(part)

    def _page(self, number: int) -> list[Cell]:
        if number not in self._pages:
            page = self._initial[number * PAGE_BYTES : (number + 1) * PAGE_BYTES]
            self._pages[number] = page + [self._blank] * (PAGE_BYTES - len(page))
        return self._pages[number]


def stored_size(held: Type) -> int:
    """The bytes that a load or a store touches."""
    if held.kind == "vector":
        return (_lane_bits(held) + 7) // 8
    return held.size if has_members(held) else (width(held) + 7) // 8


def to_cells(value: Value, held: Type, order: ByteOrder) -> list[Cell]:
    size = stored_size(held)
    if has_members(held):
        cells: list[Cell] = [UNDEF_BYTE] * size
        if _is_packed(held):
            return _scalar_cells(pack(members(value), held, order), _lane_bits(held), order)
        for member, part, at in zip(members(value), member_types(held), offsets(held), strict=True):
            cells[at : at + stored_size(part)] = to_cells(member, part, order)
        return cells
    return _scalar_cells(value, width(held), order)


def from_cells(cells: list[Cell], held: Type, order: ByteOrder) -> Value:
    """No cell may be a Source."""
    if not has_members(held):
        return _scalar(cells, width(held), order)
    if _is_packed(held):
        return unpack(_scalar(cells, _lane_bits(held), order), held, order)
    return [
        from_cells(cells[at : at + stored_size(part)], part, order)
        for part, at in zip(member_types(held), offsets(held), strict=True)
    ]


def pieces(address: Address) -> list[Cell]:
    return [Piece(address, position) for position in range(ADDRESS_BITS // 8)]


def offsets(held: Type) -> list[int]:
    """Where each member starts."""
    if held.kind == "struct":
        return list(held.offsets)
    step = stored_size(held.parts[0]) if held.kind == "vector" else held.parts[0].size
    return [index * step for index in range(held.length)]


def pack(lanes: list[Value], vector: Type, order: ByteOrder) -> Value:
    """A vector as one integer."""
    if POISON in lanes:
        return POISON
    bits, known, mask = width(vector.parts[0]), 0, 0
    parts = [bits_of(lane) for lane in (lanes if order == "big" else reversed(lanes))]
    for part in parts:
        known, mask = known << bits | part.known, mask << bits | part.mask
    return partly(known, mask, any(part.is_undef for part in parts))


def unpack(value: Value, vector: Type, order: ByteOrder) -> list[Value]:
    if value is POISON:
        return [POISON] * vector.length
    bits, (known, mask, is_undef) = width(vector.parts[0]), bits_of(value)
    lanes: list[Value] = [
        partly(known >> shift & ones(bits), mask >> shift & ones(bits), is_undef)
        for shift in range(0, bits * vector.length, bits)
    ]
    return lanes[::-1] if order == "big" else lanes


def _lane_bits(vector: Type) -> int:
    return vector.length * width(vector.parts[0])


def _is_packed(held: Type) -> bool:
    """Whether it is a vector whose lanes aren't whole bytes."""
    return held.kind == "vector" and width(held.parts[0]) % 8 != 0


def _scalar_cells(value: Value, bits: int, order: ByteOrder) -> list[Cell]:
    size = (bits + 7) // 8
    if isinstance(value, Address):
        return pieces(value)
    if value is POISON:
        return [POISON] * size
    known, mask, is_undef = bits_of(value)
    mask |= ones(8 * size) ^ ones(bits)
    pairs = zip(known.to_bytes(size, order), mask.to_bytes(size, order), strict=True)
    return [partly(known, mask, is_undef) for known, mask in pairs]


def _scalar(cells: list[Cell], bits: int, order: ByteOrder) -> Value:
    first = cells[0]
    if isinstance(first, Piece) and bits == ADDRESS_BITS and cells == pieces(first.address):
        return first.address
    known, mask, is_undef = 0, 0, False
    for cell in cells if order == "big" else reversed(cells):
        if cell is POISON:
            return POISON
        assert not isinstance(cell, Source)
        part = bits_of(unspecified(8) if isinstance(cell, Piece) else cell)
        known, mask = known << 8 | part.known, mask << 8 | part.mask
        is_undef |= part.is_undef
    # An i1, say, can only be read from where an i1 was stored.
    return undef(bits) if known >> bits else partly(known, mask & ones(bits), is_undef)
