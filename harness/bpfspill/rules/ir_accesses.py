"""The loads and stores that can be found again in machine IR, by where they point."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from bpfmodel.rules.refusals import ARGUMENT_REGISTERS
from bpfspill.llvm.formats.ir.pointers import Step, read_step
from bpfspill.llvm.formats.ir.tokens import NAME, integer
from bpfspill.rules.ir_code import Code, Instruction, is_scalar
from bpfspill.rules.machine_code import Place

_MAX_STEPS = 8
_EXTENDED = re.compile(r"\b(?:signext|zeroext|returned)\b")
_VALUE = re.compile(rf"[%@]{NAME}")
# These neither become loads and stores nor hand their pointer on unchanged.
_INERT_CALLS = ("@llvm.lifetime.", "@llvm.preserve.")


class Link(NamedTuple):
    """A getelementptr or a bitcast on the way to an access. A constant has no instruction."""

    step: Step
    instruction: Instruction | None


class IrAccess(NamedTuple):
    instruction: Instruction
    # The value that its address is based on, and the way from there.
    base: str
    links: list[Link]
    # None unless the base, and any index, is an argument or a global.
    place: Place | None

    @property
    def bits(self) -> int:
        return 8 * self.instruction.parts.type.size


class IrAccesses:
    def __init__(self, code: Code) -> None:
        self.code = code
        self.registers = _argument_registers(code)
        self.all = {i: self._access(i) for i in code.instructions if i.opcode in ("load", "store")}
        # The accesses that the combiner may find to be neighbours, in order.
        self._together: dict[Instruction, list[Instruction]] = {}
        groups: dict[tuple[str, str], list[Instruction]] = defaultdict(list)
        for instruction, access in self.all.items():
            if not instruction.is_volatile:
                self._together[instruction] = groups[instruction.block, self._object(access.base)]
                self._together[instruction].append(instruction)
        # Those that follow a store, whose value the combiner could put in a load's place.
        self.after_store = {
            instruction
            for group in groups.values()
            for instruction in dropwhile(lambda access: access.opcode != "store", group)
        }
        self._copying = {i.block for i in code.instructions if "@llvm.mem" in i.text}

    @cached_property
    def by_place(self) -> dict[tuple[str, Place], list[IrAccess]]:
        """By opcode and place. Leaves out each base where the backend makes accesses of its own."""
        unruly = set(self._unruly_bases())
        found = defaultdict(list)
        for access in self.all.values():
            if access.place and access.base not in unruly:
                found[access.instruction.opcode, access.place].append(access)
        return found

    def is_entangled(self, store: Instruction) -> bool:
        """Whether the combiner could merge it with another store, or forward it to a load."""
        group = self._together.get(store)
        if group is None:
            return False
        others = (other for other in group if other is not store)
        return (
            store.block in self._copying
            or group[-1] is not store
            or any(other.opcode == "store" for other in others)
        )

    def takes_whole(self, user: Instruction) -> bool:
        """Whether it needs every bit of its operands, and asks for no extension of them."""
        if user.opcode == "ret":
            return not _EXTENDED.search(self.code.function.header.partition("@")[0])
        if user.is_plain_call:
            arguments = user.parts.operands
            fit = len(arguments) <= ARGUMENT_REGISTERS and all(is_scalar(a.type) for a in arguments)
            # A direct call takes these attributes from its callee too; clang writes them on both.
            return fit and not _EXTENDED.search(" ".join(argument.text for argument in arguments))
        return user.opcode == "store" and user.is_whole_access and not self.is_entangled(user)

    def may_be_equal(self, one: str, other: str) -> bool:
        """Whether the two values are the same, or are loads that the combiner could unite."""
        first, second = (self.code.definitions.get(name) for name in (one, other))
        if first not in self._together or second not in self._together[first]:
            return one == other
        offsets = {sum(link.step.offset for link in self.all[i].links) for i in (first, second)}
        return len(offsets) == 1

    def _object(self, base: str) -> str:
        """Computed pointers all count as one: two of them may turn out to be the same."""
        source = self.code.definitions.get(base)
        return "" if source and source.opcode != "alloca" else base

    def _access(self, instruction: Instruction) -> IrAccess:
        base, links = self._follow(instruction.parts.operands[-1].text)
        return IrAccess(instruction, base, links, self._place(base, links))

    def _follow(self, pointer: str) -> tuple[str, list[Link]]:
        links: list[Link] = []
        while len(links) < _MAX_STEPS:
            source = self.code.definitions.get(pointer)
            text = source.opcode + source.text if source else pointer
            if not (step := read_step(self.code.module.layout, text)):
                break
            links.insert(0, Link(step, source))
            pointer = step.source
        return pointer, links

    def _place(self, base: str, links: list[Link]) -> Place | None:
        variable = self.code.module.variable(base)
        if variable and "constant" not in variable.keywords:
            terms = [(base, 1)]
        elif base in self.registers:
            terms = [(self.registers[base], 1)]
        else:
            return None
        for step, instruction in links:
            if step.strides:
                indices = instruction.parts.operands[1:] if instruction else []
                varying = [index for index in indices if integer(index.text) is None]
                if len(varying) != 1 or varying[0].type.bits != 64:
                    return None
                if varying[0].text not in self.registers:
                    return None
                terms.append((self.registers[varying[0].text], step.strides[0]))
        return Place(tuple(sorted(terms)), sum(link.step.offset for link in links))

    def _unruly_bases(self) -> Iterator[str]:
        for instruction, access in self.all.items():
            if not instruction.is_whole_access:
                yield access.base
            stored = instruction.opcode == "store" and instruction.parts.type.kind == "pointer"
            if stored and self.is_entangled(instruction):
                yield self._follow(instruction.parts.operands[0].text)[0]
        for instruction in self.code.instructions:
            if instruction.opcode == "ptrtoint" or (
                instruction.opcode == "call"
                and "@llvm." in instruction.text
                and not instruction.parts.callee.startswith(_INERT_CALLS)
            ):
                yield from (self._follow(value)[0] for value in _VALUE.findall(instruction.text))


def _argument_registers(code: Code) -> dict[str, str]:
    registers: dict[str, str] = {}
    if code.result_type.size <= 8:
        for name, parameter in list(code.parameters.items())[:ARGUMENT_REGISTERS]:
            if not is_scalar(parameter.type) or re.search(r"\b(?:byval|sret)\b", parameter.text):
                break
            registers[name] = f"r{len(registers) + 1}"
    return registers
