"""Finds in a function's IR what the backend may refuse, and asks the model about each."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.rules import refusals
from bpfmodel.rules.refusals import Atomic, Division, Faults
from bpfspill.llvm.formats.ir.layout import Type
from bpfspill.llvm.formats.ir.tokens import NAME, integer
from bpfspill.rules.ir_accesses import IrAccesses
from bpfspill.rules.ir_code import Code, Instruction, is_scalar

# On scalars, every CPU of every release selects these.
_ORDINARY = frozenset(
    (
        *("add", "sub", "mul", "udiv", "urem", "and", "or", "xor", "shl", "lshr", "ashr", "icmp"),
        *("select", "phi", "br", "switch", "ret", "load", "store", "getelementptr", "freeze"),
        *("zext", "sext", "trunc", "bitcast", "inttoptr", "ptrtoint"),
        *("extractvalue", "insertvalue"),
    )
)
# And these on any type, since it only splits them up.
_MOVES = ("load", "store", "ret", "zext", "sext", "trunc", "bitcast", "getelementptr")
_ORDINARY_INTRINSIC = re.compile(
    r"@llvm\.(?:lifetime\.|bswap\.|[su](?:min|max)\.|abs\.|fsh[lr]\.|assume|stack(?:save|restore)"
    r"|preserve\.|bpf\.(?:passthrough|compare)|experimental\.noalias)"
)
_MEMORY_INTRINSIC = re.compile(r"@llvm\.(memcpy|memmove|memset)\.p0")
_LIBRARY_NAMES = ("@memcpy", "@memmove", "@memset", "@memcmp", "@bcmp")
_NOT_SCALAR = re.compile(
    r"(?<![\w.%@])(?:i(?:6[5-9]|[7-9]\d|\d{3,})|half|b?float|double|fp128)\b|<\d+ x |addrspace"
)
_SOFT_FLOAT = (
    *("fadd", "fsub", "fmul", "fdiv", "frem", "fpext", "fptrunc"),
    *("sitofp", "uitofp", "fptosi", "fptoui"),
)
_WIDE_CALLS = ("mul", "udiv", "urem", "sdiv", "srem")
# A constant-size operation up to this long is expanded by every release at any alignment.
_ALWAYS_INLINE = 128
_MAX_DEPTH = 6


class Construct(NamedTuple):
    text: str
    # None if the IR doesn't settle what the backend makes of it.
    faults: Faults | None


def constructs(ir: IrAccesses, profile: Profile, optimising: bool) -> Iterator[Construct]:
    """All but the ordinary code. `optimising`: the combiner runs with its usual goals."""
    code = ir.code
    yield from _signature(code, profile)
    yield from (Construct(word, None) for word in _unusual_words(code))
    for instruction in code.instructions:
        try:
            found = list(_instruction(ir, instruction, profile, optimising))
        except OutsideModel:
            found = [Construct(str(instruction), None)]
        for construct in found:
            # The block may be dead.
            sure = code.is_tidy or instruction.block == code.entry or not construct.faults
            yield construct if sure else construct._replace(faults=None)


def _unusual_words(code: Code) -> list[str]:
    """What makes the backend add calls of its own, or lower an ordinary instruction otherwise."""
    words = re.findall(r"\bssp\w*|instrument-function", code.attributes)
    words += re.findall(r"\b(?!fastcc)\w*cc\d*\b", code.function.header.partition("@")[0])
    words += ["blockaddress"] * ("blockaddress(" in code.function.text)
    variables = map(code.module.variable, set(re.findall(rf"@{NAME}", code.function.text)))
    return words + ["thread_local" for v in variables if v and "thread_local" in v.keywords]


def _registers(held: Type) -> int:
    """How many registers a value takes as an argument or a result."""
    if held.kind == "struct":
        return sum(map(_registers, held.parts))
    if held.kind == "array":
        return held.size and held.size // held.parts[0].size * _registers(held.parts[0])
    if held.kind == "vector":
        raise OutsideModel("a vector is passed or returned")
    return (held.size + 7) // 8


def _signature(code: Code, profile: Profile) -> Iterator[Construct]:
    parameters, result = code.parameters.values(), code.result_type
    has_sret = any(re.search(r"\bsret\b", parameter.text) for parameter in parameters)
    if re.search(r"\.\.\.\)(?!\*)", code.function.header):
        yield Construct("a variadic definition", refusals.variadic_definition_faults())
    try:
        registers = sum(_registers(parameter.type) for parameter in parameters)
        if registers > refusals.ARGUMENT_REGISTERS:
            faults = refusals.argument_faults(registers, profile)
            yield Construct(f"parameters that need {registers} registers", faults)
        is_aggregate = has_sret or result.kind in ("struct", "array")
        if is_aggregate or _registers(result) > 1:
            if not has_sret and not (code.is_tidy and "\n  ret " in code.function.text):
                raise OutsideModel("a wide result that may never be returned")
            faults = refusals.return_faults(_registers(result), is_aggregate, profile)
            yield Construct(f"{'an aggregate' if is_aggregate else 'a wide'} result", faults)
    except OutsideModel as reason:
        yield Construct(str(reason), None)


def _instruction(
    ir: IrAccesses, instruction: Instruction, profile: Profile, optimising: bool
) -> Iterator[Construct]:
    opcode, code = instruction.opcode, ir.code
    unusual, is_atomic = _NOT_SCALAR.search(instruction.text), instruction.text[:8] == " atomic "
    if opcode in _ORDINARY and not unusual and not is_atomic:
        return
    if opcode == "call":
        yield from _call(ir, instruction, profile)
    elif opcode in ("atomicrmw", "cmpxchg"):
        yield _atomic(code, instruction, profile)
    elif opcode == "alloca":
        yield from _alloca(code, instruction, profile)
    elif opcode in _SOFT_FLOAT or (opcode in _WIDE_CALLS and unusual):
        yield _library_call(ir, instruction, profile)
    elif opcode in ("sdiv", "srem") and optimising:
        yield _division(ir, instruction, profile)
    elif opcode not in _MOVES or is_atomic:
        raise OutsideModel


def _call(ir: IrAccesses, call: Instruction, profile: Profile) -> Iterator[Construct]:
    words, result, arguments, callee = call.parts
    if memory := _MEMORY_INTRINSIC.match(callee):
        size = integer(arguments[2].value)
        if size is None and _is_unknown(ir, arguments[2].value, signed=False):
            yield Construct(f"a {memory[1]} of variable length", ("libcall",))
        elif size is None or not 0 <= size <= _ALWAYS_INLINE or profile.fix == "in-order":
            raise OutsideModel
        return
    if _ORDINARY_INTRINSIC.match(callee) and not _NOT_SCALAR.search(call.text):
        return
    other_convention = any(word.endswith("cc") and word != "fastcc" for word in words)
    if not call.is_plain_call or callee in _LIBRARY_NAMES or other_convention:
        raise OutsideModel
    name = f"the call of {callee[1:]}" if callee[0] == "@" else "a call"
    registers = sum(_registers(argument.type) for argument in arguments)
    if registers > refusals.ARGUMENT_REGISTERS:
        faults = refusals.argument_faults(registers, profile)
        yield Construct(f"{name}, whose arguments need {registers} registers", faults)
    if any(re.search(r"\bbyval\b", argument.text) for argument in arguments):
        yield Construct(f"{name}, with an aggregate by value", refusals.by_value_call_faults())
    if _registers(result) > 1:
        faults = refusals.call_result_faults(_registers(result), profile)
        yield Construct(f"{name}, whose result needs several registers", faults)


def _alloca(code: Code, alloca: Instruction, profile: Profile) -> Iterator[Construct]:
    counts = alloca.parts.operands
    if alloca.block != code.entry or any(integer(count.text) is None for count in counts):
        _require_needed(code, alloca)
        yield Construct("a local allocated at run time", refusals.dynamic_alloca_faults(profile))


def _atomic(code: Code, instruction: Instruction, profile: Profile) -> Construct:
    words, _, operands, _ = instruction.parts
    operation = words[-1] if instruction.opcode == "atomicrmw" else "cmpxchg"
    held = operands[1].type
    aligned = re.search(r", align ([0-9]+)", instruction.text)
    if not is_scalar(held) or (aligned and int(aligned[1]) < held.size):
        raise OutsideModel
    if is_used := bool(code.users[instruction.name]):
        _require_needed(code, instruction)
    atomic = Atomic(operation, 8 * held.size, is_used, " monotonic" in instruction.text)
    text = f"an atomic {operation} of {atomic.bits} bits{', its result used' * is_used}"
    return Construct(text, refusals.atomic_faults(atomic, profile))


def _division(ir: IrAccesses, instruction: Instruction, profile: Profile) -> Construct:
    words, held, (dividend, divisor), _ = instruction.parts
    constant = integer(divisor.text)
    division = Division(held.bits, constant, "exact" in words)
    faults = refusals.division_faults(division, profile)
    if faults:
        _require_needed(ir.code, instruction)
        # Of two values known not to be negative it makes an unsigned division, and of a
        # remainder that is only compared, a multiplication.
        compared = all(user.opcode == "icmp" for user in ir.code.users[instruction.name])
        if (
            not _is_unknown(ir, dividend.text, signed=True)
            or ir.may_be_equal(dividend.text, divisor.text)
            or (constant is None and not _is_unknown(ir, divisor.text, signed=False))
            or (constant is not None and instruction.opcode == "srem" and compared)
        ):
            raise OutsideModel
    return Construct(f"the signed division {instruction}", faults)


def _library_call(ir: IrAccesses, instruction: Instruction, profile: Profile) -> Construct:
    """Floating point, and the multiplication and division of 128 bits."""
    words, held, operands, _ = instruction.parts
    names = [operand.text for operand in operands]
    if instruction.opcode in _WIDE_CALLS:
        is_plain = held.bits == 128
    else:
        sides = (held, operands[0].type)
        is_plain = not words and all(s.size in (4, 8) and s.kind != "vector" for s in sides)
    is_plain = is_plain and not (len(names) == 2 and ir.may_be_equal(*names))
    _require_needed(ir.code, instruction)
    users = ir.code.users[instruction.name]
    # Only the low half of a product is no library call.
    halved = instruction.opcode == "mul" and all(user.name for user in users)
    if not is_plain or halved or not all(_is_opaque(ir, name) for name in names):
        raise OutsideModel
    faults = refusals.library_call_faults(_registers(held), profile)
    return Construct(f"the library call for {instruction}", faults)


def _require_needed(code: Code, instruction: Instruction) -> None:
    if not code.is_needed(instruction):
        raise OutsideModel


def _is_opaque(ir: IrAccesses, value: str) -> bool:
    """Whether the backend can know nothing about it."""
    if parameter := ir.code.parameters.get(value):
        return "range(" not in parameter.text
    source = ir.code.definitions.get(value)
    if not source or "range" in source.text:
        return False
    if source.opcode == "load":
        variable = ir.code.module.variable(ir.all[source].base)
        is_constant = variable and "constant" in variable.keywords
        return not is_constant and source not in ir.after_store
    return source.is_plain_call


def _is_unknown(ir: IrAccesses, value: str, signed: bool, depth: int = _MAX_DEPTH) -> bool:
    """Whether the backend can't take it for a constant, nor, if `signed`, know its sign."""
    source = ir.code.definitions.get(value)
    if _is_opaque(ir, value) or not source or not depth:
        return _is_opaque(ir, value)
    keeping = ("sext", "trunc", "add", "sub", "xor", *(() if signed else ("zext",)))
    if source.opcode not in keeping or source.parts.operands[0].type.bits < 8:
        return False
    names = [operand.text for operand in source.parts.operands if integer(operand.text) is None]
    if len(names) == 2:
        return not ir.may_be_equal(*names) and all(_is_opaque(ir, name) for name in names)
    # Below a truncation it is another bit that becomes the sign.
    reach = 0 if source.opcode == "trunc" else depth - 1
    return len(names) == 1 and _is_unknown(ir, names[0], signed, reach)
