"""An object as the walks see it: its functions, and what their relocations refer to.

A set of things to call is an integer. The low bits stand for the helpers, by their numbers, and
the bits above for the object's functions and then its undefined symbols.
"""

import struct
from typing import Final

from bpfspill.core.verifier.helpers import (
    CALLBACK_REGISTERS,
    HELPER_COUNT,
    KFUNC_PREFIXES,
    TIMER_SET_CALLBACK,
    TRACING_PROGRAMS,
    deferred_callback_register,
    program_type,
)
from bpfspill.core.verifier.outline import NO_FALL_THROUGH, Blocks, Outline
from bpfspill.core.verifier.values import CODE, DATA, MAP, VAGUE, Value, anything, join, pointer
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.btf_types import MapSizes
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction, Symbol
from bpfspill.llvm.formats.instructions import (
    JUMP_REGISTER,
    LOAD_IMMEDIATE,
    LOCAL_CALL,
    SLOT_BYTES,
)
from bpfspill.system.errors import InputError

_JUMP_TABLES: Final = ".jumptables"


class Body:
    """One function."""

    def __init__(self, number: int, function: ObjectFunction, elf: BpfObject) -> None:
        self.number = number
        self.function = function
        self.code = function.instructions
        self.outline = Outline(self.code)
        self.blocks = Blocks(self.code, self.outline.jumps, self._table_targets(elf))
        self.program_type = program_type(elf.sections[function.section].name)
        self.symbol = elf.symbols.get(function.name) or Symbol(function.name, None, 0, 0, "")
        # What each direct call goes to, by its index, and the functions whose address it loads.
        self.callees: dict[int, int] = {}
        self.addresses: dict[int, int] = {}
        # The calls that land in the object, but on the start of no function.
        self.stray_calls: list[int] = []
        self.is_called = False
        # Whether it may hand its caller a function's address, to be set as a timer's callback.
        self.may_pick_callback = False

    @property
    def sees_packet(self) -> bool:
        """Whether its first argument may be a context that holds packet pointers."""
        return not self.is_called and self.program_type not in TRACING_PROGRAMS

    def _table_targets(self, elf: BpfObject) -> list[int]:
        jumps = self.outline.jumps
        if not any(self.code[index].opcode == JUMP_REGISTER for index in jumps):
            return []
        layout = ">Q" if elf.big_endian else "<Q"
        targets: set[int] = set()
        for symbol in self.function.relocations.values():
            if symbol.section is not None and elf.sections[symbol.section].name == _JUMP_TABLES:
                table = elf.sections[symbol.section].data[symbol.value :][: symbol.size]
                for (offset,) in struct.iter_unpack(layout, table[: len(table) & ~7]):
                    targets.add((offset - self.function.start) // SLOT_BYTES)
        # Without a table, any code that nothing falls into may be the target.
        return sorted(targets) or [
            at + 1 for at in jumps if self.code[at].opcode in NO_FALL_THROUGH
        ]


class Program:
    def __init__(self, elf: BpfObject, btf: Btf) -> None:
        self.elf = elf
        self.btf = btf
        self.bodies = [
            Body(HELPER_COUNT + position, function, elf)
            for position, function in enumerate(elf.functions.values())
        ]
        # The name of each thing to call that isn't a helper.
        self.names = list(elf.functions)
        self._undefined: dict[str, int] = {}
        self._starts = {
            (body.function.section, body.function.start): body.number
            for body in self.bodies
            if body.code
        }
        self._calls_through_register = any(b.outline.calls_through_register for b in self.bodies)
        for body in self.bodies:
            self._resolve(body)
        if self._calls_through_register or any(map(self._defers, self.bodies)):
            self._mark_pickers()
        self._follows_undefined = self._calls_through_register or self._may_call_back_elsewhere()
        # By section and offset, the addresses that the data holds.
        self._pointers = self._data_pointers()
        self.has_tables = self._follows_undefined or any(
            value.kind == CODE for table in self._pointers.values() for value in table.values()
        )

    def body(self, number: int) -> Body | None:
        position = number - HELPER_COUNT
        return self.bodies[position] if 0 <= position < len(self.bodies) else None

    def name(self, number: int) -> str:
        return self.names[number - HELPER_COUNT]

    def is_kfunc(self, name: str) -> bool:
        return name in self.btf.kfuncs or self.is_presumed_kfunc(name)

    def is_presumed_kfunc(self, name: str) -> bool:
        return name.startswith(KFUNC_PREFIXES) and name not in self.btf.declared

    def is_verified_apart(self, body: Body) -> bool:
        """The verifier checks a global function alone, if BTF gives its parameters.

        libbpf passes a hidden one off as static.
        """
        return body.symbol.is_global and not body.symbol.is_hidden and self.btf.is_present

    def is_global_elsewhere(self, name: str) -> bool:
        """Whether the source declares it as a function of another file that is verified apart."""
        symbol = self.elf.symbols.get(name)
        is_declared = name in self.btf.declared and name not in self.btf.kfuncs
        return is_declared and not (symbol and symbol.is_hidden)

    def has_unknown_arguments(self, body: Body) -> bool:
        """A global function is checked for any arguments, whichever file calls it."""
        return self.is_verified_apart(body) and (body.is_called or not body.program_type)

    def may_be_called_indirectly(self, number: int) -> bool:
        """Only a static function may, and the verifier doesn't trust a table that can change."""
        body = self.body(number)
        if body is None or self.is_verified_apart(body):
            return False
        return any(number in each.addresses.values() for each in self.bodies) or any(
            value.kind == CODE and value.tag >> number & 1
            for section, table in self._pointers.items()
            if self.elf.sections[section].name.startswith((".rodata", ".data.rel.ro"))
            for value in table.values()
        )

    def address(self, symbol: Symbol, addend: int, as_number: bool) -> Value | None:
        """What a relocated 64-bit load gives."""
        if symbol.section is not None and self.elf.sections[symbol.section].name == ".maps":
            sizes = self.btf.maps.get(symbol.name, MapSizes(0, 0))
            map_ = pointer(MAP, 0, sizes.key)
            map_.origin = sizes.value
            return map_
        target = self._pointer(symbol, addend)
        if target is not None and (target.kind == CODE or self.has_tables):
            return target
        if not as_number or symbol.section is None:
            return None
        # The verifier reads what the loader has put in a constant section.
        return anything(
            VAGUE if self.elf.sections[symbol.section].name.startswith(".rodata") else 0
        )

    def read(self, base: Value, offset: int) -> Value | None:
        """The addresses and helpers that a 64-bit load from data may give."""
        data, pointers = self.elf.sections[base.tag].data, self._pointers.get(base.tag, {})
        low, high = base.low + offset, base.high + offset
        if low != high:
            start, end = self._extent(base.tag, base.origin)
            low, high = max(low, start), min(high, end - SLOT_BYTES)
        found: Value | None = None
        for at in range(max(low + 7 & ~7, 0), min(high + 1, len(data)), SLOT_BYTES):
            value = pointers.get(at)
            if value is None and self._calls_through_register:
                helper = self._word(data, at)
                value = pointer(CODE, 0, 1 << helper) if 0 < helper < HELPER_COUNT else None
            if value is not None:
                found = value if found is None else join(found, value, False)
        return found

    def _resolve(self, body: Body) -> None:
        function = body.function
        for index in body.outline.calls:
            _, _, src, _, imm = body.code[index]
            symbol = function.relocations.get(index)
            if symbol is not None and symbol.section is None:
                body.callees[index] = self._number_undefined(symbol.name)
            elif symbol is not None:
                self._call(body, index, symbol.section or 0, symbol.value + (imm + 1) * SLOT_BYTES)
            elif src == LOCAL_CALL:
                start = function.start + (index + imm + 1) * SLOT_BYTES
                self._call(body, index, function.section, start)
        for index, symbol in function.relocations.items():
            opcode, _, _, _, imm = body.code[index]
            place = symbol.section or 0, symbol.value + imm
            if opcode == LOAD_IMMEDIATE and place in self._starts:
                body.addresses[index] = self._starts[place]
                self.bodies[self._starts[place] - HELPER_COUNT].is_called = True

    def _defers(self, body: Body) -> bool:
        return any(
            deferred_callback_register(self.name(body.callees[index]))
            if index in body.callees
            else body.code[index].imm == TIMER_SET_CALLBACK
            for index in body.outline.calls
        )

    def _may_call_back_elsewhere(self) -> bool:
        """Whether a helper may be given a callback that another file defines."""
        loaded = {
            symbol.name
            for body in self.bodies
            for index, symbol in body.function.relocations.items()
            if symbol.section is None and body.code[index].opcode == LOAD_IMMEDIATE
        }
        if loaded and self.btf.is_present:
            loaded = loaded.intersection(self.btf.declared) - self.btf.kfuncs
        calls = (body.code[index].imm for body in self.bodies for index in body.outline.calls)
        return bool(loaded) and any(helper in CALLBACK_REGISTERS for helper in calls)

    def _mark_pickers(self) -> None:
        """Those that load a function's address, and their callers."""
        found = [body for body in self.bodies if body.addresses]
        while found:
            numbers = {body.number for body in found}
            for body in found:
                body.may_pick_callback = True
            others = [body for body in self.bodies if not body.may_pick_callback]
            found = [body for body in others if not numbers.isdisjoint(body.callees.values())]

    def _call(self, body: Body, index: int, section: int, start: int) -> None:
        callee = self.body(self._starts.get((section, start), 0))
        if callee is None:
            label = f"{self.elf.sections[section].name}{start:+}"
            body.callees[index] = self._number_undefined(label)
            body.stray_calls.append(index)
        else:
            body.callees[index] = callee.number
            callee.is_called = True

    def _number_undefined(self, name: str) -> int:
        if name not in self._undefined:
            self._undefined[name] = HELPER_COUNT + len(self.names)
            self.names.append(name)
        return self._undefined[name]

    def _pointer(self, symbol: Symbol, addend: int) -> Value | None:
        if symbol.section is None:
            if not self._follows_undefined:
                return None
            return pointer(CODE, 0, 1 << self._number_undefined(symbol.name))
        offset = symbol.value + addend
        if (symbol.section, offset) in self._starts:
            return pointer(CODE, 0, 1 << self._starts[symbol.section, offset])
        value = pointer(DATA, offset, symbol.section)
        value.origin = offset
        return value

    def _data_pointers(self) -> dict[int, dict[int, Value]]:
        sections = self.elf.sections
        relocations = {s.name[4:]: s.data for s in sections if s.name.startswith(".rel")}
        found: dict[int, dict[int, Value]] = {}
        # A table may have a section of its own, named as the user likes.
        used = {
            symbol.section
            for body in (self.bodies if self._calls_through_register else [])
            for symbol in body.function.relocations.values()
        } - {body.function.section for body in self.bodies}
        for number, section in enumerate(sections):
            is_data = number in used or section.name.startswith((".data", ".rodata"))
            if is_data and section.name in relocations:
                found[number] = {}
                layout = ">QQ" if self.elf.big_endian else "<QQ"
                table = relocations[section.name]
                for at, info in struct.iter_unpack(layout, table[: len(table) & ~15]):
                    if info >> 32 >= len(self.elf.symbol_table):
                        raise InputError(f"the relocations of {section.name} are damaged")
                    symbol = self.elf.symbol_table[info >> 32]
                    value = self._pointer(symbol, self._word(section.data, at))
                    if value is not None:
                        found[number][at] = value
        return found

    def _word(self, data: bytes, at: int) -> int:
        return int.from_bytes(data[at : at + 8], "big" if self.elf.big_endian else "little")

    def _extent(self, section: int, offset: int) -> tuple[int, int]:
        """Of the variable at this offset, or else of the whole section."""
        for symbol in self.elf.symbol_table:
            if symbol.section == section and symbol.value <= offset < symbol.value + symbol.size:
                return symbol.value, symbol.value + symbol.size
        return 0, self.elf.sections[section].size


def members(targets: int) -> list[int]:
    found = []
    while targets:
        found.append(targets.bit_length() - 1)
        targets ^= 1 << found[-1]
    return found
