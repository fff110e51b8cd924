"""Writes planned accesses as IR, and puts them in the place of the operations."""

from collections.abc import Iterable
from typing import NamedTuple

from bpfmodel.pairs import BACKWARD, TESTED, Access, Plan
from bpfspill.llvm.formats.ir import Function, Instruction, Module, Operation, Pointer
from bpfspill.llvm.formats.ir.module import Span

# Marks a call of the library's function until `with_library` has made room for its name.
_LIBRARY = "library:"


class Expansion(NamedTuple):
    operation: Operation
    # None for a call of the library's function.
    plan: Plan | None
    # The source's bytes, if it is a constant.
    data: bytes | None = None
    # The higher alignment that the plan needs of the local that it writes.
    raised: int | None = None
    # Whether the backend must not see which global the source is.
    hidden: bool = False


def edits_for(function: Function, expansions: list[Expansion]) -> dict[Span, str]:
    """Puts the expansions in the function. New values get names, so numbers stay."""
    prefix = function.unused_name("pairs")
    edits = {}
    # For each block that a direction test splits, the block that now ends it.
    ends: dict[str, str] = {}
    raised: dict[str, int] = {}
    for index, expansion in enumerate(expansions):
        call, local = expansion.operation.call, expansion.operation.dst.base
        writer = _Writer(f"{prefix}{index}", expansion, function.module)
        edits[call.span] = writer.text()
        if expansion.plan and expansion.plan.direction == TESTED:
            ends[call.block] = f"%{writer.name}.done"
        if expansion.raised:
            raised[local] = max(expansion.raised, raised.get(local, 1))
    for each in function.instructions:
        if each.result in raised:
            written = str(each).removesuffix(f", align {each.align}")
            edits[each.span] = f"  {written}, align {raised[each.result]}{each.attachments_text}"
        elif ends and each.opcode == "phi" and not ends.keys().isdisjoint(each.labels):
            edits[each.span] = relabelled(each, ends)
    return edits


def relabelled(phi: Instruction, labels: dict[str, str]) -> str:
    incoming = zip(phi.operands, phi.labels, strict=True)
    listed = ", ".join(f"[ {each.value}, {labels.get(label, label)} ]" for each, label in incoming)
    return f"  {phi.result} = phi {phi.type} {listed}{phi.attachments_text}"


def with_library(module: Module, text: str, called: list[Operation]) -> str:
    """Declares what these operations now call.

    A static function of the same name may have been specialised for its own callers, so it gets
    another name.
    """
    for op, pointer in {operation.op: operation.dst.type for operation in called}.items():
        own = module.functions.get(op)
        if own and own.has_only_known_callers:
            text = text.replace(f" @{op}(", f" @{op}.static(")
        if (not own or own.has_only_known_callers) and op not in module.declarations:
            second = "i32" if op == "memset" else pointer
            text += f"\ndeclare {pointer} @{op}({pointer}, {second}, i64)\n"
        text = text.replace(f" @{_LIBRARY}{op}(", f" @{op}(")
    return text


class _Writer:
    def __init__(self, name: str, expansion: Expansion, module: Module) -> None:
        self.name = name
        self.operation, self.plan, self.data = expansion.operation, expansion.plan, expansion.data
        self.byte_order = module.layout.byte_order
        self.ending = f", !dbg {self.operation.debug}" if self.operation.debug else ""
        self.lines: list[str] = []
        self.fills: dict[int, str] = {}
        if expansion.hidden and (src := self.operation.src):
            same = self._value(f'call {src.type} asm "", "=r,0"({src.type} {src.text})')
            self.operation = self.operation._replace(src=src._replace(text=same))

    def text(self) -> str:
        if self.plan is None:
            self._call()
            return "\n".join(self.lines)
        accesses, dst = self.plan.accesses, self.operation.dst
        if self.operation.src is None:
            self._prepare_fills(sorted({access.width for access in accesses}))
        if self.plan.direction == TESTED:
            self._both_chains(accesses)
        else:
            self._chain(reversed(accesses) if self.plan.direction == BACKWARD else accesses)
        if self.operation.call.result:
            self._add(f"{self.operation.call.result} = bitcast {dst.type} {dst.text} to {dst.type}")
        return "\n".join(self.lines)

    def _add(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self.ending}")

    def _value(self, instruction: str) -> str:
        name = f"%{self.name}.{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}{self.ending}")
        return name

    def _call(self) -> None:
        operation, dst, src = self.operation, self.operation.dst, self.operation.src
        length = str(operation.length)
        if operation.length.type.bits != 64:
            length = f"i64 {self._value(f'zext {length} to i64')}"
        if src:
            second = f"{src.type} {src.text}"
        else:
            second = f"i32 {self._value(f'zext {operation.fill} to i32')}"
        arguments = f"{dst.type} {dst.text}, {second}, {length}"
        self._value(f"call {dst.type} @{_LIBRARY}{operation.op}({arguments}) nobuiltin")

    def _both_chains(self, accesses: list[Access]) -> None:
        name = self.name
        self._add(f"br i1 {self._forward_is_safe()}, label %{name}.up, label %{name}.down")
        for label, chain in (("up", accesses), ("down", accesses[::-1])):
            self.lines.append(f"\n{name}.{label}:")
            self._chain(chain)
            self._add(f"br label %{name}.done")
        self.lines.append(f"\n{name}.done:")

    def _forward_is_safe(self) -> str:
        dst, src = self.operation.dst, self.operation.src
        assert src
        if dst.type == src.type:
            return self._value(f"icmp ule {dst.type} {dst.text}, {src.text}")
        # Two address spaces agree only on the low half of an arena address.
        to, start = (self._value(f"ptrtoint {p.type} {p.text} to i32") for p in (dst, src))
        ahead = self._value(f"sub i32 {to}, {start}")
        return self._value(f"icmp uge i32 {ahead}, {self.operation.size}")

    def _chain(self, accesses: Iterable[Access]) -> None:
        dst, src = self.operation.dst, self.operation.src
        for offset, width in accesses:
            held = f"i{8 * width}"
            if src is None:
                value = self.fills[width]
            elif self.data is not None:
                value = self._immediate(self.data[offset : offset + width])
            else:
                address = self._address(src, offset, held)
                value = self._value(f"load volatile {held}, {address}, align {width}")
            address = self._address(dst, offset, held)
            self._add(f"store volatile {held} {value}, {address}, align {width}")

    def _address(self, pointer: Pointer, offset: int, held: str) -> str:
        kind, value = pointer.type, pointer.text
        is_typed = kind.endswith("*")
        space = f" addrspace({pointer.address_space})" if pointer.address_space else ""
        if is_typed and kind != f"i8{space}*":  # Only a hand-declared memcpy takes another type.
            kind, value = f"i8{space}*", self._value(f"bitcast {kind} {value} to i8{space}*")
        if offset:
            value = self._value(f"getelementptr inbounds i8, {kind} {value}, i64 {offset}")
        if is_typed and held != "i8":
            kind, value = (
                f"{held}{space}*",
                self._value(f"bitcast {kind} {value} to {held}{space}*"),
            )
        return f"{kind} {value}"

    def _immediate(self, data: bytes) -> str:
        return str(int.from_bytes(data, self.byte_order, signed=True))

    def _prepare_fills(self, widths: list[int]) -> None:
        byte = self.operation.fill_byte
        if byte is not None or not widths:
            self.fills = {width: self._immediate(bytes([byte or 0]) * width) for width in widths}
            return
        fill = self.operation.fill
        self.fills[1] = fill.value if fill.type.bits == 8 else self._value(f"trunc {fill} to i8")
        widest = widths[-1]
        if widest > 1:
            held, ones = f"i{8 * widest}", self._immediate(b"\1" * widest)
            wide = self._value(f"zext i8 {self.fills[1]} to {held}")
            self.fills[widest] = spread = self._value(f"mul {held} {wide}, {ones}")
            for width in widths[:-1]:
                self.fills[width] = self._value(f"trunc {held} {spread} to i{8 * width}")
