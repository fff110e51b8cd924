"""What each operation, load and store does to a path."""

from typing import Final

from bpfspill.core.verifier import values
from bpfspill.core.verifier.kernels import CHOICES_ARE_SPLIT, Linux
from bpfspill.core.verifier.opcodes import (
    ADD,
    AND,
    COMPARE_EXCHANGE,
    FETCH,
    MOVE,
    OR,
    STORE_RELEASE,
    SWAP,
)
from bpfspill.core.verifier.paths.findings import Findings
from bpfspill.core.verifier.paths.held import (
    DATA_POINTER,
    EMPTY,
    MAY_POINT,
    NUMBER_OR_POINTER,
    SURE,
    UNSEEN,
    VAGUE,
    Held,
    Slot,
    known,
    unknown,
)
from bpfspill.core.verifier.paths.liveness import Liveness
from bpfspill.core.verifier.paths.memory import Memory, is_spill
from bpfspill.core.verifier.paths.numbers import Numbers
from bpfspill.core.verifier.paths.path import Path
from bpfspill.core.verifier.program import Body, Program
from bpfspill.core.verifier.scalars import ANY, LOW_HALF
from bpfspill.core.verifier.truncation import holds_packet_pointer
from bpfspill.core.verifier.values import ARGUMENTS, CODE, CONTEXT, DATA, FRAME, MAP, NUMBER, SPAN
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
    SIGN_EXTENDING_ACCESS,
    ST,
    STX,
    Instruction,
)

_MASKS: Final = frozenset((AND | ALU, AND | ALU64, OR | ALU, OR | ALU64))


class Steps:
    def __init__(self, program: Program, linux: Linux, found: Findings) -> None:
        self._program, self._found = program, found
        self.numbers = Numbers(linux)
        self.memory = Memory(linux, self.numbers, found, program.elf.big_endian)
        self._splits_choices = linux >= CHOICES_ARE_SPLIT
        self._rewritten: dict[Body, set[int]] = {}
        self.live = Liveness(program, self.numbers.links_all)

    def run(self, path: Path, instruction: Instruction) -> None:
        opcode, dst, _, _, imm = instruction
        group = opcode & 7
        if group in (ALU, ALU64):
            path.registers[dst] = self._operate(path, instruction)
        elif group == LDX or (opcode & 0xE7 == ATOMIC_ACCESS | STX and imm == LOAD_ACQUIRE):
            path.registers[dst] = self._load(path, instruction)
        elif group != LD:
            self._store(path, instruction)
        elif opcode == LOAD_IMMEDIATE:
            path.registers[dst] = self._wide_immediate(path)
        elif opcode:  # A load from the packet, which works as a call.
            path.registers[:6] = [Held(NUMBER, ANY), *[UNSEEN] * 5]

    def choices(self, path: Path, instruction: Instruction) -> list[Path]:
        """The paths after a mask of a number that is 0 or -1, if the verifier takes each."""
        opcode, dst, src, _, imm = instruction
        if not self._splits_choices or opcode & ~FROM_REGISTER not in _MASKS:
            return []
        held, mask = (
            path.registers[dst],
            path.registers[src] if opcode & FROM_REGISTER else known(imm),
        )
        is_narrow = opcode & 7 == ALU or (opcode & 0xF0 == AND and mask.scalar.bits <= LOW_HALF)
        is_choice = held.kind == NUMBER and held.scalar.of(not is_narrow).signed == (-1, 0)
        if not is_choice or not mask.scalar.is_constant:
            return []
        ways = [path.copy(), path.copy()]
        for way, number in zip(ways, (0, -1), strict=True):
            way.is_guessed |= bool(held.doubt)
            way.registers[dst] = known(number).doubted(held.doubt)
            self.run(way, instruction)
        return ways

    def tidy(self, path: Path) -> None:
        """Between blocks, the verifier forgets what it can't use any more."""
        path.keep(self.live.at(path.body, path.index))
        if self.numbers.links_all:
            self.live.unlink_dead_slots(path)
        path.tidy_links(self.numbers.links_all)

    def is_on_stack(self, path: Path, pointer: Held) -> bool:
        if pointer.doubt:
            self._found.unclear.add(path.site)
        return pointer.kind == FRAME

    def _immediate(self, path: Path, imm: int) -> Held:
        """The loader fits some instructions to the kernel at hand."""
        body = path.body
        if body not in self._rewritten:
            self._rewritten[body] = self._program.btf.core_relocations(body.function)
        return UNSEEN if path.index in self._rewritten[body] else known(imm)

    def _wide_immediate(self, path: Path) -> Held:
        halves = path.body.code[path.index : path.index + 2]
        symbol = path.body.function.relocations.get(path.index)
        if symbol is None:
            return self._immediate(path, halves[-1].imm << 32 | halves[0].imm & LOW_HALF)
        found = self._program.address(symbol, halves[0].imm, True)
        if found is None or found.kind == DATA or found.doubts & values.VAGUE:
            return UNSEEN
        if found.kind in (CODE, MAP):
            return Held(found.kind, ANY, None, SURE, found.tag, found.origin)
        return DATA_POINTER

    def _source(self, path: Path, register: int, links: bool) -> Held:
        """`links` says whether even older kernels give the number a symbol here."""
        held = path.registers[register]
        if self.numbers.links_all:
            opcode, dst, _, _, _ = path.body.code[path.index]
            is_overwritten = dst == register and opcode & 7 in (ALU, ALU64)
            links = not is_overwritten and bool(
                self.live.at(path.body, path.index + 1) >> register & 1
            )
        if links and (held.kind == NUMBER or self.numbers.links_all):
            path.registers[register] = held = path.linked(held)
        return held

    def _operate(self, path: Path, instruction: Instruction) -> Held:
        opcode, dst, src, offset, imm = instruction
        operation, wide = opcode & 0xF0, opcode & 7 == ALU64
        from_register = bool(opcode & FROM_REGISTER) and operation != SWAP
        b = (
            self._source(path, src, operation == MOVE)
            if from_register
            else self._immediate(path, imm)
        )
        if operation == MOVE:
            return self._move(path, b, wide, offset)
        a = path.registers[dst]
        if from_register and wide and operation == ADD:
            self._note_offset(path, a, b)
        if a.kind != NUMBER or b.kind != NUMBER:
            return self._operate_on_pointer(path, operation, wide, a, b)
        if operation == SWAP and imm in (16, 32, 64):
            if wide or bool(opcode & FROM_REGISTER) != self._program.elf.big_endian:
                return self.numbers.swapped(a, imm)
            return self.numbers.extended(path, a, imm, False)
        if offset or operation >= SWAP:  # A signed division, or what no compiler makes.
            return unknown(64 if wide else 32, VAGUE)
        return self.numbers.computed(path, operation, wide, a, b)

    def _move(self, path: Path, value: Held, wide: bool, sign_width: int) -> Held:
        if wide and not sign_width:
            return value
        if value.kind != NUMBER or sign_width not in (0, 8, 16, 32):
            return unknown(64 if sign_width else 32, VAGUE)
        return self.numbers.extended(path, value, sign_width or 32, bool(sign_width), wide)

    def _operate_on_pointer(self, path: Path, operation: int, wide: bool, a: Held, b: Held) -> Held:
        """Any but an addition to a stack pointer is left to the walk of its own function."""
        pointer, by = (a, b) if b.kind == NUMBER else (b, a)
        if not (wide and operation == ADD and pointer.kind == FRAME and by.kind == NUMBER):
            return UNSEEN
        moved = self.numbers.computed(path, ADD, True, pointer, by)
        return Held(FRAME, moved.scalar, moved.term, moved.doubt, pointer.tag)

    def _note_offset(self, path: Path, a: Held, b: Held) -> None:
        """A term of which nothing is known may be a pointer, such as one to a map's value."""
        bounded = [
            each for each in (a, b) if each.kind == NUMBER and each.scalar.whole != ANY.whole
        ]
        if len(bounded) < 2:
            self._found.note_spread(path, bounded[0] if bounded else UNSEEN)

    def _load(self, path: Path, instruction: Instruction) -> Held:
        opcode, _, src, offset, _ = instruction
        base, size = path.registers[src], ACCESS_BYTES[opcode >> 3 & 3]
        if src == ARGUMENT_POINTER:
            at = len(path.callers) * SPAN + ARGUMENTS + offset
            return path.slots.get(at, EMPTY).spill or UNSEEN
        if self.is_on_stack(path, base):
            self._check(path, src, offset, size)
            value = self.memory.load(path, base, offset, size)
        elif base.doubt:
            value = unknown(size * 8, base.doubt)
        elif base.kind == CONTEXT and holds_packet_pointer(base.tag, offset):
            value = DATA_POINTER
        elif size == 8 and (base.kind != NUMBER or base.tag == MAY_POINT):
            value = NUMBER_OR_POINTER
        else:
            value = unknown(size * 8, SURE)
        if opcode & 0xE0 == SIGN_EXTENDING_ACCESS:
            return self.numbers.extended(path, value, size * 8, True)
        return value

    def _store(self, path: Path, instruction: Instruction) -> None:
        opcode, dst, src, offset, imm = instruction
        base, size = path.registers[dst], ACCESS_BYTES[opcode >> 3 & 3]
        is_on_stack = self.is_on_stack(path, base)
        value = UNSEEN
        if opcode & 0xE0 == ATOMIC_ACCESS and imm != STORE_RELEASE:
            if imm & FETCH:
                path.registers[0 if imm == COMPARE_EXCHANGE else src] = unknown(size * 8, VAGUE)
        elif opcode & 7 == ST:
            value = known(imm)
        elif is_on_stack and is_spill(base, offset):
            value = self._source(path, src, self.memory.links_spills)
        else:
            value = path.registers[src]
        if dst == ARGUMENT_POINTER:
            path.slots[(len(path.callers) + 1) * SPAN + ARGUMENTS - offset] = Slot(value, size)
        elif is_on_stack:
            self._check(path, dst, offset, size)
            self.memory.store(path, base, offset, size, value)

    def _check(self, path: Path, register: int, offset: int, size: int) -> None:
        if register != FRAME_POINTER:  # The outline has judged those.
            self.memory.check(path, path.registers[register], offset, known(size), True)
