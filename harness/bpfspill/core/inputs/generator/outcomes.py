"""Puts a program's inputs and outcomes into words, with the names that its C uses."""

from collections.abc import Iterator
from itertools import zip_longest

from bpfspill.core.inputs.generator.inputs import Inputs, Outcome
from bpfspill.core.inputs.generator.tree import (
    Call,
    Copy,
    External,
    Layout,
    Lookup,
    Object,
    Place,
    Program,
    nodes,
)

_MAP_VALUE = "the map's value"


def describe_inputs(program: Program, inputs: Inputs, big_endian: bool) -> str:
    """Of a struct, only the members that the program names, unless it uses some struct whole."""
    code = list(nodes((*program.callees, program.entry)))
    calls = [node for node in code if isinstance(node, Call) and isinstance(node.callee, External)]
    fields = [n.field for n in code if isinstance(n, Place) and n.object.layout == program.record]
    layout = program.record
    if not (
        any(isinstance(node, Copy) for node in code)
        or any(isinstance(each, Object) for call in calls for each in call.arguments)
        or any(not field.name for field in fields)
    ):
        offsets = {field.offset for field in fields}
        layout = layout._replace(fields=tuple(f for f in layout.fields if f.offset in offsets))

    def record(name: str, data: bytes) -> str:
        listed = ", ".join(f".{at} = {value:#x}" for at, value in _units(layout, data, big_endian))
        return f"{name} = {{{listed}}}"

    parts = [
        record(f"*{parameter.name}", value)
        if isinstance(value, bytes)
        else f"{parameter.name} = {value:#x}"
        for parameter, value in zip(program.entry.parameters, inputs.arguments, strict=True)
    ]
    if any(isinstance(node, Lookup) for node in code):
        parts.append(record(_MAP_VALUE, inputs.map_value))
    if calls:
        parts.append(f"calls that return in turn {', '.join(map(hex, inputs.answers))}")
    return ", ".join(parts) or "no arguments"


def first_difference(
    program: Program, right: Outcome, wrong: Outcome, big_endian: bool
) -> tuple[str, str]:
    """What each of two unequal outcomes has there. A call can affect all else, so it goes first."""
    for number, calls in enumerate(zip_longest(right.calls, wrong.calls), 1):
        if calls[0] != calls[1]:
            return _call(number, calls[0]), _call(number, calls[1])
    if right.result != wrong.result:
        return f"the result {right.result:#x}", f"the result {wrong.result:#x}"
    pointers = [f"*{each.name}" for each in program.entry.parameters if isinstance(each, Object)]
    memory: list[tuple[str, Layout, bytes | None, bytes | None]] = [
        (name, program.record, right.buffers[at], wrong.buffers[at])
        for at, name in enumerate([*pointers, _MAP_VALUE])
    ]
    memory += [
        (item.name, item.layout, right.globals.get(item.name), wrong.globals.get(item.name))
        for item in program.globals
    ]
    name, layout, first, second = next(each for each in memory if each[2] != each[3])
    if first is None or second is None:
        return f"{name} {'un' * (not first)}changed", f"{name} {'un' * (not second)}changed"
    pairs = zip(_units(layout, first, big_endian), _units(layout, second, big_endian), strict=True)
    for (at, expected), (_, observed) in pairs:
        if expected != observed:
            return f"{expected:#x} in {at} of {name}", f"{observed:#x} in {at} of {name}"
    return f"the padding of {name} unchanged", f"the padding of {name} changed"


def _call(number: int, call: tuple[str, tuple[int | bytes, ...]] | None) -> str:
    if call is None:
        return f"no call {number}"
    name, arguments = call
    listed = (hex(each) if isinstance(each, int) else f"<{each.hex()}>" for each in arguments)
    return f"call {number} to {name}({', '.join(listed)})"


def _units(layout: Layout, data: bytes, big_endian: bool) -> Iterator[tuple[str, int]]:
    """Each element, unsigned. Bitfields that share a unit are given as that one number."""
    for field in layout.fields:
        size = field.type.size
        for index in range(0 if field.bits_before else field.length or 1):
            unit = data[field.offset + index * size :][:size]
            name = f"{field.name}[{index}]" if field.length else field.name
            label = f"{name}'s unit" if field.bits else name
            yield label, int.from_bytes(unit, "big" if big_endian else "little")
