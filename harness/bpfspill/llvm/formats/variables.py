"""The variables that an object's debug info places in each function's frame."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from math import prod
from typing import NamedTuple

from bpfspill.llvm.formats.dwarf import UNREADABLE, Attributes, CompileUnit, Cursor, Dwarf
from bpfspill.llvm.formats.elf import BpfObject
from bpfspill.llvm.formats.frames import InlinedCall, Variable

# Tags
_ARRAY, _PARAMETER, _POINTER, _SUBRANGE, _FUNCTION, _VARIABLE = 0x01, 0x05, 0x0F, 0x21, 0x2E, 0x34
_BLOCK, _INLINED = 0x0B, 0x1D
_KEYWORDS = {0x04: "enum ", 0x13: "struct ", 0x17: "union "}
_QUALIFIERS = {0x26: "const ", 0x35: "volatile "}
# Attributes
_RANGES, _CALL_FILE, _CALL_LINE = 0x55, 0x58, 0x59
_LOCATION, _NAME, _BYTES, _LAST_INDEX, _ORIGIN, _COUNT = 0x02, 0x03, 0x0B, 0x2F, 0x31, 0x37
_CODE, _FILE, _LINE, _TYPE = 0x11, 0x3A, 0x3B, 0x49
# Operations: an offset from the frame base or from r10, an addition, and the end of a part.
_IN_FRAME = (0x91, 0x7A)
_MAY_BE_IN_FRAME = re.compile(b"[%b]" % bytes(_IN_FRAME))
_ADD, _PIECE = 0x23, 0x93
# Those that say that a part is elsewhere: a constant, or in or behind another register.
_WITH_OPERAND = (0x10, 0x11, *range(0x70, 0x90))
_WITHOUT_OPERAND = (0x9F, *range(0x30, 0x70))
_POINTER_BYTES = 8
_DEEPEST_TYPE = 64


class Placed(NamedTuple):
    variable: Variable
    size: int
    # As the debug info has it. See `offset`.
    position: int

    def offset(self, frame: int) -> int:
        """From r10. LLVM before 23 counts up from the bottom of the frame, yet names r10."""
        return self.position if self.position < 0 else self.position - frame


def frame_variables(elf: BpfObject, wanted: Container[str]) -> dict[str, list[Placed]]:
    """By function. They only put names to bytes, so debug info that can't be read gives none."""
    found: dict[str, list[Placed]] = defaultdict(list)
    try:
        dwarf = Dwarf(elf)
        for unit in dwarf.units:
            function = ""
            # The depth and the offset of each inlined call that the entry in hand lies within.
            calls: list[tuple[int, int]] = []
            tags = (_FUNCTION, _INLINED, _BLOCK, _VARIABLE, _PARAMETER)
            for offset, tag, depth in unit.entries(tags, having=(_CODE, _RANGES, _LOCATION)):
                while calls and calls[-1][0] >= depth:
                    calls.pop()
                if tag == _FUNCTION:
                    function = _name(dwarf, offset)
                elif tag == _INLINED:
                    calls.append((depth, offset))
                elif tag != _BLOCK and function in wanted:
                    found[function] += _placed(dwarf, offset, [at for _, at in reversed(calls)])
    except UNREADABLE:
        return {}
    return {function: placed for function, placed in found.items() if placed}


def _placed(dwarf: Dwarf, offset: int, calls: list[int]) -> list[Placed]:
    unit = dwarf.unit_at(offset)
    location = unit.attributes(offset).get(_LOCATION)
    expressions = filter(_MAY_BE_IN_FRAME.search, unit.locations(*location)) if location else ()
    places = sorted({part for expression in expressions for part in _frame_parts(expression)})
    if not places:
        return []
    home, facts = _described(dwarf, offset)
    if _NAME not in facts:
        return []
    file = home.files[_number(facts, _FILE)] if _FILE in facts else ""
    whole = _size(dwarf, _number(facts, _TYPE))
    variable = Variable(
        home.text(*facts[_NAME]),
        file,
        _number(facts, _LINE),
        whole,
        _type_name(dwarf, _number(facts, _TYPE)),
        unit.tag(offset) == _PARAMETER,
        tuple(_inlined_call(dwarf, call) for call in calls),
    )
    joined: list[Placed] = []
    for position, part in places:
        end = position + (part or whole)
        if joined and position <= joined[-1].position + joined[-1].size and part:
            last = joined.pop()
            position, end = last.position, max(end, last.position + last.size)
        joined.append(Placed(variable, end - position, position))
    return joined


def _frame_parts(expression: bytes) -> Iterator[tuple[int, int]]:
    """The position and size of each part that is in the frame. The whole variable has size 0."""
    cursor, position = Cursor(expression, "little"), None
    while cursor.at < len(expression):
        operation = cursor.fixed(1)
        if operation in _IN_FRAME:
            position = cursor.number(signed=True)
        elif operation == _ADD and position is not None:
            position += cursor.number()
        elif operation == _PIECE:
            size = cursor.number()
            if position is not None:
                yield position, size
            position = None
        elif operation in _WITH_OPERAND or operation in _WITHOUT_OPERAND:
            position = None
            if operation in _WITH_OPERAND:
                cursor.number()
        else:
            return
    if position is not None:
        yield position, 0


def _described(dwarf: Dwarf, offset: int) -> tuple[CompileUnit, Attributes]:
    """An inlined copy leaves its name and type to the original, whose unit comes with them."""
    own = dwarf.unit_at(offset).attributes(offset)
    origin = _number(own, _ORIGIN, offset)
    home = dwarf.unit_at(origin)
    return home, own if origin == offset else home.attributes(origin)


def _name(dwarf: Dwarf, offset: int) -> str:
    home, facts = _described(dwarf, offset)
    return home.text(*facts[_NAME]) if _NAME in facts else ""


def _inlined_call(dwarf: Dwarf, offset: int) -> InlinedCall:
    unit = dwarf.unit_at(offset)
    facts = unit.attributes(offset)
    file = unit.files[_number(facts, _CALL_FILE)] if _CALL_FILE in facts else ""
    return InlinedCall(_name(dwarf, offset), file, _number(facts, _CALL_LINE))


def _type_name(dwarf: Dwarf, offset: int) -> str:
    """As in a cast: `struct event`, `char[16]`, `u64 *`."""
    prefix = suffix = ""
    for _ in range(_DEEPEST_TYPE):
        if not offset:
            break
        unit = dwarf.unit_at(offset)
        facts, tag = unit.attributes(offset), unit.tag(offset)
        if tag in _KEYWORDS or (_NAME in facts and tag != _POINTER):
            name = _KEYWORDS.get(tag, "") + (_name(dwarf, offset) or "{...}")
            return prefix + name + suffix
        if tag == _ARRAY:
            suffix += "".join(f"[{length}]" for length in _lengths(unit, offset))
        suffix = " *" * (tag == _POINTER) + suffix
        prefix += _QUALIFIERS.get(tag, "")
        offset = _number(facts, _TYPE)
    return f"{prefix}void{suffix}"


def _lengths(unit: CompileUnit, array: int) -> list[int]:
    ranges = (unit.attributes(at) for at, _, _ in unit.entries((_SUBRANGE,), array))
    return [_number(each, _COUNT, _number(each, _LAST_INDEX, -1) + 1) for each in ranges]


def _size(dwarf: Dwarf, offset: int) -> int:
    count = 1
    for _ in range(_DEEPEST_TYPE):
        if not offset:
            break
        unit = dwarf.unit_at(offset)
        facts, tag = unit.attributes(offset), unit.tag(offset)
        if _BYTES in facts or tag == _POINTER:
            return count * _number(facts, _BYTES, _POINTER_BYTES)
        if tag == _ARRAY:
            count *= prod(_lengths(unit, offset))
        offset = _number(facts, _TYPE)
    return 0


def _number(facts: Attributes, name: int, default: int = 0) -> int:
    value = facts.get(name, (0, default))[1]
    return value if isinstance(value, int) else default
