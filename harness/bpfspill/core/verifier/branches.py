"""Which ways a conditional jump can go, and what each of them teaches."""

from bpfspill.core.verifier import arithmetic, truncation
from bpfspill.core.verifier.state import State
from bpfspill.core.verifier.step import Stepper
from bpfspill.core.verifier.values import (
    NUMBER,
    PACKET,
    TRUNCATED,
    VAGUE,
    Value,
    anything,
    constant,
)
from bpfspill.llvm.formats.instructions import (
    FROM_REGISTER,
    JMP,
)


def branch(stepper: Stepper, index: int, state: State) -> tuple[State | None, State | None]:
    """The states where the jump is taken and where it isn't; None for a way that can't be."""
    opcode, dst, src, _, imm = stepper.body.code[index]
    wide = opcode & 7 == JMP
    a = state.registers[dst]
    b = state.registers[src] if opcode & FROM_REGISTER else None
    if a is not None and b is not None and min(a.kind, b.kind) >= PACKET:
        if max(a.kind, b.kind) <= TRUNCATED:
            truncation.compared(a, b, wide, state, stepper.first_site + index, stepper.trace)
            return state.copy(), state
    elif stepper.numbers:
        a = _known(dst, state)
        b = _known(src, state) if opcode & FROM_REGISTER else constant(imm)
        if a.kind == NUMBER and b.kind == NUMBER and a is not b:
            return _compare(stepper, opcode & 0xF0, wide, a, b, state)
    return state.copy(), state


def _compare(
    stepper: Stepper, test: int, wide: bool, a: Value, b: Value, state: State
) -> tuple[State | None, State | None]:
    taken = _assume(state.copy(), test, wide, True, a, b)
    passed = _assume(state, test, wide, False, a, b)
    if taken is not None and passed is not None and (a.doubts | b.doubts) & VAGUE:
        stepper.trace.guesses = True
    return taken, passed


def _assume(state: State, test: int, wide: bool, holds: bool, a: Value, b: Value) -> State | None:
    operands = arithmetic.assuming(test, wide, holds, a, b)
    if operands is None:
        return None
    state.replace(a, operands[0])
    state.replace(b, operands[1])
    return state


def _known(register: int, state: State) -> Value:
    value = state.registers[register]
    if value is None:
        state.registers[register] = value = anything(VAGUE)
    return value
