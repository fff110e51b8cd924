"""Sums up a function that does one memory operation, and otherwise only hands its locals out."""

import re
from typing import NamedTuple

from bpfspill.llvm.formats.ir.layout import Type
from bpfspill.llvm.formats.ir.module import Function, Module
from bpfspill.llvm.formats.ir.operations import Operation, within
from bpfspill.llvm.formats.ir.pointers import Pointer, trace
from bpfspill.llvm.formats.ir.tokens import NAME, Cursor

# Lines that cost nothing: addresses, and debug info.
_FREE = re.compile(
    rf"  %{NAME} = (?:bitcast|getelementptr) |    #dbg_|  (?:tail )?call void @llvm\.dbg\."
    rf"|{NAME}:|$"
)
_ATTACHMENTS = re.compile(r"(?:, !(?:dbg|tbaa|tbaa\.struct|DIAssignID) ![0-9]+)+$")
_POINTER = r"(?:ptr|i[0-9]+\*)"
_LOCAL = re.compile(rf"  (%{NAME}) = alloca ([^,]*), align ([0-9]+)")
_EVENT = re.compile(
    r"  call void (?:@llvm\.lifetime\.(start|end)\.\w+\((?:i64 [0-9]+, )?|(@[\w.$]+)\()"
    rf"{_POINTER}(?: noundef| nonnull)* (%{NAME})\)(?: #[0-9]+)?"
)
_NARROWING = re.compile(rf"  (%{NAME}) = trunc i32 (%{NAME}) to i8")
_LOAD = re.compile(rf"  (%{NAME}) = load i(8|16|32|64), {_POINTER} (.*), align ([0-9]+)")
_STORE = re.compile(rf"  store i(8|16|32|64) (%{NAME}|-?[0-9]+), {_POINTER} (.*), align ([0-9]+)")
_PROMISES = re.compile(r"\b(?:noalias|byval|sret|dereferenceable|align|range)\b|\.\.\.")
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


def outline(module: Module, function: Function) -> Outline | None:
    """None if the function does anything else, or is compiled with other goals or promises."""
    signature = ", ".join(function.parameters.values()) + "..." * ("...)" in function.header)
    if _PROMISES.search(signature) or _has_other_goals(module, function.header):
        return None
    try:
        return _Reader(module, function).read()
    except _DoesMore:
        return None


def _has_other_goals(module: Module, line: str) -> bool:
    groups = re.findall(r" (#[0-9]+)", line)
    return any(_OTHER_GOALS.search(module.attributes.get(group, "")) for group in groups)


class _Reader:
    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function = module, function
        lines = function.text.split("\n")[1:]
        # Last first.
        self.lines = [_ATTACHMENTS.sub("", each) for each in lines[::-1] if not _FREE.match(each)]
        self.callees: set[str] = set()
        self.value = ""

    def read(self) -> Outline:
        found = []
        while local := self._accept(_LOCAL):
            found.append((local[1], self.module.layout.read(Cursor(local[2])), int(local[3])))
        before, work, after = self._events(), self._work(), self._events()
        if self.lines != ["  ret void"] or len(self.callees) > 1:
            raise _DoesMore
        steps: list[Event | Work] = [*before, work, *after]
        parameters = list(self.function.parameters)
        return Outline(parameters, found, steps, work, "".join(self.callees), self.value)

    def _accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.fullmatch(self.lines[-1]) if self.lines else None
        if match:
            self.lines.pop()
        return match

    def _events(self) -> list[Event]:
        events = []
        while call := self._accept(_EVENT):
            if callee := call[2]:
                declaration = self.module.declarations.get(callee[1:])
                if not declaration or " section " in declaration or callee.startswith("@llvm."):
                    raise _DoesMore
                if _has_other_goals(self.module, declaration + call[0]):
                    raise _DoesMore
                self.callees.add(callee)
            local = self._side(call[3], "1")
            if local.offset:
                raise _DoesMore
            events.append(Event(call[1] or "use", local.base))
        return events

    def _work(self) -> Work:
        operations = list(within(self.module, self.function))
        if len(operations) == 1:
            return self._intrinsic(operations[0])
        load, store = self._accept(_LOAD), self._accept(_STORE)
        if not store or store[2].startswith("%") != bool(load) or (load and load[1] != store[2]):
            raise _DoesMore
        bits, dst = int(store[1]), self._side(store[3], store[4])
        if load:
            return Work("", bits // 8, dst, self._side(load[3], load[4]), None)
        return Work("", bits // 8, dst, None, int(store[2]) % (1 << bits))

    def _intrinsic(self, operation: Operation) -> Work:
        narrowing = self._accept(_NARROWING)
        if operation.form != "intrinsic" or operation.volatile or not operation.size:
            raise _DoesMore
        if not self.lines or f"@llvm.{operation.op}." not in self.lines.pop():
            raise _DoesMore
        if narrowing and operation.fill == f"i8 {narrowing[1]}":
            self.value = narrowing[2]
        elif narrowing or (not operation.src and operation.fill_byte is None):
            raise _DoesMore
        dst, src = _as_side(operation.dst), operation.src and _as_side(operation.src)
        return Work(operation.op, operation.size, dst, src, operation.fill_byte)

    def _side(self, operand: str, align: str) -> Side:
        return _as_side(trace(self.module, self.function, operand, "ptr", 0, int(align)))


def _as_side(pointer: Pointer) -> Side:
    # Machine IR spells a quoted name in its own way.
    if pointer.offset is None or pointer.address_space or pointer.base.startswith('@"'):
        raise _DoesMore
    return Side(pointer.kind, pointer.base, pointer.offset, pointer.declared)
