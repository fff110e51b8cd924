"""The variables that an object's debug info places in each function's frame."""

from collections import defaultdict
from math import prod
from typing import NamedTuple

from bpfspill.observe.dwarf import UNREADABLE, Attributes, Cursor, Dwarf
from bpfspill.observe.elf import BpfObject
from bpfspill.observe.frames import Variable

# Tags
_ARRAY, _PARAMETER, _POINTER, _SUBRANGE, _FUNCTION, _VARIABLE = 0x01, 0x05, 0x0F, 0x21, 0x2E, 0x34
# Attributes
_LOCATION, _NAME, _BYTES, _LAST_INDEX, _ORIGIN, _COUNT = 0x02, 0x03, 0x0B, 0x2F, 0x31, 0x37
_FILE, _LINE, _TYPE = 0x3A, 0x3B, 0x49
# Operations: an offset from the frame base or from r10, and a part of a variable.
_IN_FRAME = (0x91, 0x7A)
_PIECE = 0x93
_POINTER_BYTES = 8
_DEEPEST_TYPE = 64


class Placed(NamedTuple):
    variable: Variable
    size: int
    # As the debug info has it. See `offset`.
    position: int

    def offset(self, frame: int) -> int:
        """From r10. LLVM counts up from the bottom of the frame, though it names r10."""
        return self.position if self.position < 0 else self.position - frame


def frame_variables(elf: BpfObject) -> dict[str, list[Placed]]:
    """By function. They only put names to bytes, so debug info that can't be read gives none."""
    found: dict[str, list[Placed]] = defaultdict(list)
    try:
        dwarf = Dwarf(elf)
        function = 0
        for offset, tag in dwarf.entries((_FUNCTION, _VARIABLE, _PARAMETER)):
            if tag == _FUNCTION:
                function = offset
            elif function and (placed := _placed(dwarf, offset)):
                found[dwarf.text(*_described(dwarf, function)[_NAME])] += placed
    except UNREADABLE:
        return {}
    return found


def _placed(dwarf: Dwarf, offset: int) -> list[Placed]:
    location = dwarf.attributes(offset).get(_LOCATION)
    expressions = dict.fromkeys(dwarf.locations(*location)) if location else {}
    places = [place for place in map(_frame_place, expressions) if place]
    if not places or _NAME not in (facts := _described(dwarf, offset)):
        return []
    file = dwarf.files[_number(facts, _FILE)] if _FILE in facts else ""
    variable = Variable(dwarf.text(*facts[_NAME]), file, _number(facts, _LINE))
    whole = _size(dwarf, _number(facts, _TYPE))
    return [Placed(variable, part or whole, position) for position, part in places]


def _frame_place(expression: bytes) -> tuple[int, int] | None:
    """The position, and the size if only a part of the variable is there."""
    cursor = Cursor(expression, "little")
    while cursor.at < len(expression) and expression[cursor.at] == _PIECE:  # Parts that are gone.
        cursor.take(1)
        cursor.number()
    if cursor.at == len(expression) or cursor.fixed(1) not in _IN_FRAME:
        return None
    position = cursor.number(signed=True)
    if cursor.at == len(expression):
        return position, 0
    return (position, cursor.number()) if cursor.fixed(1) == _PIECE else None


def _described(dwarf: Dwarf, offset: int) -> Attributes:
    """An inlined copy leaves its name and type to the original."""
    own = dwarf.attributes(offset)
    return dwarf.attributes(_number(own, _ORIGIN)) | own if _ORIGIN in own else own


def _size(dwarf: Dwarf, offset: int) -> int:
    count = 1
    for _ in range(_DEEPEST_TYPE):
        if not offset:
            break
        facts, tag = dwarf.attributes(offset), dwarf.tag(offset)
        if _BYTES in facts or tag == _POINTER:
            return count * _number(facts, _BYTES, _POINTER_BYTES)
        if tag == _ARRAY:
            ranges = (dwarf.attributes(at) for at, _ in dwarf.entries((_SUBRANGE,), offset))
            count *= prod(_number(r, _COUNT, _number(r, _LAST_INDEX, -1) + 1) for r in ranges)
        offset = _number(facts, _TYPE)
    return 0


def _number(facts: Attributes, name: int, default: int = 0) -> int:
    value = facts.get(name, (0, default))[1]
    return value if isinstance(value, int) else default
