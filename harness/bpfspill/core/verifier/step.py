"""What each load, store and operation does to a state."""

from typing import Final

from bpfspill.core.verifier import arithmetic, truncation
from bpfspill.core.verifier.bounds import check_alignment, check_extent
from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    COMPARE_EXCHANGE,
    FETCH,
    MOVE,
    OR,
    STORE_RELEASE,
    SUBTRACT,
    SWAP,
)
from bpfspill.core.verifier.outline import LOAD_WORD
from bpfspill.core.verifier.program import Body, Program
from bpfspill.core.verifier.scalars import LOW_HALF, between
from bpfspill.core.verifier.state import State
from bpfspill.core.verifier.trace import (
    SPILLS_TO_CALLER,
    SPOILS,
    Trace,
    site_of,
)
from bpfspill.core.verifier.values import (
    ARGUMENTS,
    CONTEXT,
    DATA,
    EXEMPT,
    FRAME,
    HALF_SPAN,
    INDEXED,
    MISCOMPUTED,
    MIXED,
    NUMBER,
    PACKET,
    SPAN,
    TRUNCATED,
    VAGUE,
    Value,
    anything,
    constant,
    moved,
    number,
    pointer,
)
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    ALU,
    ALU64,
    ARGUMENT_POINTER,
    ATOMIC_ACCESS,
    FRAME_POINTER,
    FROM_REGISTER,
    LD,
    LDX,
    LOAD_ACQUIRE,
    LOAD_IMMEDIATE,
    MOV64_REGISTER,
    SIGN_EXTENDING_ACCESS,
    ST,
    STX,
    Instruction,
)

# The degrees of care; see walk.py.
POINTERS: Final = 0
RANGES: Final = 1
PATHS: Final = 2

_WIDTHS: Final = {size: constant(size) for size in ACCESS_BYTES}


class Stepper:
    """For one function, `level` calls above the one under study."""

    def __init__(self, program: Program, body: Body, level: int, care: int) -> None:
        numbers = care != POINTERS
        self.program = program
        self.body = body
        self.level = level
        self.numbers = numbers
        self.trace = Trace()
        self._joins_paths = care != PATHS
        self.frame = pointer(FRAME, level * SPAN)
        self.first_site = site_of(body.number, 0)
        # The loader rewrites these for the kernel at hand.
        self._rewritten = program.btf.core_relocations(body.function) if numbers else set()

    def advance(self, index: int, end: int, state: State) -> int:
        """Runs up to the next jump or call, or to `end`, and gives its index."""
        code, registers, numbers = self.body.code, state.registers, self.numbers
        while index < end:
            instruction = code[index]
            opcode, dst, src, offset, _ = instruction
            group = opcode & 7
            if opcode == MOV64_REGISTER and not offset:
                registers[dst] = registers[src]
            elif group in (ALU64, ALU):
                if numbers or registers[dst] is not None or registers[src] is not None:
                    registers[dst] = self._operate(index, instruction, state)
            elif group == LDX:
                if src == FRAME_POINTER and not numbers and not state.slots:
                    registers[dst] = None
                elif numbers or registers[src] is not None or src == ARGUMENT_POINTER:
                    registers[dst] = self._load(index, instruction, state)
                else:
                    registers[dst] = None
            elif group in (STX, ST):
                plain = dst == FRAME_POINTER and not state.slots and not numbers
                if not plain or registers[src] is not None:
                    self._store(index, instruction, state)
            elif group != LD:
                break
            elif opcode == LOAD_IMMEDIATE:
                registers[dst] = self._wide_immediate(index)
            elif opcode:
                for register in range(6):  # A load from the packet, which works as a call.
                    registers[register] = None
            index += 1
        return index

    def use(self, base: Value, offset: int, index: int) -> None:
        """Charges the frame under study for an access or a helper's argument."""
        if base.low < HALF_SPAN:
            self.trace.use(base, offset, self.first_site + index)

    def leave(self, index: int, state: State) -> None:
        """No function but a program may return a pointer into any frame."""
        result = state.registers[0]
        if result is not None and result.kind == FRAME and self.body.is_called:
            self._suspect(result, index, SPOILS, 0)
            state.registers[0] = self._miscomputed(result.copy(), index)
        self.trace.exits.append(state)

    def _suspect(self, value: Value, index: int, reason: int, detail: int) -> None:
        """For a pointer into the frame under study. A callee's own are left to its own walk."""
        if value.low < HALF_SPAN and not value.doubts & EXEMPT:
            self.trace.suspect(self.first_site + index, reason, detail, not value.doubts & MIXED)

    def _miscomputed(self, result: Value, index: int) -> Value:
        if not result.doubts & EXEMPT:
            result.doubts |= MISCOMPUTED
            result.origin = self.first_site + index
        return result

    def _wide_immediate(self, index: int) -> Value | None:
        code, symbol = self.body.code, self.body.function.relocations.get(index)
        if symbol is not None:
            return self.program.address(symbol, code[index].imm, self.numbers)
        if not self.numbers or index in self._rewritten or index + 1 == len(code):
            return None
        return constant(code[index + 1].imm << 32 | code[index].imm & LOW_HALF)

    def _operate(self, index: int, instruction: Instruction, state: State) -> Value | None:
        opcode, dst, src, offset, imm = instruction
        operation, wide = opcode & 0xF0, opcode & 7 == ALU64
        from_register = bool(opcode & FROM_REGISTER) and operation != SWAP
        a = None if operation == MOVE else state.registers[dst]
        b = state.registers[src] if from_register else None
        if operation in (ADD, MOVE, OR) and b is not None and (a is None or b.kind > a.kind):
            # Not a tuple swap: mypyc would check the new `b` against its narrowed type.
            other = a
            a = b
            b = other
        if a is not None and a.kind != NUMBER:
            if not from_register and index not in self._rewritten:
                b = constant(imm)
            result = self._operate_on_pointer(index, operation, wide, a, b or anything(VAGUE))
            if from_register and result is not None and result.kind == FRAME:
                result.doubts |= INDEXED
            return result
        if not self.numbers:
            return None
        if not from_register:
            b = constant(imm) if index not in self._rewritten else _any_of_width(32, VAGUE)
        if operation == MOVE:
            return _move((a if from_register else b) or anything(VAGUE), wide, offset)
        if b is not None and b.kind != NUMBER:
            return None
        if operation == SWAP:
            return _any_of_width(imm, VAGUE)
        return arithmetic.compute(operation, wide, a or anything(VAGUE), b or anything(VAGUE))

    def _operate_on_pointer(
        self, index: int, operation: int, wide: bool, a: Value, b: Value
    ) -> Value | None:
        site = self.first_site + index
        if PACKET <= a.kind <= TRUNCATED:
            return truncation.computed(operation, wide, a, b, site, self.trace)
        if a.kind == FRAME and operation != SUBTRACT and (operation != ADD or not wide):
            if operation != MOVE:
                self._suspect(a, index, SPOILS, 0)
            if operation != OR and (
                half := truncation.computed(operation, wide, a, b, site, self.trace)
            ):
                return half
            if operation == AND and wide and b.kind == NUMBER and b.low == b.high < 0:
                # This aligns it downwards.
                return self._miscomputed(moved(a, number(between(b.low + 1, 0), VAGUE)), index)
        if a.kind not in (FRAME, DATA) or not wide or operation not in (ADD, SUBTRACT, OR):
            return None
        if b.kind != NUMBER:
            if operation == SUBTRACT and not b.doubts & MIXED:
                return None
            b = anything(VAGUE)  # The pointer may be a stale one.
        # A compiler writes an addition as an OR where it knows that no bit is set in both.
        result = moved(a, arithmetic.negated(b) if operation == SUBTRACT else b)
        return self._miscomputed(result, index) if operation != ADD and a.kind == FRAME else result

    def _load(self, index: int, instruction: Instruction, state: State) -> Value | None:
        opcode, _, src, offset, _ = instruction
        size = ACCESS_BYTES[opcode >> 3 & 3]
        if src == ARGUMENT_POINTER:
            return state.load(self.frame, ARGUMENTS + offset, size)
        base, value = state.registers[src], None
        if base is not None:
            self._access(index, base, src, offset, size, state)
            value = self._read(index, base, opcode, offset, state)
        if value is not None and value.kind != NUMBER:
            return value
        if not self.numbers:
            return None
        if value is None:
            is_opaque = base is not None and base.kind < DATA and not base.doubts & VAGUE
            value = _any_of_width(size * 8, 0 if is_opaque else VAGUE)
        is_signed = opcode & 0xE0 == SIGN_EXTENDING_ACCESS
        return arithmetic.extended(value, size * 8, True) if is_signed else value

    def _read(self, index: int, base: Value, opcode: int, at: int, state: State) -> Value | None:
        size = ACCESS_BYTES[opcode >> 3 & 3]
        if base.kind == FRAME:
            value = state.load(base, at, size)
            if value is None and size == 4 and (whole := state.load(base, at, 8)) is not None:
                return truncation.low_half(whole, True, self.first_site + index, self.trace)
            return value
        if base.kind == CONTEXT:
            # No load that extends the sign gives the whole pointer.
            size = 0 if opcode & 0xE0 == SIGN_EXTENDING_ACCESS else size
            return truncation.loaded_pointer(base, at, size, self.first_site + index, self.trace)
        return self.program.read(base, at) if base.kind == DATA and size == 8 else None

    def _store(self, index: int, instruction: Instruction, state: State) -> None:
        opcode, dst, src, offset, imm = instruction
        size = ACCESS_BYTES[opcode >> 3 & 3]
        base, value = state.registers[dst], state.registers[src]
        if opcode & 7 == ST:
            value = constant(imm) if self.numbers else None
        elif opcode & 0xE0 == ATOMIC_ACCESS and imm == LOAD_ACQUIRE:
            load = Instruction(opcode & 0x18 | LOAD_WORD, dst, src, offset, 0)
            state.registers[dst] = self._load(index, load, state)
            return
        elif opcode & 0xE0 == ATOMIC_ACCESS and imm != STORE_RELEASE:
            value = None
            if imm & FETCH:
                # An exchange can fetch a spilled pointer.
                is_slot = base is not None and base.kind == FRAME
                fetched = state.load(base, offset, size) if base is not None and is_slot else None
                state.registers[0 if imm == COMPARE_EXCHANGE else src] = fetched
        if dst == ARGUMENT_POINTER:
            state.store(self.frame, SPAN + ARGUMENTS - offset, size, value)
        if base is None:
            return
        self._access(index, base, dst, offset, size, state)
        if base.kind == FRAME:
            if value is not None and value.kind == FRAME and size == 8 and self.level:
                self._note_spill(index, base, value)
            if value is not None and size < 8:
                value = self._narrowed(index, value, size)
            state.store(base, offset, size, value)

    def _note_spill(self, index: int, base: Value, value: Value) -> None:
        doubts = base.doubts | value.doubts
        if base.low < HALF_SPAN and not doubts & EXEMPT:
            self.trace.suspect(self.first_site + index, SPILLS_TO_CALLER, 0, not doubts & MIXED)

    def _narrowed(self, index: int, value: Value, size: int) -> Value | None:
        if value.kind == NUMBER:
            return arithmetic.extended(value, size * 8, False)
        site = self.first_site + index
        return truncation.low_half(value, True, site, self.trace) if size == 4 else None

    def _access(
        self, index: int, base: Value, register: int, offset: int, size: int, state: State
    ) -> None:
        if base.kind in (PACKET, TRUNCATED):
            truncation.accessed(base, offset + size, state, self.trace)
        elif base.kind == FRAME and register != FRAME_POINTER:
            self.use(base, offset, index)
            site = self.first_site + index
            check_extent(self.trace, base, offset, _WIDTHS[size], site)
            check_alignment(self.trace, base, offset, size, site, self._joins_paths)


def _any_of_width(width: int, doubts: int) -> Value:
    return arithmetic.extended(anything(doubts), width if 0 < width < 64 else 64, False)


def _move(value: Value, wide: bool, sign_width: int) -> Value | None:
    if sign_width not in (0, 8, 16, 32):
        return None  # A cast between address spaces.
    if sign_width:
        value = arithmetic.extended(value, sign_width, True)
    return value if wide else arithmetic.extended(value, 32, False)
