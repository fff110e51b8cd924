"""Follows the pointers to a function's locals, to find each access to them.

Lifetime markers play no part: real programs use locals whose scope has ended. A pointer is followed
through arithmetic, phis, other locals and the static functions that it is passed to. Where it goes
out of sight, the local is `kept`: anything may use it at any time.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bpfspill.core.helper_buffers import BUFFERS, KEEPING, LAST_HELPER
from bpfspill.llvm.formats.ir import Function, Instruction, Operand
from bpfspill.llvm.formats.ir.assembly import read_inline_asm
from bpfspill.llvm.formats.ir.maps import declared_size
from bpfspill.llvm.formats.ir.pointers import read_step

# These give a value that is made of their operands, and touch no memory.
_COMPUTING = (
    *("@llvm.bpf.passthrough", "@llvm.bpf.compare", "@llvm.umin", "@llvm.umax", "@llvm.assume"),
    *("@llvm.ptrmask", "@llvm.lifetime."),
)
_COPIES, _FILLS = ("@llvm.memcpy.", "@llvm.memmove."), ("@llvm.memset.",)
_POINTER_BYTES = 8
_ITERATION = re.compile(
    r"@bpf_iter_(?:num|bits|task|task_vma|css|css_task|scx_dsq)_(new|next|destroy)"
)

# The locals and parameters that a value may point into, each with the offset if that is known.
Targets = dict[str, int | None]


class Access(NamedTuple):
    instruction: Instruction
    local: str
    # None if it isn't known.
    offset: int | None
    size: int | None
    reads: bool
    # Whether it is sure to write all of those bytes.
    fills: bool


class Accesses:
    def __init__(self, function: Function, callers: tuple[str, ...] = ()) -> None:
        self._function, self._callers = function, (*callers, function.name)
        self.locals = {i.result: i for i in function.instructions if i.opcode == "alloca"}
        self.targets: dict[str, Targets] = {n: {n: 0} for n in (*self.locals, *function.parameters)}
        self.kept: set[str] = set()
        # The values that can be nothing but the one address that `targets` has for them.
        self.exact = set(self.locals)
        # For each local, those whose address may be stored in it.
        self._held: dict[str, set[str]] = defaultdict(set)
        self._callees: dict[str, Accesses] = {}
        self.found: list[Access] = []
        self._has_grown = True
        while self._has_grown:
            self._has_grown = False
            self.found = [access for each in function.instructions for access in self._visit(each)]
            self._keep({held for local in self.kept for held in self._held[local]})

    def _visit(self, instruction: Instruction) -> Iterator[Access]:
        opcode, operands = instruction.opcode, instruction.operands
        if not any(operand.value in self.targets for operand in operands):
            return
        if opcode == "load":
            yield from self._at(instruction, operands[0], instruction.type.size, reads=True)
            if instruction.type.size >= _POINTER_BYTES:
                self._derive(instruction, dict.fromkeys(self._held_in(operands[0])))
        elif opcode == "store":
            value, pointer = operands
            # The backend drops a store of nothing, and a type such as i24 leaves a byte out.
            is_whole = value.type.kind == "pointer" or value.type.bits == 8 * value.type.size
            fills = is_whole and value.value not in ("undef", "poison")
            yield from self._at(instruction, pointer, value.type.size, reads=False, fills=fills)
            self._store(set(self._of(value)), pointer)
        elif opcode in ("atomicrmw", "cmpxchg"):
            yield from self._at(instruction, operands[0], operands[1].type.size, reads=True)
            self._keep(self._held_in(operands[0]).union(*map(self._of, operands[1:])))
        elif opcode in ("getelementptr", "bitcast") and operands[0].value in self.exact:
            self._step(instruction)
        elif opcode in ("ret", "invoke", "callbr", "va_arg"):
            self._keep(set[str]().union(*map(self._of, operands)))
        elif opcode == "call" and not _only_computes(instruction):
            yield from self._call(instruction)
        elif opcode == "icmp":
            # Two locals that share their bytes would compare equal.
            roots = {root for each in operands for root in self._of(each)}
            self._keep(roots if all(map(self._of, operands)) and len(roots) > 1 else set())
        else:
            self._derive(instruction, {root: None for each in operands for root in self._of(each)})

    def _step(self, instruction: Instruction) -> None:
        ((local, start),) = self._of(instruction.operands[0]).items()
        step = read_step(instruction)
        if step.strides or start is None or instruction.type.kind != "pointer":
            roots = (root for each in instruction.operands for root in self._of(each))
            self._derive(instruction, dict.fromkeys(roots))
        elif instruction.result not in self.exact:
            self.exact.add(instruction.result)
            self.targets[instruction.result] = {local: start + step.offset}
            self._has_grown = True

    def _call(self, call: Instruction) -> Iterator[Access]:
        operands, helper = call.operands, call.helper
        if call.callee.startswith((*_COPIES, *_FILLS)):
            size = operands[2].integer
            yield from self._at(call, operands[0], size, reads=False, fills=True)
            yield from self._at(call, operands[1], size, reads=True)
            self._store(self._held_in(operands[1]), operands[0])
            return
        buffers = {buffer.pointer: buffer for buffer in BUFFERS.get(helper or 0, ())}
        for position, operand in enumerate(operands):
            if not self._of(operand):
                continue
            if buffer := buffers.get(position):
                sizes = [] if buffer.size is None else operands[buffer.size :]
                size = sizes[0].integer if sizes else None
                yield from self._at(call, operand, size, buffer.is_read, buffer.is_filled)
                module = self._function.module
                # The map's idea of it may be larger than the local.
                if buffer.part and (size := declared_size(module, operands[0].value, buffer.part)):
                    yield from self._at(call, operand, size, buffer.is_read)
            elif not position and (step := _ITERATION.fullmatch(call.callee)):
                # It is in use until it is destroyed, and so is the element that it points to.
                is_new = step[1] == "new" and self._of(operand).keys() <= self.locals.keys()
                size = self._bytes_from(operand) if is_new else None
                yield from self._at(call, operand, size, reads=not is_new, fills=is_new)
                self._derive(call, dict.fromkeys(self._of(operand) if step[1] == "next" else ()))
            else:
                # A callee may go back from a field to its struct.
                yield from (Access(call, r, None, None, True, False) for r in self._of(operand))
                if self._may_keep(call, position):
                    self._keep(set(self._of(operand)))
            if not buffer or buffer.is_read:
                self._keep(self._held_in(operand))

    def _bytes_from(self, pointer: Operand) -> int | None:
        """The size of the local, if the pointer is to the start of one."""
        (local, offset), *others = self._of(pointer).items()
        return None if others or offset != 0 else self.locals[local].element.size

    def _may_keep(self, call: Instruction, position: int) -> bool:
        if call.helper is not None:
            return call.helper in KEEPING or not 0 < call.helper <= LAST_HELPER
        if call.callee == "asm":  # A memory operand is used in place.
            given = [c for c in read_inline_asm(call).constraints if "*" in c or c[0] != "="]
            return "*" not in given[position]
        callee = self._function.module.functions.get(call.callee[1:])
        if not callee or callee.name in self._callers or "weak" in callee.signature.flags:
            return True
        if callee.name not in self._callees:
            self._callees[callee.name] = Accesses(callee, self._callers)
        parameters = list(callee.parameters)[position:]
        return not parameters or parameters[0] in self._callees[callee.name].kept

    def _at(
        self,
        user: Instruction,
        pointer: Operand,
        size: int | None,
        reads: bool,
        fills: bool = False,
    ) -> Iterator[Access]:
        fills &= pointer.value in self.exact and size is not None
        for root, offset in self._of(pointer).items():
            yield Access(user, root, offset, size, reads, fills)

    def _of(self, operand: Operand) -> Targets:
        return self.targets.get(operand.value, {})

    def _held_in(self, pointer: Operand) -> set[str]:
        return {held for root in self._of(pointer) for held in self._held[root]}

    def _store(self, stored: set[str], pointer: Operand) -> None:
        if pointer.value not in self.exact:
            self._keep(stored)
            return
        (local,) = self._of(pointer)
        self._has_grown |= not stored <= self._held[local]
        self._held[local] |= stored

    def _derive(self, instruction: Instruction, targets: Targets) -> None:
        if instruction.result and targets.keys() - self.targets.get(instruction.result, {}).keys():
            self.targets[instruction.result] = self.targets.get(instruction.result, {}) | targets
            self._has_grown = True

    def _keep(self, roots: set[str]) -> None:
        self._has_grown |= not roots <= self.kept
        self.kept |= roots


def _only_computes(call: Instruction) -> bool:
    if call.callee != "asm":
        return call.callee.startswith(_COMPUTING)
    asm = read_inline_asm(call)
    is_empty = len(asm.statements) == 1
    return is_empty and not any("*" in constraint for constraint in asm.constraints)
