"""Recognises a function that gives the backend the same problem as a case's C does."""

import re
from typing import NamedTuple

from bpfmodel.case import ALIGNMENTS, FILL_BYTE, MAX_SIZE, Case, Place
from bpfspill.ir.module import Function, Module
from bpfspill.ir.operations import Operation, within
from bpfspill.ir.pointers import Pointer
from bpfspill.ir.tokens import NAME, plain_name

# Lines that cost nothing: addresses, and debug info.
_FREE = re.compile(
    rf"  %{NAME} = (?:bitcast|getelementptr) |    #dbg_|  (?:tail )?call void @llvm\.dbg\."
    rf"|{NAME}:|$"
)
_OTHER_GOALS = re.compile(r"\b(?:optnone|optsize|minsize|naked|ssp\w*)\b")
# The optimiser makes one load and one store of these, so the case has no intrinsic.
_SCALAR_SIZES = (1, 2, 4, 8)


class Recognised(NamedTuple):
    case: Case
    # The global that plays each role ("dst", "src" or "x"), where it is one.
    symbols: dict[str, str]


def recognise(module: Module, name: str) -> Recognised | None:
    """The case that the function is, or None if in any doubt, as with locals and constants."""
    function = module.functions[name]
    operations = list(within(module, function))
    if len(operations) != 1 or not _is_plain(module, function, operations[0]):
        return None
    (operation,) = operations
    assert operation.size
    dst, src = operation.dst, operation.src
    if src and src.base == dst.base:
        sides, places = {"x": dst}, _within_one_buffer(module, operation, src)
    elif src:
        if operation.op == "memmove" and dst.is_apart_from(src):
            return None  # The optimiser would have made it a memcpy.
        sides = {"dst": dst, "src": src}
        places = (_place(module, dst, operation.size), _place(module, src, operation.size))
    else:
        sides, places = {"dst": dst}, (_place(module, dst, operation.size), _fill(operation))
    to, source = places
    if not to or not source:
        return None
    parameters = [side.base for side in sides.values() if side.kind == "parameter"]
    if source.kind == "var":
        parameters.append(_truncated_parameter(function, operation))
    if parameters != list(function.parameters) or _work(function) != 2 + (source.kind == "var"):
        return None
    symbols = {role: plain_name(s.base) for role, s in sides.items() if s.kind != "parameter"}
    return Recognised(Case(operation.op, operation.size, to, source), symbols)


def _is_plain(module: Module, function: Function, operation: Operation) -> bool:
    size = operation.size
    if not size or size > MAX_SIZE or size in _SCALAR_SIZES:
        return False
    groups = re.findall(r" (#[0-9]+)", function.header)
    return (
        operation.form == "intrinsic"
        and not operation.volatile
        and not any(side and side.address_space for side in (operation.dst, operation.src))
        and "\n  ret void" in function.text
        and not re.search(r"\b(?:noalias|byval|sret)\b", function.header)
        and not any(_OTHER_GOALS.search(module.attributes.get(group, "")) for group in groups)
    )


def _work(function: Function) -> int:
    """How many of its instructions do something, the return included."""
    return sum(not _FREE.match(line) for line in function.text.split("\n")[1:])


def _place(module: Module, side: Pointer, size: int) -> Place | None:
    if side.offset != 0 or side.declared != side.align:
        return None
    return _buffer(module, side, size, side.align)


def _buffer(module: Module, side: Pointer, length: int, align: int) -> Place | None:
    if align not in ALIGNMENTS:
        return None
    if side.kind == "parameter":
        return Place("ptr", align)
    variable = module.variable(side.base)
    if not variable or variable.align != align or variable.type.size < length:
        return None
    special = {"constant", "external", "internal", "private", "weak", "section", "thread_local"}
    is_zeroed = variable.initialiser == "zeroinitializer"
    return Place("global", align) if is_zeroed and not variable.keywords & special else None


def _within_one_buffer(
    module: Module, operation: Operation, src: Pointer
) -> tuple[Place | None, Place | None]:
    dst, size = operation.dst, operation.size or 0
    if operation.op != "memmove" or dst.offset is None or src.offset is None:
        return None, None
    shift = src.offset - dst.offset
    # Past the size the two don't overlap, and the optimiser makes a memcpy of the case.
    if min(dst.offset, src.offset) or not 0 < abs(shift) < size:
        return None, None
    # Only then do the alignments on the call follow from the buffer's own.
    align = dst.known.modulus if dst.kind == "global" else 1
    if any((side.declared, side.known.modulus) != (side.align, align) for side in (dst, src)):
        return None, None
    return _buffer(module, dst, size + abs(shift), align), Place("self", shift=shift)


def _fill(operation: Operation) -> Place | None:
    kind = {0: "zero", FILL_BYTE: "byte", None: "var"}.get(operation.fill_byte)
    return Place(kind) if kind else None


def _truncated_parameter(function: Function, operation: Operation) -> str:
    definition = function.results.get(operation.fill.partition(" ")[2], "")
    match = re.match(rf"trunc i32 (%{NAME}) to i8", definition)
    return match[1] if match else ""
