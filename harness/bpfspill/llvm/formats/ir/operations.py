"""Finds the calls that copy, fill or compare memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bpfspill.llvm.formats.ir.instructions import Instruction, Operand
from bpfspill.llvm.formats.ir.module import Function, Module
from bpfspill.llvm.formats.ir.pointers import Pointer, trace
from bpfspill.llvm.formats.ir.tokens import Cursor

COMPARISONS = ("memcmp", "bcmp")
_CALLEE = re.compile(
    r"@(?:llvm\.(memcpy|memmove|memset)(\.inline)?\.p[0-9][\w.]*"
    r"|(memcpy|memmove|memset|memcmp|bcmp))"
)


class Operation(NamedTuple):
    function: str
    call: Instruction
    # "memcpy", "memmove", "memset", or one of COMPARISONS.
    op: str
    dst: Pointer
    # None for a memset.
    src: Pointer | None
    # "intrinsic", "inline" (the .inline intrinsics), or "call" of a function that is only declared.
    form: str

    @property
    def fill(self) -> Operand:
        """A memset's value."""
        return self.call.operands[1]

    @property
    def length(self) -> Operand:
        return self.call.operands[2]

    @property
    def size(self) -> int | None:
        """None if it isn't a constant."""
        size = self.length.integer
        return None if size is None else size % (1 << 64)

    @property
    def volatile(self) -> bool:
        return self.call.operands[-1].value == "true"

    @property
    def debug(self) -> str:
        return self.call.debug

    @property
    def backend_align(self) -> int:
        """The one alignment that the backend expands it for."""
        return min(self.dst.declared, (self.src or self.dst).declared)

    @property
    def fill_byte(self) -> int | None:
        """A memset's value, if it is a constant."""
        value = None if self.src else self.fill.integer
        return None if value is None else value & 0xFF


def find_operations(module: Module) -> list[Operation]:
    """Every memory operation in the module, in the order of its text. May raise IrError."""
    return [found for function in module.functions.values() for found in within(function)]


def within(function: Function) -> Iterator[Operation]:
    for call in function.calls("@llvm.mem", "@mem", "@bcmp"):
        callee = _CALLEE.fullmatch(call.callee)
        if not callee or (callee[3] and not _is_library(function.module, callee[3])):
            continue
        op = callee[1] or callee[3]
        form = "call" if callee[3] else "inline" if callee[2] else "intrinsic"
        pointers = [argument.type.kind == "pointer" for argument in call.operands]
        if pointers == [True, op != "memset", False, *([] if form == "call" else [False])]:
            dst, *sources = (trace(function, each) for each in call.operands[: sum(pointers)])
            yield Operation(function.name, call, op, dst, sources[0] if sources else None, form)
        elif form != "call":  # A call may be of another function with the same name.
            raise Cursor(call.text).error(f"the arguments of {op}")


def _is_library(module: Module, name: str) -> bool:
    # A declaration with a section is the kernel's: the loader resolves it.
    declared = module.declarations.get(name)
    return declared is not None and "section" not in declared.signature.suffix
