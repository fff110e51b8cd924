"""Loads, stores, atomics and the memory intrinsics. One thread runs, so orderings do nothing."""

from typing import TYPE_CHECKING, cast

from bpfspill.core.oracle.reference import integers
from bpfspill.core.oracle.reference.environment import Site
from bpfspill.core.oracle.reference.memory import Access
from bpfspill.core.oracle.reference.numeric import minimum_or_maximum
from bpfspill.core.oracle.reference.operations import negated
from bpfspill.core.oracle.reference.promises import NO_PROMISE
from bpfspill.core.oracle.reference.storage import Cell, from_cells, stored_size, to_cells
from bpfspill.core.oracle.reference.values import (
    POISON,
    Discarded,
    Operation,
    Ordering,
    Unsupported,
    Value,
    has_members,
    needed,
    width,
)
from bpfspill.llvm.formats.ir import Instruction, Type

if TYPE_CHECKING:
    from bpfspill.core.oracle.reference.interpreter import Interpreter

_BYTES_IN_A_STEP = 16


def load(run: "Interpreter", site: Site, access: Access) -> Operation:
    held, promise, order = site.type, site.promise, run.order
    size = stored_size(held)
    is_whole_bytes = not has_members(held) and width(held) == 8 * size

    def operation(pointer: Value) -> Value:
        cells = run.memory.load(pointer, size, access, site)
        value: Value
        try:
            value = int.from_bytes(cast("list[int]", cells), order)
        except TypeError:
            value = from_cells(cells, held, order)
        else:
            value = value if is_whole_bytes else from_cells(cells, held, order)
        return value if promise is NO_PROMISE else promise.kept(value)

    return operation


def store(run: "Interpreter", held: Type, access: Access) -> Operation:
    size, order = stored_size(held), run.order
    is_whole_bytes = width(held) == 8 * size

    def operation(value: Value, pointer: Value) -> Value:
        if type(value) is int and is_whole_bytes:
            run.memory.store(pointer, list(value.to_bytes(size, order)), access)
        else:
            run.memory.store(pointer, to_cells(value, held, order), access)
        return 0

    return operation


def atomic(run: "Interpreter", instruction: Instruction, site: Site) -> Operation:
    """An atomicrmw or a cmpxchg. `site` has the type of the value in memory."""
    held, bits = site.type, width(site.type)
    access = Access(instruction.align or held.size, writes=True, is_atomic=True)
    get, put = load(run, site, access), store(run, held, access)
    # A weak cmpxchg may fail for no reason, but BPF's never does.
    update = _update(instruction.flags[-1] if instruction.opcode == "atomicrmw" else "xchg", bits)

    def operation(pointer: Value, operand: Value, new: Value | None = None) -> Value:
        old = get(pointer)
        if new is None:
            put(update(old, operand), pointer)
            return old
        is_equal = needed(integers.compare("eq", bits)(old, operand), "a cmpxchg")
        put(new if is_equal else old, pointer)
        return [old, is_equal]

    return operation


def _update(name: str, bits: int) -> Operation:
    if name in integers.ARITHMETIC:
        return integers.binary(name, bits)
    if name == "xchg":
        return lambda old, operand: operand
    if name == "nand":
        return lambda old, operand: negated(integers.binary("and", bits)(old, operand), bits)
    if name in ("min", "max", "umin", "umax"):
        return minimum_or_maximum(name.rjust(4, "s"), bits)
    raise Unsupported(f"atomicrmw {name}")


def block_operation(run: "Interpreter", name: str, call: Instruction, site: Site) -> Operation:
    """A memcpy, a memmove or a memset, as an intrinsic or as the library's function."""
    operands = call.operands
    is_volatile = len(operands) > 3 and bool(operands[-1].integer)
    writing = Access(operands[0].align, True, is_volatile)
    reading = Access(operands[1].align, False, is_volatile)
    byte = run.module.layout.parse("i8")
    to_byte = integers.resize(width(operands[1].type), 8)

    def operation(target: Value, source: Value, length: Value, *_: Value) -> Value:
        size = needed(length, f"the length of a {name}")
        run.spend(size // _BYTES_IN_A_STEP)
        if not size:
            return target
        cells: list[Cell]
        if name == "memset":
            cells = to_cells(to_byte(source), byte, run.order) * size
        else:
            cells = run.memory.load(source, size, reading, site)
        if name == "memcpy":
            storage, start = run.memory.locate(source, size, reading)
            other, other_start = run.memory.locate(target, size, writing)
            if storage is other and 0 < abs(start - other_start) < size:
                raise Discarded("the operands of a memcpy overlap")
        run.memory.store(target, cells, writing)
        return target

    return operation


def block_comparison(run: "Interpreter", name: str, site: Site) -> Operation:
    """A memcmp or a bcmp, which the backend may expand. Only its result's sign is fixed."""
    access = Access(1, writes=False)

    def operation(first: Value, second: Value, length: Value) -> Value:
        size = needed(length, f"the length of a {name}")
        run.spend(size // _BYTES_IN_A_STEP)
        if not size:
            return 0
        left, right = (run.memory.load(each, size, access, site) for each in (first, second))
        if not all(type(cell) is int for cell in (*left, *right)):
            return POISON
        is_less = cast("list[int]", left) < cast("list[int]", right)
        return 0 if left == right else Ordering(is_less, has_sign=name == "memcmp")

    return operation
