"""Writes out, in IR, what the backend would call the C library or the compiler's runtime for.

| operation | libcall | becomes |
|---|---|---|
| a product of over 64 bits, or one that reports overflow | __multi3 | products of half words |
| a shift of over 64 bits by a variable | __ashlti3 and its kin | shifts of the two words |
| a quotient or a remainder of over 64 bits | __udivti3 and its kin | a loop of 128 steps |
| a comparison of a constant number of bytes | memcmp, bcmp | loads, with no branch |
"""

import re
from collections.abc import Container

from bpfspill.core.fixes.pairs_text import relabelled
from bpfspill.llvm.formats.ir import Function, Instruction, Module, Operand
from bpfspill.llvm.formats.ir.module import Span
from bpfspill.llvm.formats.ir.operations import COMPARISONS, within

MAX_COMPARED_BYTES = 512
_SHIFTS = {"shl": "__ashlti3", "lshr": "__lshrti3", "ashr": "__ashrti3"}
_DIVISIONS = {"udiv": "__udivti3", "urem": "__umodti3", "sdiv": "__divti3", "srem": "__modti3"}
_WIDE = {"mul": "__multi3", **_SHIFTS, **_DIVISIONS}
_CHECKED_PRODUCT = re.compile(r"@llvm\.([su])mul\.with\.overflow\.i(?:32|64)")
_LOW_HALF = str(2**32 - 1)


def write_out(
    module: Module, functions: Container[str], library: Container[str] = ()
) -> tuple[str, dict[str, set[str]]]:
    """The new IR, and by function the libcalls that it avoids. Comparisons in `library` stay."""
    edits: dict[Span, str] = {}
    avoided: dict[str, set[str]] = {}
    for function in module.functions.values():
        if function.name in functions and (found := _edit(function, library, edits)):
            avoided[function.name] = found
    return module.edited(edits), avoided


def _edit(function: Function, library: Container[str], edits: dict[Span, str]) -> set[str]:
    prefix, avoided = function.unused_name("wide"), set()
    compared = {
        each.call.span: each
        for each in within(function)
        if each.op in COMPARISONS and each.op not in library and each.call.result
    }
    # For each block that a loop splits, the block that now ends it.
    ends: dict[str, str] = {}
    for index, each in enumerate(function.instructions):
        writer = _Writer(f"%{prefix}{index}", each)
        if operation := compared.get(each.span):
            if operation.size is None or operation.size > MAX_COMPARED_BYTES:
                continue
            writer.compare(operation.size)
            avoided.add(operation.op)
        elif each.opcode == "call" and (checked := _CHECKED_PRODUCT.search(each.text)):
            writer.checked_product(is_signed=checked[1] == "s")
            avoided.add(_WIDE["mul"])
        elif each.opcode in _WIDE and _is_wide(each):
            writer.wide_arithmetic()
            avoided.add(_WIDE[each.opcode])
            ends |= {each.block: f"{writer.name}.done"} if each.opcode in _DIVISIONS else {}
        else:
            continue
        edits[each.span] = "\n".join(writer.lines)
    for each in function.instructions:
        if each.opcode == "phi" and not ends.keys().isdisjoint(each.labels):
            edits[each.span] = relabelled(each, ends)
    return avoided


def _is_wide(instruction: Instruction) -> bool:
    is_plain_shift = instruction.opcode in _SHIFTS and instruction.operands[1].integer is not None
    return 64 < instruction.type.bits <= 128 and not is_plain_shift


class _Writer:
    """The lines that take one instruction's place. The last of them has its result's name."""

    def __init__(self, name: str, instruction: Instruction) -> None:
        self.name, self._instruction = name, instruction
        self.lines: list[str] = []

    def compare(self, size: int) -> None:
        """From the last byte to the first, each difference that isn't 0 replaces the one before."""
        result = "0"
        for offset in reversed(range(size)):
            left, right = (self._byte(side, offset) for side in self._instruction.operands[:2])
            difference = self._op("sub", left, right)
            differs = self._op("ashr", self._op("sub", "0", self._op("xor", left, right)), "63")
            # Without this barrier, the scheduler loads every byte first and spills them.
            chosen = self._choose(differs, difference, result)
            result = self._value(f'call i64 asm sideeffect "", "=r,0"(i64 {chosen})')
        self._finish(f"trunc i64 {result} to {self._instruction.type}")

    def checked_product(self, is_signed: bool) -> None:
        left, right = self._instruction.operands
        narrow, extend = left.type, "sext" if is_signed else "zext"
        whole = self._product(self._widened(left, is_signed), self._widened(right, is_signed))
        low = self._value(f"trunc i128 {whole} to {narrow}")
        overflows = self._value(
            f"icmp ne i128 {whole}, {self._value(f'{extend} {narrow} {low} to i128')}"
        )
        pair = self._instruction.type
        first = self._value(f"insertvalue {pair} undef, {narrow} {low}, 0")
        self._finish(f"insertvalue {pair} {first}, i1 {overflows}, 1")

    def wide_arithmetic(self) -> None:
        opcode, held = self._instruction.opcode, self._instruction.type
        is_signed = opcode in ("ashr", "sdiv", "srem")
        left, right = (self._widened(each, is_signed) for each in self._instruction.operands)
        if opcode == "mul":
            result = self._product(left, right)
        elif opcode in _SHIFTS:
            result = self._shifted(opcode, left, right)
        else:
            result = self._divided(opcode, left, right)
        self._finish(f"{'bitcast' if held.bits == 128 else 'trunc'} i128 {result} to {held}")

    def _product(self, left: str, right: str) -> str:
        (a, a_high), (b, b_high) = self._words(left), self._words(right)
        a0, b0 = (self._op("and", word, _LOW_HALF) for word in (a, b))
        a1, b1 = (self._op("lshr", word, "32") for word in (a, b))
        # Neither sum can pass 64 bits.
        first = self._op(
            "add", self._op("mul", a1, b0), self._op("lshr", self._op("mul", a0, b0), "32")
        )
        second = self._op("add", self._op("mul", a0, b1), self._op("and", first, _LOW_HALF))
        high = self._op("mul", a1, b1)
        for carried in (first, second):
            high = self._op("add", high, self._op("lshr", carried, "32"))
        for low, other in ((a, b_high), (b, a_high)):
            high = self._op("add", high, self._op("mul", low, other))
        return self._joined(self._op("mul", a, b), high)

    def _shifted(self, opcode: str, value: str, amount: str) -> str:
        """Bits leave the giving word for the taking one; from 64 places on, they all do."""
        count = self._words(amount)[0]
        places = self._op("and", count, "63")
        is_far = self._op("ashr", self._op("shl", count, "57"), "63")
        is_left = opcode == "shl"
        along, against = ("shl", "lshr") if is_left else ("lshr", "shl")
        giving, taking = self._words(value)[:: 1 if is_left else -1]
        # In two steps, as a shift by 64 has no meaning.
        crossing = self._op(against, self._op(against, giving, "1"), self._op("xor", places, "63"))
        near = self._op("or", self._op(along, taking, places), crossing)
        moved = self._op(opcode, giving, places)
        emptied = self._op("ashr", giving, "63") if opcode == "ashr" else "0"
        given, taken = self._choose(is_far, emptied, moved), self._choose(is_far, moved, near)
        return self._joined(given, taken) if is_left else self._joined(taken, given)

    def _divided(self, opcode: str, dividend: str, divisor: str) -> str:
        """Long division in base 2. The quotient's bits move in where the dividend's move out."""
        is_signed, name = opcode.startswith("s"), self.name
        signs = [self._op("ashr", v, "127", 128) if is_signed else "0" for v in (dividend, divisor)]
        dividend, divisor = self._negated(dividend, signs[0]), self._negated(divisor, signs[1])
        self._enter("start")
        self._enter("step")
        count, bits, rest = (
            self._value(f"phi {held} [ {first}, {name}.start ], [ {name}.{role}, {name}.step ]")
            for held, first, role in (
                ("i64", 0, "count"),
                ("i128", dividend, "bits"),
                ("i128", 0, "rest"),
            )
        )
        brought = self._op(
            "or", self._op("shl", rest, "1", 128), self._op("lshr", bits, "127", 128), 128
        )
        fits = self._value(f"zext i1 {self._value(f'icmp uge i128 {brought}, {divisor}')} to i64")
        mask = self._op("sub", "0", fits)
        taken = self._op("and", divisor, self._joined(mask, mask), 128)
        self._add(f"{name}.rest = sub i128 {brought}, {taken}")
        self._add(
            f"{name}.bits = or i128 {self._op('shl', bits, '1', 128)}, {self._joined(fits, '0')}"
        )
        self._add(f"{name}.count = add i64 {count}, 1")
        is_last = self._value(f"icmp eq i64 {name}.count, 128")
        self._add(f"br i1 {is_last}, label {name}.done, label {name}.step")
        self.lines.append(f"\n{name[1:]}.done:")
        if opcode.endswith("rem"):
            return self._negated(f"{name}.rest", signs[0])
        return self._negated(f"{name}.bits", self._op("xor", signs[0], signs[1], 128))

    def _enter(self, label: str) -> None:
        self._add(f"br label {self.name}.{label}")
        self.lines.append(f"\n{self.name[1:]}.{label}:")

    def _negated(self, value: str, sign: str) -> str:
        """Only if `sign` is all ones."""
        return self._op("sub", self._op("xor", value, sign, 128), sign, 128)

    def _choose(self, mask: str, if_ones: str, if_zeros: str) -> str:
        """BPF has no select, and each branch would double the verifier's paths."""
        return self._op("xor", if_zeros, self._op("and", self._op("xor", if_ones, if_zeros), mask))

    def _byte(self, pointer: Operand, offset: int) -> str:
        address = self._value(f"getelementptr inbounds i8, {pointer}, i64 {offset}")
        loaded = self._value(f"load volatile i8, {pointer.type} {address}, align 1")
        return self._value(f"zext i8 {loaded} to i64")

    def _widened(self, operand: Operand, is_signed: bool) -> str:
        if operand.type.bits == 128:
            return operand.value
        return self._value(f"{'sext' if is_signed else 'zext'} {operand} to i128")

    def _words(self, value: str) -> list[str]:
        """The low one first."""
        parts = (value, self._op("lshr", value, "64", 128))
        return [self._value(f"trunc i128 {part} to i64") for part in parts]

    def _joined(self, low: str, high: str) -> str:
        low, high = (self._value(f"zext i64 {word} to i128") for word in (low, high))
        return self._op("or", low, self._op("shl", high, "64", 128), 128)

    def _op(self, opcode: str, left: str, right: str, bits: int = 64) -> str:
        return self._value(f"{opcode} i{bits} {left}, {right}")

    def _value(self, text: str) -> str:
        name = f"{self.name}.{len(self.lines)}"
        self._add(f"{name} = {text}")
        return name

    def _finish(self, text: str) -> None:
        self._add(f"{self._instruction.result} = {text}")

    def _add(self, line: str) -> None:
        debug = self._instruction.debug
        self.lines.append(f"  {line}, !dbg {debug}" if debug else f"  {line}")
