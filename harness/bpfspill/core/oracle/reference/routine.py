"""A function, translated for running. Each block is translated when it is first reached.

A frame is a list with a slot for each value. An instruction becomes a step: an operation, the
slots that it reads, and the slot that it writes.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from bpfspill.core.oracle.reference import accesses, calls
from bpfspill.core.oracle.reference.environment import Site
from bpfspill.core.oracle.reference.integers import DIVISIONS
from bpfspill.core.oracle.reference.memory import Access
from bpfspill.core.oracle.reference.operations import computation
from bpfspill.core.oracle.reference.promises import as_attributes, promise_of
from bpfspill.core.oracle.reference.storage import Place, Storage
from bpfspill.core.oracle.reference.values import (
    POISON,
    Address,
    Discarded,
    Operation,
    Unsupported,
    Value,
    members,
    needed,
)
from bpfspill.llvm.formats.ir import Function, Instruction, Operand

if TYPE_CHECKING:
    from bpfspill.core.oracle.reference.interpreter import Interpreter

Frame: TypeAlias = list[Value]
Reader: TypeAlias = Callable[[Frame], Sequence[Value]]
# It takes what no instruction names.
_UNUSED_SLOT = 0
_CASTS = ("bitcast", "getelementptr")


class Step(NamedTuple):
    slot: int
    operation: Operation
    read: Reader


class Origin(NamedTuple):
    """How the value in a slot is made. A phi has no operation."""

    instruction: Instruction
    operation: Operation | None
    operands: list[int]


class Block:
    def __init__(self, routine: "Routine", instructions: list[Instruction]) -> None:
        self.routine, self.label, self.last = routine, instructions[0].block, instructions[-1]
        self.instructions = instructions
        # The backend expands a division that no register holds into a long loop.
        wide = [i for i in instructions if i.opcode in DIVISIONS and i.type.size > 8]
        self.cost = len(instructions) + sum(8 * each.type.size for each in wide)
        self.phis = [each for each in instructions if each.opcode == "phi"]
        self.steps = [routine.step(each) for each in instructions[len(self.phis) : -1]]
        # Gives the label of the next block; None where the function returns.
        self.jump: Callable[[Frame], str] | None = routine.jump(self.last)
        is_plain = self.last.opcode != "callbr" and self.last.operands
        # What it returns, or what decides where it goes.
        self.operand = routine.slot(self.last.operands[0]) if is_plain else _UNUSED_SLOT
        # By the label of the block before: the slots of the phis, and what they take.
        self.entries = {label: routine.entry(self.phis, label) for label in self._sources()}

    def _sources(self) -> list[str]:
        return self.phis[0].labels if self.phis else []


class Routine:
    def __init__(self, run: "Interpreter", function: Function) -> None:
        self._run, self.function = run, function
        signature = function.signature
        if "naked" in function.attributes:
            raise Unsupported("a naked function")
        if any(each.has("byval") for each in signature.parameters.values()):
            raise Unsupported("a function that takes a struct by value")
        self.parameters = [
            Site(function, name, each.type, promise_of(each.type, each.attributes))
            for name, each in signature.parameters.items()
        ]
        self.result = promise_of(signature.result, signature.flags)
        # The sizes of its parameters and of its result, which a call must match.
        self.shape = [*(each.type.size for each in self.parameters), signature.result.size]
        # The frame that a call starts with. It grows as blocks are translated.
        self.template: Frame = [0]
        self._slots: dict[object, int] = {"": _UNUSED_SLOT}
        for name in signature.parameters:
            self.named(name)
        self.origins: dict[int, Origin] = {}
        self.blocks: dict[str, Block] = {}
        self._marked = {self._base(c.operands[-1].value) for c in function.calls("@llvm.lifetime.")}

    def translate(self, label: str) -> Block:
        self.blocks[label] = Block(self, self.function.blocks[label])
        return self.blocks[label]

    def named(self, name: str) -> int:
        return self._slots[name] if name in self._slots else self._add(name, POISON)

    def slot(self, operand: Operand) -> int:
        if operand.value.startswith("%"):
            return self.named(operand.value)
        key = operand.type.text, operand.value
        if key in self._slots:
            return self._slots[key]
        return self._add(key, self._run.globals.value(operand))

    def step(self, instruction: Instruction) -> Step:
        operation, operands = self._operation(instruction)
        slot, slots = self.named(instruction.result), [self.slot(each) for each in operands]
        self.origins[slot] = Origin(instruction, operation, slots)
        return Step(slot, operation, _reader(slots))

    def entry(self, phis: list[Instruction], label: str) -> tuple[list[int], Reader]:
        for phi in phis:
            if (slot := self.named(phi.result)) not in self.origins:
                self.origins[slot] = Origin(phi, None, [self.slot(each) for each in phi.operands])
        slots = [self.named(phi.result) for phi in phis]
        taken = [self.slot(phi.operands[phi.labels.index(label)]) for phi in phis]
        return slots, _reader(taken)

    def jump(self, last: Instruction) -> Callable[[Frame], str] | None:
        opcode, labels = last.opcode, last.labels
        if opcode == "ret":
            return None
        if opcode == "unreachable":
            return _unreachable
        if opcode == "callbr":
            return self._asm_goto(last)
        if opcode not in ("br", "switch", "indirectbr"):
            raise Unsupported(f"the instruction {opcode}")
        if not last.operands:
            return lambda frame: labels[0]
        slot = self.slot(last.operands[0])
        if opcode == "br":
            return lambda frame: labels[0] if needed(frame[slot], "a branch") else labels[1]
        if opcode == "indirectbr":
            return lambda frame: self._label_at(frame[slot], labels)
        cases = dict(zip(map(self._run.globals.value, last.operands[1:]), labels[1:], strict=True))
        return lambda frame: cases.get(needed(frame[slot], "a switch"), labels[0])

    def _add(self, key: object, value: Value) -> int:
        self._slots[key] = len(self.template)
        self.template.append(value)
        return self._slots[key]

    def _operation(self, instruction: Instruction) -> tuple[Operation, list[Operand]]:
        run, opcode, operands = self._run, instruction.opcode, instruction.operands
        if opcode == "call":
            return calls.call(run, self.function, instruction)
        if opcode in ("load", "store"):
            held = instruction.type if opcode == "load" else operands[0].type
            align = instruction.align or held.align
            access = Access(align, opcode == "store", instruction.is_volatile)
            if opcode == "store":
                return accesses.store(run, held, access), operands
            promise = promise_of(held, as_attributes(run.module, instruction.attachments))
            site = Site(self.function, instruction.result, held, promise)
            return accesses.load(run, site, access), operands
        if opcode in ("atomicrmw", "cmpxchg"):
            site = Site(self.function, instruction.result, operands[1].type)
            return accesses.atomic(run, instruction, site), operands
        if opcode == "alloca":
            return self._alloca(instruction), operands
        if opcode == "fence":
            return (lambda: 0), []
        return computation(instruction, run.order), operands

    def _alloca(self, instruction: Instruction) -> Operation:
        held, name = instruction.element, instruction.result
        align, is_alive = instruction.align or held.align, name not in self._marked

        def operation(count: Value = 1) -> Value:
            local = Storage(Place.LOCAL, name, held.size * needed(count, "an alloca"), align)
            local.is_alive = is_alive
            self._run.locals.append(local)
            return Address(local)

        return operation

    def _base(self, value: str) -> str:
        """With typed pointers, a lifetime marker takes a cast of its local."""
        while (made := self.function.definition(value)) and made.opcode in _CASTS:
            value = made.operands[0].value
        return value

    def _asm_goto(self, last: Instruction) -> Callable[[Frame], str]:
        """Its operation gives the result, and the position of the label to go to."""
        operation, operands = calls.call(self._run, self.function, last)
        slot, read = self.named(last.result), _reader([self.slot(each) for each in operands])

        def jump(frame: Frame) -> str:
            frame[slot], position = members(operation(*read(frame)))
            return last.labels[needed(position, "a jump")]

        return jump

    def _label_at(self, address: Value, labels: list[str]) -> str:
        label = isinstance(address, Address) and self._run.globals.labels.get(address.storage)
        if not label or label not in labels:
            raise Discarded("an indirect branch goes to none of its labels")
        return label


def _unreachable(frame: Frame) -> str:
    raise Discarded("it reaches `unreachable`")


def _reader(slots: list[int]) -> Reader:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
