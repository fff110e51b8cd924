"""Which registers and slots a program may still read. The verifier keeps no links for others."""

from typing import Final

from bpfspill.core.verifier.helpers import CALLBACK_REGISTERS, argument_count
from bpfspill.core.verifier.opcodes import MOVE, SWAP
from bpfspill.core.verifier.outline import Blocks
from bpfspill.core.verifier.paths.held import Held
from bpfspill.core.verifier.paths.path import Path
from bpfspill.core.verifier.program import Body, Program
from bpfspill.core.verifier.values import FRAME, SPAN, top_of
from bpfspill.llvm.formats.instructions import (
    ADD64_IMMEDIATE,
    ALU,
    ALU64,
    ATOMIC_ACCESS,
    CALL,
    CALL_REGISTER,
    EXIT,
    FRAME_POINTER,
    FROM_REGISTER,
    JMP,
    JMP32,
    JUMP,
    LD,
    LDX,
    LOAD_IMMEDIATE,
    LONG_JUMP,
    MAY_GOTO,
    ST,
    STX,
    Instruction,
)

_LOST_TO_A_CALL: Final = 0b111111
# A mask has a bit for each register, one for any load through a pointer, and then one for each slot
# from r10 downwards.
_LOADS: Final = 1 << 15
_FIRST_SLOT: Final = 16
_MOST_BYTES: Final = 2048
# No kernel allows a longer chain.
_MOST_CALLS: Final = 32


class Liveness:
    def __init__(self, program: Program, has_slots: bool) -> None:
        self._program = program
        self._has_slots = has_slots
        self._depth = 0
        self._masks: dict[Body, list[int]] = {}

    def at(self, body: Body, index: int) -> int:
        """What may be read from this instruction on."""
        if body not in self._masks:
            self._masks[body] = [-1]  # What a recursive call finds.
            effects = [_effect(each) for each in body.code]
            self._depth += 1
            for at, (read, written) in enumerate(effects if self._has_slots else []):
                loaded, stored = _effect_on_slots(body.code, at)
                read &= self._may_read(body, at)
                loaded |= _LOADS if self._may_load(body, at) else 0
                effects[at] = read | loaded, written | stored
            self._depth -= 1
            self._masks[body] = _solved(body.blocks, effects)
        return self._masks[body][index]

    def unlink_dead_slots(self, path: Path) -> None:
        """A slot is live if its function may still name it, or a load may reach it from below."""
        dead = {at: slot.spill for at, slot in path.slots.items() if slot.spill}
        if not any(spill.term for spill in dead.values()):
            return
        # A callback may be run again.
        masks = [self.at(each.body, each.at + (0 if each.helper else 1)) for each in path.callers]
        masks.append(self.at(path.body, path.index))
        live: list[Held] = []
        for level, mask in enumerate(masks):
            top = level * SPAN
            own = [at for at in dead if top_of(at) == top and (at >= top or mask & _slot(at - top))]
            spills = [dead.pop(at) for at in own]
            live += spills + path.registers_at(level) if mask & _LOADS else []
        while live:
            held = live.pop()
            if held.kind == FRAME:
                top = held.tag * SPAN
                start = top + held.scalar.whole.signed[0] & ~7
                live += [dead.pop(at) for at in list(dead) if start <= at < top]
        for at, spill in dead.items():
            path.put(at, spill.with_bounds(spill.scalar, None))

    def _may_read(self, body: Body, index: int) -> int:
        """A call reads only the arguments that its callee does."""
        callee = self._program.body(body.callees.get(index, 0))
        is_entered = callee is not None and not self._program.is_verified_apart(callee)
        return self.at(callee, 0) if callee and is_entered and self._depth < _MOST_CALLS else -1

    def _may_load(self, body: Body, index: int) -> bool:
        """Through a pointer, itself or in a callee."""
        instruction = body.code[index]
        callee = self._program.body(body.callees.get(index, 0))
        if callee:
            return bool(callee.callees or callee.addresses) or any(map(_loads, callee.code))
        return _loads(instruction)


def _loads(instruction: Instruction) -> bool:
    opcode, _, src, _, imm = instruction
    calls_back = opcode == CALL_REGISTER or (opcode == CALL and imm in CALLBACK_REGISTERS)
    return calls_back or (opcode & 7 == LDX and src != FRAME_POINTER)


def _solved(blocks: Blocks, effects: list[tuple[int, int]]) -> list[int]:
    """A mask before each instruction, and one after the last."""
    live, changed = [0] * (len(effects) + 1), True
    while changed:
        changed = False
        for start in reversed(blocks.order):
            before, mask = live[start], 1 << FRAME_POINTER
            for following in blocks.successors[start]:
                mask |= live[following]
            for index in reversed(range(start, blocks.end_of(start))):
                read, written = effects[index]
                live[index] = mask = mask & ~written | read
            changed |= mask != before and bool(blocks.loop_heads)
    return live


def _slot(offset: int) -> int:
    return 1 << _FIRST_SLOT + ~offset // 8 if -_MOST_BYTES <= offset < 0 else 0


def _effect_on_slots(code: list[Instruction], index: int) -> tuple[int, int]:
    """To take an address is to read all from there upwards."""
    opcode, dst, src, offset, _ = code[index]
    if opcode & 7 in (ST, STX) and dst == FRAME_POINTER and src != FRAME_POINTER:
        return 0, 0 if offset & 7 else _slot(offset)
    if src != FRAME_POINTER:
        return 0, 0
    if opcode & 7 == LDX:
        return _slot(offset), 0
    after = code[min(index + 1, len(code) - 1)]
    is_named = after.opcode == ADD64_IMMEDIATE and after.dst == dst and _slot(after.imm)
    return 2 * _slot(after.imm if is_named else -_MOST_BYTES) - _slot(-1), 0


def _effect(instruction: Instruction) -> tuple[int, int]:
    """The registers that it may read, and those that it is sure to write."""
    opcode, dst, src, _, imm = instruction
    group, target, source = opcode & 7, 1 << dst, 1 << src
    if opcode in (CALL, CALL_REGISTER):
        count = argument_count(imm if opcode == CALL and not src else 0)
        return (2 << count) - 2, _LOST_TO_A_CALL
    if opcode in (EXIT, JUMP, LONG_JUMP, MAY_GOTO):
        return int(opcode == EXIT), 0
    if group in (ALU, ALU64, JMP, JMP32):
        is_operation = group in (ALU, ALU64)
        if not opcode & FROM_REGISTER or (is_operation and opcode & 0xF0 == SWAP):
            source = 0
        return (source, target) if is_operation and opcode & 0xF0 == MOVE else (source | target, 0)
    if group == LD:
        return 0, target if opcode == LOAD_IMMEDIATE else 0
    if group == LDX:
        return source, target
    return target | (0 if group == ST else source) | (opcode & 0xE0 == ATOMIC_ACCESS), 0
