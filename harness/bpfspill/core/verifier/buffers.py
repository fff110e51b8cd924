"""What a call that isn't followed does with the buffers that it gets, and what it returns."""

from typing import Final

from bpfspill.core.verifier.bounds import check_extent
from bpfspill.core.verifier.helpers import (
    HELPER_COUNT,
    MAP_BUFFERS,
    MEASURING_HELPERS,
    PROCESSOR_ID,
    SIZED_BUFFERS,
    WRITTEN_BUFFERS,
    argument_count,
)
from bpfspill.core.verifier.state import State
from bpfspill.core.verifier.step import Stepper
from bpfspill.core.verifier.truncation import accessed
from bpfspill.core.verifier.values import (
    FRAME,
    MAP,
    MIXED,
    NUMBER,
    TRUNCATED,
    VAGUE,
    Value,
    anything,
    constant,
    top_of,
)
from bpfspill.llvm.formats.instructions import ALU64, MOV64_IMMEDIATE, ST, STX

# A call's arguments are nearly always set within so many instructions of it.
_SET_UP: Final = 16


def use_buffers(stepper: Stepper, index: int, target: int, state: State) -> None:
    """`target` is a helper, a kfunc or a function of another file."""
    registers = state.registers
    for register, size_register in SIZED_BUFFERS.get(target, ()):
        buffer = registers[register]
        if buffer is not None and buffer.kind in (FRAME, TRUNCATED):
            check_buffer(stepper, index, buffer, _size(stepper, size_register, index, state), state)
    map_ = registers[1]
    if map_ is not None and map_.kind == MAP and not map_.doubts & MIXED:
        for register, is_key in MAP_BUFFERS.get(target, ()):
            buffer = registers[register]
            if buffer is not None:
                size = constant(map_.tag if is_key else map_.origin)
                check_buffer(stepper, index, buffer, size, state)
    for register in range(1, argument_count(target) + 1):
        buffer = registers[register]
        if buffer is not None and buffer.kind == FRAME:
            stepper.use(buffer, 0, index)
            # With pointers alone, a stale one at worst calls for a closer look.
            if stepper.numbers:
                _overwrite(state, target, register, buffer)


def check_buffer(stepper: Stepper, index: int, buffer: Value, size: Value, state: State) -> None:
    if buffer.kind == FRAME:
        check_extent(stepper.trace, buffer, 0, size, stepper.first_site + index)
    elif buffer.kind == TRUNCATED:
        accessed(buffer, 0, state, stepper.trace)


def result_of(stepper: Stepper, target: int) -> Value | None:
    if not stepper.numbers:
        return None
    is_bounded = target == PROCESSOR_ID or target in MEASURING_HELPERS
    return anything(0 if 0 < target < HELPER_COUNT and not is_bounded else VAGUE)


def _size(stepper: Stepper, register: int, index: int, state: State) -> Value:
    """Without numbers, only a constant just before the call is seen."""
    if stepper.numbers:
        size = state.registers[register]
        return size if size is not None and size.kind == NUMBER else anything(VAGUE)
    start = max(index - _SET_UP, stepper.body.blocks.start_of(index))
    for opcode, dst, _, _, imm in reversed(stepper.body.code[start:index]):
        if dst == register and opcode & 7 not in (ST, STX):
            return constant(imm) if opcode | ALU64 == MOV64_IMMEDIATE else anything(VAGUE)
    return anything(VAGUE)


def _overwrite(state: State, target: int, register: int, buffer: Value) -> None:
    if WRITTEN_BUFFERS.get(target, register) != register:
        return
    end = top_of(buffer.high)
    size = state.registers[register + 1] if target in WRITTEN_BUFFERS else None
    if size is not None and size.kind == NUMBER:
        end = min(end, buffer.high + size.scalar.half.unsigned[1])
    state.forget(buffer.low, end)
