"""Calls: of the module's functions, which are run, and of helpers and externs, which are mocked."""

import re
from typing import TYPE_CHECKING

from bpfspill.core.oracle.reference import accesses
from bpfspill.core.oracle.reference.assembly import inline_asm
from bpfspill.core.oracle.reference.environment import Argument, CallSite, Site
from bpfspill.core.oracle.reference.intrinsics import intrinsic
from bpfspill.core.oracle.reference.memory import is_outside
from bpfspill.core.oracle.reference.promises import NO_PROMISE, as_attributes, promise_of
from bpfspill.core.oracle.reference.storage import Place
from bpfspill.core.oracle.reference.values import (
    Address,
    Discarded,
    Operation,
    Ordering,
    Unsupported,
    Value,
    needed,
)
from bpfspill.llvm.formats.ir import Function, Instruction, Operand
from bpfspill.llvm.formats.ir.layout import POINTER
from bpfspill.llvm.formats.ir.tokens import plain_name

if TYPE_CHECKING:
    from bpfspill.core.oracle.reference.interpreter import Interpreter

_ONLY_READS = re.compile(r"\breadnone\b|\breadonly\b|\bmemory\((?![^)]*write)")
_COMPARISONS = ("memcmp", "bcmp")
# The backend may replace a call of one of these too, by what the C library would do.
_EXPANDED = re.compile(r"mempcpy|(fabs|copysign)[fl]?|__(mem|st)\w+_chk")
# A call's immediate holds a helper's number.
_HELPERS = range(1, 1 << 31)


def call(
    run: "Interpreter", function: Function, instruction: Instruction
) -> tuple[Operation, list[Operand]]:
    """The operation, and its operands. The last is the callee, where that is a value."""
    module, operands, callee = run.module, instruction.operands, instruction.callee
    name = plain_name(callee) if callee.startswith("@") else ""
    declared = module.declarations.get(name)
    attributes = (*instruction.flags, *as_attributes(module, instruction.attachments))
    if declared:
        attributes += declared.signature.flags
        formal = [parameter.attributes for parameter in declared.parameters.values()]
        operands = [
            each._replace(attributes=each.attributes + (formal[n] if n < len(formal) else ()))
            for n, each in enumerate(operands)
        ]
    held = instruction.type
    site = Site(function, instruction.result, held, promise_of(held, attributes))
    said = f"{module.attributes(instruction.flags)} {declared.attributes if declared else ''}"
    if callee == "asm":
        return inline_asm(run, instruction, site), operands
    if name.startswith("llvm."):
        operation = intrinsic(run, instruction, site)
    elif declared and name in _COMPARISONS and len(operands) == 3:
        block = Site(function, site.name, module.layout.parse("[0 x i8]"))
        operation = accesses.block_comparison(run, name, block)
    else:
        if any(each.has("byval") for each in operands):
            raise Unsupported("a call that passes a struct by value")
        if _EXPANDED.fullmatch(name):
            raise Unsupported(f"a call of {name}, which the backend may expand")
        arguments = [Argument(each.type, each.attributes) for each in operands]
        may_write, returns = not _ONLY_READS.search(said), "noreturn" not in said
        operation = _dispatch(
            run, CallSite(instruction, arguments, site, attributes, may_write, returns)
        )
        operands = [*operands, Operand(POINTER, callee)]
        if name in _COMPARISONS and held.bits == 32 and "nobuiltin" not in said:
            operation = _zero_or_not(operation)
    return _keeping_promises(operation, operands, site), operands


def _dispatch(run: "Interpreter", site: CallSite) -> Operation:
    shape = [*(each.type.size for each in site.arguments), site.result.type.size]

    def operation(*values: Value) -> Value:
        *arguments, callee = values
        if isinstance(callee, int) and (callee in _HELPERS or is_outside(callee, 1)):
            return run.environment.call(site, callee, arguments)
        if not isinstance(callee, Address) or callee.storage.place is not Place.CODE:
            raise Discarded("it calls what is no function")
        name = callee.storage.name
        if name not in run.module.functions:
            return run.environment.call(site, name, arguments)
        routine = run.routine(name)
        if routine.shape != shape:
            raise Discarded(f"it calls {name} as a function of another type")
        return run.enter(routine, arguments)

    return operation


def _zero_or_not(own: Operation) -> Operation:
    """The backend may expand a call of the program's own memcmp, and so give another number."""
    return lambda *values: Ordering(False, False) if needed(own(*values), "a memcmp") else 0


def _keeping_promises(operation: Operation, operands: list[Operand], site: Site) -> Operation:
    promised = [
        (position, promise)
        for position, each in enumerate(operands)
        if (promise := promise_of(each.type, _binding(each, site))) is not NO_PROMISE
    ]
    if not promised and site.promise is NO_PROMISE:
        return operation

    def checked(*values: Value) -> Value:
        kept = list(values)
        for position, promise in promised:
            kept[position] = promise.kept(kept[position])
        return site.promise.kept(operation(*kept))

    return checked


def _binding(operand: Operand, site: Site) -> list[str]:
    """The alignment of a memory intrinsic's operand is checked as that of an access."""
    is_access = site.type.kind == "void" and operand.has("writeonly", "readonly")
    return [word for word in operand.attributes if not (is_access and word.startswith("align "))]
