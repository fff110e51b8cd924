"""Finds the calls that copy, fill or compare memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bpfspill.llvm.formats.ir.module import Function, Module
from bpfspill.llvm.formats.ir.pointers import Pointer, trace
from bpfspill.llvm.formats.ir.tokens import NAME, Cursor, integer

COMPARISONS = ("memcmp", "bcmp")
_CALLEE = re.compile(
    r"@(?:llvm\.(memcpy|memmove|memset)(\.inline)?\.p[0-9][\w.]*"
    r"|(memcpy|memmove|memset|memcmp|bcmp))\("
)
_CALL = re.compile(rf'\s*(?:(%{NAME}) = )?(?:(?:must|no)?tail )?call [^@";]*')
_DEBUG = re.compile(r", !dbg (![0-9]+)")
# What a value can start with, apart from a sigil or a number. Any other word is an attribute.
_VALUE_WORDS = frozenset(
    "null undef poison true false zeroinitializer getelementptr bitcast addrspacecast inttoptr "  # noqa: SIM905
    "ptrtoint ptrtoaddr trunc zext sext select add sub mul shl lshr ashr and or xor udiv sdiv "
    "urem srem blockaddress".split()
)


class Operation(NamedTuple):
    function: str
    # "memcpy", "memmove", "memset", or one of COMPARISONS.
    op: str
    # None if it isn't a constant.
    size: int | None
    # The same with its type, such as "i64 %2".
    length: str
    dst: Pointer
    # None for a memset.
    src: Pointer | None
    # A memset's value with its type, such as "i8 0" or "i8 %3".
    fill: str
    volatile: bool
    # "intrinsic", "inline" (the .inline intrinsics), or "call" of a function that is only declared.
    form: str
    # The name of what a "call" returns.
    result: str
    # Its !dbg node, for `Locations`; empty without debug info.
    debug: str
    # Where its line starts and ends in `Module.text`.
    span: tuple[int, int]

    @property
    def backend_align(self) -> int:
        """The one alignment that the backend expands it for."""
        return min(self.dst.declared, (self.src or self.dst).declared)

    @property
    def fill_byte(self) -> int | None:
        """A memset's value, if it is a constant."""
        value = integer(self.fill.partition(" ")[2])
        return None if value is None else value & 0xFF


class _Argument(NamedTuple):
    text: str
    type: str
    # None unless it is a pointer.
    address_space: int | None
    align: int


def find_operations(module: Module) -> list[Operation]:
    """Every memory operation in the module, in the order of its text. May raise IrError."""
    return [found for function in module.functions.values() for found in within(module, function)]


def within(module: Module, function: Function) -> Iterator[Operation]:
    text = function.text
    end = len(function.header)
    while callee := _CALLEE.search(text, end):
        start, end = text.rfind("\n", 0, callee.start()) + 1, text.index("\n", callee.end())
        before = text[start : callee.start()]
        if before.count('"') % 2 or (callee[3] and not _is_library(module, callee[3])):
            continue
        call = _CALL.fullmatch(before)
        if not call:
            raise Cursor(text[start:end]).error("a call")
        cursor = Cursor(text[callee.start() : end])
        span = (function.start + start, function.start + end)
        if operation := _read(module, function, cursor, callee, call[1] or "", span):
            yield operation


def _is_library(module: Module, name: str) -> bool:
    # A declaration with a section is the kernel's: the loader resolves it.
    return name in module.declarations and " section " not in module.declarations[name]


def _read(
    module: Module,
    function: Function,
    cursor: Cursor,
    callee: re.Match[str],
    result: str,
    span: tuple[int, int],
) -> Operation | None:
    op = callee[1] or callee[3]
    form = "call" if callee[3] else "inline" if callee[2] else "intrinsic"
    arguments = _arguments(module, cursor)
    pointers = [argument.address_space is not None for argument in arguments]
    if pointers != [True, op != "memset", False, *([] if form == "call" else [False])]:
        if form == "call":
            return None  # Another function of the same name.
        raise cursor.error(f"the arguments of {op}")
    if form != "call" and arguments[3].text not in ("true", "false"):
        raise cursor.error("true or false")
    dst, *sources = [
        trace(module, function, text, type_text, space, align)
        for text, type_text, space, align in arguments
        if space is not None
    ]
    size = integer(arguments[2].text)
    debug = _DEBUG.search(cursor.line)
    return Operation(
        function=function.name,
        op=op,
        size=None if size is None else size % (1 << 64),
        length=f"{arguments[2].type} {arguments[2].text}",
        dst=dst,
        src=sources[0] if sources else None,
        fill="" if sources else f"{arguments[1].type} {arguments[1].text}",
        volatile=arguments[-1].text == "true",
        form=form,
        result=result,
        debug=debug[1] if debug else "",
        span=span,
    )


def _arguments(module: Module, cursor: Cursor) -> list[_Argument]:
    cursor.take()
    cursor.expect("(")
    arguments: list[_Argument] = []
    while not cursor.accept(")"):
        if arguments:
            cursor.expect(",")
        start = cursor.position
        held = module.layout.read(cursor)
        type_text, align = cursor.since(start), 1
        while cursor.peek()[:1].isalpha() and cursor.peek() not in _VALUE_WORDS:
            if cursor.take() == "align":
                align = cursor.alignment()
            elif cursor.peek() == "(":
                cursor.skip()
        space = held.address_space if held.kind == "pointer" else None
        arguments.append(_Argument(cursor.skip_item(), type_text, space, align))
    return arguments
