"""Summarises a function that does one memory operation and passes its locals to one callee."""

import re
from typing import NamedTuple

from bpfspill.llvm.formats.ir.instructions import Instruction, Operand
from bpfspill.llvm.formats.ir.layout import Type
from bpfspill.llvm.formats.ir.module import Function
from bpfspill.llvm.formats.ir.operations import Operation, within
from bpfspill.llvm.formats.ir.pointers import Pointer, trace

_PLAIN_ATTACHMENTS = {"dbg", "tbaa", "tbaa.struct", "DIAssignID"}
_PROMISES = ("noalias", "byval", "sret", "dereferenceable", "align", "range")
_OTHER_GOALS = re.compile(r"\b(?:optnone|optsize|minsize|naked|ssp\w*|bpf_fastcall)\b")


class Side(NamedTuple):
    # As in Pointer; the alignment is the one written on the instruction.
    kind: str
    base: str
    offset: int
    align: int


class Work(NamedTuple):
    # Empty for one store, of a constant or of what one load gave.
    op: str
    size: int
    dst: Side
    src: Side | None
    # What is filled in or stored, if that is a constant.
    value: int | None


class Event(NamedTuple):
    # "start" or "end" of the local's lifetime, or "use" where it goes to the callee.
    name: str
    local: str


class Outline(NamedTuple):
    parameters: list[str]
    # The name, type and alignment of each.
    locals: list[tuple[str, Type, int]]
    steps: list[Event | Work]
    work: Work
    # The function that gets the locals, and the int that a fill takes its byte from, if any.
    callee: str
    value: str


class _DoesMore(Exception):
    pass


def outline(function: Function) -> Outline | None:
    """None if the function does anything else, or has attributes that change its code."""
    try:
        return _outline(function)
    except _DoesMore:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _DoesMore


def _outline(function: Function) -> Outline:
    _require(len(function.blocks) == 1 and not function.signature.is_variadic)
    _require(not any(parameter.has(*_PROMISES) for parameter in function.parameters.values()))
    _require(not _OTHER_GOALS.search(function.attributes))
    body = [i for i in function.instructions if i.opcode not in ("bitcast", "getelementptr")]
    _require(body and str(body.pop()) == "ret void")
    _require(all(each.attachments.keys() <= _PLAIN_ATTACHMENTS for each in body))
    operations = list(within(function))
    calls = [operation.call for operation in operations]
    allocas = [each for each in body if each.opcode == "alloca" and not each.operands]
    body = body[len(allocas) :]
    places = [at for at, each in enumerate(body) if each.opcode != "call" or each in calls]
    _require(places and places[-1] - places[0] < len(places))
    before, middle, after = body[: places[0]], [body[at] for at in places], body[places[-1] + 1 :]
    work, value = _intrinsic(middle, operations[0]) if calls else (_move(function, middle), "")
    callees = {call.callee for call in before + after if call.is_plain_call}
    _require(len(callees) <= 1)
    steps: list[Event | Work] = [_event(function, call) for call in before + after]
    steps.insert(len(before), work)
    declared = [(each.result, each.element, each.align) for each in allocas]
    return Outline(list(function.parameters), declared, steps, work, "".join(callees), value)


def _event(function: Function, call: Instruction) -> Event:
    _require(call.operands and not call.result)
    local = _side(function, call.operands[-1], 1)
    _require(not local.offset)
    if call.callee.startswith("@llvm.lifetime."):
        return Event(call.callee.split(".")[2], local.base)
    callee = function.module.declarations.get(call.callee[1:])
    if not callee or not call.is_plain_call or "section" in callee.signature.suffix:
        raise _DoesMore
    _require(len(call.operands) == 1 and all(flag[0] == "#" for flag in call.flags))
    _require(set(call.operands[0].attributes) <= {"noundef", "nonnull"})
    _require(not _OTHER_GOALS.search(callee.attributes + function.module.attributes(call.flags)))
    return Event("use", local.base)


def _move(function: Function, instructions: list[Instruction]) -> Work:
    _require([each.opcode for each in instructions] in (["store"], ["load", "store"]))
    _require(not any(each.flags for each in instructions))
    *loads, store = instructions
    value, address = store.operands[:2]
    _require(value.type.bits in (8, 16, 32, 64))
    dst = _side(function, address, store.align)
    if loads:
        _require(value.value == loads[0].result)
        src = _side(function, loads[0].operands[0], loads[0].align)
        return Work("", value.type.size, dst, src, None)
    if value.integer is None:
        raise _DoesMore
    return Work("", value.type.size, dst, None, value.integer % (1 << value.type.bits))


def _intrinsic(instructions: list[Instruction], operation: Operation) -> tuple[Work, str]:
    *casts, call = instructions
    size, value = operation.size, ""
    if call is not operation.call or operation.form != "intrinsic" or not size:
        raise _DoesMore
    if not operation.src and operation.fill_byte is None:
        _require([(c.opcode, c.result) for c in casts] == [("trunc", operation.fill.value)])
        (source,) = casts.pop().operands
        _require(source.type.bits == 32)
        value = source.value
    _require(not casts and not operation.volatile)
    dst, src = _as_side(operation.dst), operation.src and _as_side(operation.src)
    return Work(operation.op, size, dst, src, operation.fill_byte), value


def _side(function: Function, address: Operand, align: int) -> Side:
    return _as_side(trace(function, address))._replace(align=align)


def _as_side(pointer: Pointer) -> Side:
    # Machine IR spells a quoted name in its own way.
    if pointer.offset is None or pointer.address_space or pointer.base.startswith('@"'):
        raise _DoesMore
    return Side(pointer.kind, pointer.base, pointer.offset, pointer.declared)
