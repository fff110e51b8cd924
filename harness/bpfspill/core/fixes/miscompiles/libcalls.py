"""The libcall that lands in the program's own static function.

The backend calls memcpy, memset or __multi3 by name, and the assembler binds that name to a static
function of the file. The optimiser took the calls that it saw for all that there are, so it may
have dropped a parameter, fixed its value or narrowed its range.
"""

import re
from collections.abc import Container, Iterator

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes import pairs
from bpfspill.core.fixes.miscompiles.evidence import Evidence, Selected
from bpfspill.llvm.formats.ir import Function, Operand, Operation
from bpfspill.llvm.formats.ir.operations import within


def detect(evidence: Evidence) -> Iterator[Fault]:
    functions = evidence.module.functions
    selection = evidence.select(functions.values())
    for name in selection.functions:
        for call in selection.code(name):
            target = str(call.instr.uses[0]) if call.instr.opcode == "JAL" else ""
            callee = functions.get(target[1:]) if target.startswith("&") else None
            if (
                callee
                and callee.has_only_known_callers
                and not _suits(callee, call, functions[name])
            ):
                message = (
                    f"the compiler's own call to {callee.name} goes to the static {callee.name},"
                    " which it has optimised for other arguments"
                )
                fault = selection.fault(Kind.CAPTURED_LIBCALL, name, call, message)
                yield fault._replace(callee=callee.name)


def rewrite(evidence: Evidence, functions: set[str], library: Container[str]) -> str:
    def wanted(operation: Operation) -> bool:
        is_captured = operation.op in evidence.module.functions
        return operation.function in functions and is_captured

    release = evidence.backend.profile.release
    return pairs.rewrite(evidence.module, release, wanted=wanted, library=library).ir


def _suits(callee: Function, call: Selected, caller: Function) -> bool:
    """Whether the callee still reads every argument, and takes each value that it may get."""
    parameters = list(callee.parameters.values())
    passed = [register for register in call.instr.implicit_uses if 1 <= register.number <= 5]
    if sum((each.type.size + 7) // 8 for each in parameters) != len(passed):
        return False
    if not all(callee.users(each.value) for each in parameters):
        return False
    operations = [each for each in within(caller) if each.op == callee.name]
    if not operations:  # An arithmetic routine.
        has_result = callee.signature.result.kind != "void"
        return has_result and not any(each.has("range") for each in parameters)
    return all(
        _is_in_range(argument, parameter) or _takes_any_value(callee, parameter)
        for operation in operations
        for argument, parameter in zip(operation.call.operands, parameters, strict=False)
    )


def _takes_any_value(callee: Function, parameter: Operand) -> bool:
    """Whether the code makes no use of the range: it only stores the value, or counts up to it.

    A loop that was unrolled for the range compares with its bounds instead.
    """
    for user in callee.users(parameter.value):
        is_bound = user.opcode == "icmp" and not any(each.integer for each in user.operands)
        is_byte = user.opcode == "trunc" and parameter.type.bits == 32
        if not (is_bound or is_byte or user.opcode in ("store", "phi")):
            return False
    return True


def _is_in_range(argument: Operand, parameter: Operand) -> bool:
    bounds = re.search(r"range\(i\d+ (-?\d+), (-?\d+)\)", " ".join(parameter.attributes))
    if not bounds:
        return True
    low, high, modulus = int(bounds[1]), int(bounds[2]), 1 << parameter.type.bits
    values = range(1 << argument.type.bits)
    first, last = (values[0], values[-1]) if argument.integer is None else [argument.integer] * 2
    start = (first % values.stop - low) % modulus
    return start + last - first < (high - low) % modulus
