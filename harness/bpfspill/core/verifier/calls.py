"""Reads an object's call graph."""

from collections.abc import Iterator

from bpfspill.core.uses import Calls
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction
from bpfspill.llvm.formats.instructions import (
    CALL,
    FRAME_POINTER,
    JMP,
    JMP32,
    LOAD_DOUBLE,
    LOAD_IMMEDIATE,
    LOCAL_CALL,
    MOV64_REGISTER,
    SLOT_BYTES,
    ST,
    STORE_DOUBLE,
    STX,
)

_TAIL_CALL = 12
_TIMER_SET_CALLBACK = 170
_DEFERRING_KFUNCS = ("bpf_wq_set_callback", "bpf_task_work_schedule")


def call_graph(elf: BpfObject) -> dict[str, Calls]:
    starts = {(f.section, f.start): f.name for f in elf.functions.values() if f.instructions}
    graph = {}
    for name, function in elf.functions.items():
        callees = [starts[target] for target in _targets(function, starts) if target in starts]
        tail_calls = any(
            (each.opcode, each.src, each.imm) == (CALL, 0, _TAIL_CALL)
            for each in function.instructions
        )
        graph[name] = Calls(tuple(dict.fromkeys(callees)), tail_calls)
    return graph


def _targets(
    function: ObjectFunction, starts: dict[tuple[int, int], str]
) -> Iterator[tuple[int | None, int]]:
    """The section and offset of the code that each call or callback runs."""
    for index, (opcode, _, src, _, imm) in enumerate(function.instructions):
        if opcode == CALL and src == LOCAL_CALL:
            if symbol := function.relocations.get(index):
                yield symbol.section, symbol.value + (imm + 1) * SLOT_BYTES
            else:
                yield function.section, function.start + (index + imm + 1) * SLOT_BYTES
        elif opcode == LOAD_IMMEDIATE and (symbol := function.relocations.get(index)):
            target = symbol.section, symbol.value + imm
            if target in starts and not _runs_later(function, index):
                yield target


def _runs_later(function: ObjectFunction, load: int) -> bool:
    """Whether the callback loaded here goes to a timer or the like, and so gets a fresh stack."""
    # Registers by their number, and frame slots by their negative offset.
    holders = {function.instructions[load].dst}
    for index in range(load + 2, len(function.instructions)):
        opcode, dst, src, offset, imm = function.instructions[index]
        if opcode == CALL:
            if holders.intersection(range(1, 6)):
                symbol = function.relocations.get(index)
                if symbol:
                    return symbol.name.startswith(_DEFERRING_KFUNCS)
                return src == 0 and imm == _TIMER_SET_CALLBACK
        elif opcode == STORE_DOUBLE and dst == FRAME_POINTER and src in holders:
            holders.add(offset)
        elif (opcode == MOV64_REGISTER and src in holders) or (
            opcode == LOAD_DOUBLE and src == FRAME_POINTER and offset in holders
        ):
            holders.add(dst)
        elif opcode and opcode & 7 not in (ST, STX, JMP, JMP32):
            holders.discard(dst)
    return False
