"""A module's constants: the values that operands spell, and what its globals start with."""

import re
import struct
from collections.abc import Callable

from bpfspill.core.oracle.execute.image import EXTERN_BYTES
from bpfspill.core.oracle.reference.storage import (
    UNDEF_BYTE,
    Cell,
    Piece,
    Place,
    Storage,
    offsets,
    stored_size,
    to_cells,
)
from bpfspill.core.oracle.reference.values import (
    POISON,
    Address,
    Operation,
    Unsupported,
    Value,
    filled,
    ones,
    undef,
    unspecified,
    width,
)
from bpfspill.llvm.formats.ir import Instruction, Module, Operand, Type
from bpfspill.llvm.formats.ir.instructions import EXPRESSIONS, read_operand
from bpfspill.llvm.formats.ir.module import Variable
from bpfspill.llvm.formats.ir.tokens import Cursor, plain_name, string_bytes

# A CO-RE relocation is a load from such a global. The name holds its value at compile time.
_RELOCATION = re.compile(r"llvm\..*:[0-9]+:(-?[0-9]+)\$[0-9:]*(?:\.[0-9]+)?")
_MAX_INITIALISER_BYTES = 1 << 24
_FILLERS: dict[str, Callable[[int], Value]] = {
    "zeroinitializer": lambda bits: 0,
    "null": lambda bits: 0,
    "undef": undef,
    "poison": lambda bits: POISON,
}


class Globals:
    def __init__(self, module: Module, operation: Callable[[Instruction], Operation]) -> None:
        """`operation` gives the meaning of a constant expression."""
        self._module, self._operation = module, operation
        self._addresses: dict[str, Value] = {}
        self._variables: dict[Storage, Variable] = {}
        self._initial: dict[Storage, list[Cell] | None] = {}
        self._holding_addresses: set[Storage] = set()
        # The label of each block whose address is taken.
        self.labels: dict[Storage, str] = {}

    def value(self, operand: Operand) -> Value:
        held, text, number = operand.type, operand.value, operand.integer
        if held.kind == "metadata":
            return 0
        if held.kind == "float" and text not in _FILLERS and " " not in text:
            return _float_bits(text, held)
        if number is not None:
            return number & ones(width(held))
        if text in _FILLERS:
            return filled(held, _FILLERS[text])
        if text.startswith(("@", "blockaddress")):
            return self.address(text)
        if text.startswith('c"'):
            return list(string_bytes(text[2:-1]))
        word, space, rest = text.partition(" ")
        if word in EXPRESSIONS:
            expression = Instruction(self._module.layout, "", word, space + rest, "", (0, 0))
            return self._operation(expression)(*map(self.value, expression.operands))
        if word == "splat":
            return [*map(self.value, self._members(rest))] * held.length
        if text[0] in "[{<":
            return [*map(self.value, self._members(text))]
        raise Unsupported(f"the constant {text[:40]}")

    def address(self, spelled: str) -> Value:
        if spelled not in self._addresses:
            self._addresses[spelled] = self._address(spelled)
        return self._addresses[spelled]

    def initial(self, storage: Storage) -> list[Cell] | None:
        """What a variable starts with, less any zeros at its end. None for an extern one."""
        if storage not in self._initial:
            self._initial[storage] = cells = self._initialiser(storage)
            if cells and Piece in map(type, cells):
                self._holding_addresses.add(storage)
        return self._initial[storage]

    def may_vary(self, storage: Storage) -> bool:
        """Whether a run can set it. Pointers are left alone: a helper's number is one at -O0."""
        has_pointers = _has_pointers(self._variables[storage].type)
        is_plain = not has_pointers and storage not in self._holding_addresses
        return storage.has_symbol and is_plain

    def is_visible(self, storage: Storage) -> bool:
        """Whether other files can name it."""
        return self._variables[storage].keywords.isdisjoint(("private", "internal"))

    def _address(self, spelled: str) -> Value:
        if spelled.startswith("blockaddress"):
            block = Storage(Place.CODE, spelled, 1)
            self.labels[block] = spelled.rpartition(", ")[2].removesuffix(")")
            return Address(block)
        if target := self._module.aliased(spelled):
            return self.value(target)
        name, variable = plain_name(spelled), self._module.variable(spelled)
        if variable is None:
            storage = Storage(Place.CODE, name, 1)
            function = self._module.functions.get(name)
            storage.has_symbol = not (function and "private" in function.signature.flags)
            return Address(storage)
        size, keywords = variable.type.size, variable.keywords
        if not variable.initialiser:
            size = min(size or EXTERN_BYTES, EXTERN_BYTES)
        align = variable.align if "align" in keywords else variable.type.align
        storage = Storage(Place.GLOBAL, name, size, 8 if name.startswith("llvm.") else align)
        storage.is_writable = "global" in keywords
        storage.has_symbol = "private" not in keywords and not name.startswith("llvm.")
        storage.may_merge = "unnamed_addr" in keywords
        self._variables[storage] = variable
        return Address(storage)

    def _initialiser(self, storage: Storage) -> list[Cell] | None:
        variable, order = self._variables[storage], self._module.layout.byte_order
        held = variable.type
        if storage.name.startswith("llvm."):
            # The number of a BTF type is settled only when the object is written.
            found = _RELOCATION.fullmatch(storage.name)
            value = int(found[1]) & ones(width(held)) if found else unspecified(width(held))
            return to_cells(value, held, order)
        if variable.initialiser in ("", "zeroinitializer"):
            return [] if variable.initialiser else None
        if held.size > _MAX_INITIALISER_BYTES:
            raise Unsupported(f"an initialiser of {held.size:,} bytes")
        return self._cells(Operand(held, variable.initialiser))

    def _cells(self, constant: Operand) -> list[Cell]:
        """As `to_cells` gives them, but without a value for each byte of a large array."""
        held, text = constant.type, constant.value
        if text in ("zeroinitializer", "undef"):
            return [UNDEF_BYTE if text == "undef" else 0] * stored_size(held)
        if text.startswith('c"'):
            return list(string_bytes(text[2:-1]))
        if held.kind not in ("struct", "array") or text == "poison":
            return to_cells(self.value(constant), held, self._module.layout.byte_order)
        cells: list[Cell] = [UNDEF_BYTE] * held.size
        for member, at in zip(self._members(text), offsets(held), strict=True):
            cells[at : at + stored_size(member.type)] = self._cells(member)
        return cells

    def _members(self, text: str) -> list[Operand]:
        cursor = Cursor(text[1:] if text.startswith("<{") and text.endswith("}>") else text)
        cursor.take()
        found = []
        while cursor.peek() not in ("]", "}", ">", ")"):
            found.append(read_operand(self._module.layout, cursor))
            cursor.accept(",")
        return found


def _has_pointers(held: Type) -> bool:
    return held.kind == "pointer" or any(map(_has_pointers, held.parts))


def _float_bits(text: str, held: Type) -> int:
    """A float is printed as the double of the same value, in decimal or as its bits."""
    if not re.fullmatch(r"0x[0-9A-F]{16}|-?[0-9]+\.[0-9]+e[-+][0-9]+", text):
        raise Unsupported(f"the constant {held} {text}")
    double = bytes.fromhex(text[2:]) if text.startswith("0x") else struct.pack(">d", float(text))
    (number,) = struct.unpack(">d", double)
    if held.size != 8 and (held.size != 4 or number != number):
        raise Unsupported(f"the constant {held} {text}")
    return int.from_bytes(double if held.size == 8 else struct.pack(">f", number), "big")
