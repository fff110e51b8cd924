"""The instructions that only compute, each as a function of its operands' values."""

from collections.abc import Sequence

from bpfspill.core.oracle.execute.machine import ALL, signed
from bpfspill.core.oracle.reference import inexact, integers
from bpfspill.core.oracle.reference.storage import ByteOrder, from_cells, pack, to_cells, unpack
from bpfspill.core.oracle.reference.values import (
    ADDRESS_BITS,
    POISON,
    Address,
    Operation,
    Ordering,
    Unknown,
    Unsupported,
    Value,
    filled,
    has_members,
    member_types,
    members,
    ones,
    unspecified,
    width,
)
from bpfspill.llvm.formats.ir import Instruction, Operand, Type

_RESIZES = ("trunc", "zext", "sext", "inttoptr", "ptrtoint", "ptrtoaddr", "addrspacecast")
_SIGN = 1 << ADDRESS_BITS - 1


def computation(instruction: Instruction, order: ByteOrder) -> Operation:
    """Raises Unsupported for any other instruction."""
    opcode, operands, flags = instruction.opcode, instruction.operands, instruction.flags
    first = operands[0].type if operands else instruction.type
    bits, promises = width(lane_type(first)), integers.promises(flags)
    if opcode in integers.ARITHMETIC:
        return each_lane(first, integers.binary(opcode, bits, promises))
    if opcode == "icmp":
        return each_lane(first, integers.compare(flags[-1], bits, bool(promises)))
    if opcode in _RESIZES:
        new = width(lane_type(instruction.type))
        return each_lane(first, integers.resize(bits, new, opcode == "sext", promises))
    if opcode == "getelementptr" and all(each.type.kind != "vector" for each in operands):
        return element_pointer(instruction.element, operands[1:], flags)
    if opcode == "select":
        held = lane_type(operands[1].type) if first.kind == "vector" else operands[1].type
        return each_lane(first, lambda condition, a, b: select(condition, a, b, held))
    if opcode == "bitcast":
        return _bitcast(first, instruction.type, order)
    if opcode == "freeze":
        return lambda value: _frozen(value, first)
    if opcode == "fneg":
        return each_lane(first, lambda x: integers.binary("xor", bits)(x, 1 << bits - 1))
    return _rearrangement(instruction)


def lane_type(held: Type) -> Type:
    return held.parts[0] if held.kind == "vector" else held


def each_lane(held: Type, operation: Operation) -> Operation:
    """For a vector, the operation on each lane. A scalar operand serves every lane."""
    if held.kind != "vector":
        return operation

    def lanes(*values: Value) -> Value:
        spread = [v if isinstance(v, list) else [v] * held.length for v in values]
        return list(map(operation, *spread))

    return lanes


def select(condition: Value, first: Value, second: Value, held: Type) -> Value:
    if type(condition) is int:
        return first if condition else second
    if isinstance(condition, Unknown):
        return inexact.either(first, second, condition.is_undef)
    return filled(held, lambda bits: POISON)


def element_pointer(element: Type, indices: Sequence[Operand], flags: Sequence[str]) -> Operation:
    """A getelementptr. It takes the base and then every index."""
    in_bounds = "inbounds" in flags
    no_signed_wrap, no_unsigned_wrap = in_bounds or "nusw" in flags, "nuw" in flags
    # For each index: what it adds in any case, what each unit of it adds, and its width.
    terms: list[tuple[int, int, int]] = []
    for position, index in enumerate(indices):
        if position and element.kind == "struct":
            terms.append((element.offsets[index.integer or 0], 0, index.type.bits))
            element = element.member(index.integer or 0)
        else:
            element = element.member(0) if position else element
            terms.append((0, element.size, index.type.bits))

    def operation(base: Value, *values: Value) -> Value:
        if type(base) is int:
            position, low, high = base, 0, ALL
            # Nothing lies at null, so the only offset that is in bounds there is 0.
            high = 0 if in_bounds and not base else high
        elif isinstance(base, Address):
            position, low, high = base.offset, 0, base.storage.size
        else:
            return POISON if base is POISON or flags else _anywhere(base)
        for (fixed, scale, bits), value in zip(terms, values, strict=True):
            if type(value) is not int:
                return POISON if value is POISON or flags else _anywhere(value)
            step = fixed + signed(value, min(bits, ADDRESS_BITS)) * scale if value else fixed
            if step and flags:
                is_inside = low <= position <= high and low <= position + step <= high
                if not is_inside or (no_unsigned_wrap and step < 0):
                    return POISON
                if no_signed_wrap and not -_SIGN <= step < _SIGN:
                    return POISON
            position += step
        if isinstance(base, Address):
            return Address(base.storage, signed(position, ADDRESS_BITS))
        return position & ALL

    return operation


def _anywhere(cause: Value) -> Unknown:
    return Unknown(0, ALL, isinstance(cause, Unknown) and cause.is_undef)


def _bitcast(old: Type, new: Type, order: ByteOrder) -> Operation:
    if not (has_members(old) or has_members(new)):
        return lambda value: value
    if width(lane_type(old)) % 8 == width(lane_type(new)) % 8 == 0:
        return lambda value: from_cells(to_cells(value, old, order), new, order)

    def through_bits(value: Value) -> Value:
        value = pack(value, old, order) if isinstance(value, list) else value
        return unpack(value, new, order) if has_members(new) else value

    return through_bits


def _frozen(value: Value, held: Type) -> Value:
    """Its bits are now fixed, but a compile may fix them as it likes."""
    if isinstance(value, list):
        return list(map(_frozen, value, member_types(held)))
    if isinstance(value, Unknown) and not isinstance(value, Ordering):
        return Unknown(value.known, value.mask, False)
    return unspecified(width(held)) if value is POISON else value


def _rearrangement(instruction: Instruction) -> Operation:
    opcode, path = instruction.opcode, instruction.indices
    if opcode == "extractvalue":
        return lambda whole: _extracted(whole, path)
    if opcode == "insertvalue":
        return lambda whole, part: _inserted(whole, path, part)
    if opcode == "extractelement":
        return _lane
    if opcode == "insertelement":
        return _with_lane
    if opcode == "shufflevector":
        return lambda first, second, picks: [_lane(first + second, pick) for pick in picks]
    raise Unsupported(f"the instruction {opcode}")


def _extracted(whole: Value, path: Sequence[int]) -> Value:
    return _extracted(members(whole)[path[0]], path[1:]) if path else whole


def _inserted(whole: Value, path: Sequence[int], part: Value) -> Value:
    if not path:
        return part
    changed = members(whole).copy()
    changed[path[0]] = _inserted(changed[path[0]], path[1:], part)
    return changed


def _lane(vector: list[Value], index: Value) -> Value:
    return vector[index] if isinstance(index, int) and index < len(vector) else POISON


def _with_lane(vector: list[Value], lane: Value, index: Value) -> Value:
    if isinstance(index, int) and index < len(vector):
        return _inserted(vector, [index], lane)
    return [POISON] * len(vector)


def negated(value: Value, bits: int) -> Value:
    return integers.binary("xor", bits)(value, ones(bits))
