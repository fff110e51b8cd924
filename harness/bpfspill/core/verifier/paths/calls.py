"""What a call that isn't entered does with the buffers that it gets, and what it returns."""

from typing import Final

from bpfspill.core.helper_buffers import MAP_LOOKUP
from bpfspill.core.verifier.helpers import (
    ARGUMENT_REGISTERS,
    HELPER_COUNT,
    MAP_BUFFERS,
    MEASURING_HELPERS,
    MOST_ERROR,
    POINTING_HELPERS,
    PROCESSOR_ID,
    SIZED_BUFFERS,
    WRITTEN_BUFFERS,
    argument_count,
)
from bpfspill.core.verifier.paths.findings import Findings
from bpfspill.core.verifier.paths.held import DATA_POINTER, NUMBER_OR_POINTER, UNSEEN, Held, known
from bpfspill.core.verifier.paths.path import Path, symbols_of
from bpfspill.core.verifier.paths.steps import Steps
from bpfspill.core.verifier.scalars import ANY, between
from bpfspill.core.verifier.values import FRAME, MAP, NUMBER

ARGUMENTS: Final = slice(1, ARGUMENT_REGISTERS + 1)


def call_helper(steps: Steps, found: Findings, path: Path, helper: int) -> Held:
    """Also for a kfunc."""
    registers = path.registers
    sizes = {buffer: registers[size] for buffer, size in SIZED_BUFFERS.get(helper, ())}
    for size in sizes.values():
        found.note_spread(path, size)
    map_ = registers[1]
    for buffer, is_key in MAP_BUFFERS.get(helper, ()):
        length = map_.tag if is_key else map_.value_size
        sizes[buffer] = known(length if map_.kind == MAP else 0)
    _check_buffers(steps, path, sizes)
    for buffer in range(1, argument_count(helper) + 1):
        if registers[buffer].kind == FRAME and WRITTEN_BUFFERS.get(helper, buffer) == buffer:
            written = sizes.get(buffer) if helper in WRITTEN_BUFFERS else None
            steps.memory.overwrite(path, registers[buffer], written)
    return _result(path, helper)


def call_global(steps: Steps, path: Path, pointee_sizes: list[int]) -> Held:
    """The verifier checks each pointer against the type of its parameter, and no further."""
    sizes = {buffer: known(size) for buffer, size in enumerate(pointee_sizes, 1) if size}
    _check_buffers(steps, path, sizes)
    for buffer, held in enumerate(path.registers[ARGUMENTS], 1):
        if held.kind == FRAME and (buffer <= len(pointee_sizes) or not pointee_sizes):
            steps.memory.overwrite(path, held, sizes.get(buffer))
    return Held(NUMBER, ANY)


def pass_over(steps: Steps, path: Path, arguments: list[Held]) -> Held:
    """The verifier enters this callee. It may test its arguments, and write to any frame."""
    path.loosen(symbols_of([*arguments]))
    if any(each.kind == FRAME for each in arguments):
        spilled = [slot.pointer() for slot in path.slots.values()]
        for pointer in [*arguments, *spilled]:
            if pointer and pointer.kind == FRAME:
                steps.memory.overwrite(path, pointer, None)
    return UNSEEN


def _check_buffers(steps: Steps, path: Path, sizes: dict[int, Held]) -> None:
    for register, size in sizes.items():
        buffer = path.registers[register]
        if steps.is_on_stack(path, buffer):
            steps.memory.check(path, buffer, 0, size if size.kind == NUMBER else UNSEEN, False)


def _result(path: Path, helper: int) -> Held:
    if helper in MEASURING_HELPERS:
        size = path.registers[MEASURING_HELPERS[helper]]
        return Held(NUMBER, between(-MOST_ERROR, size.scalar.whole.unsigned[1]), None, size.doubt)
    if not 0 < helper < HELPER_COUNT or helper == PROCESSOR_ID:
        return UNSEEN
    if helper == MAP_LOOKUP:
        return DATA_POINTER
    return NUMBER_OR_POINTER if helper in POINTING_HELPERS else Held(NUMBER, ANY)
