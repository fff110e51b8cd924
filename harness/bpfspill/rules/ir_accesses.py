"""The loads and stores that can be found again in machine IR, by where they point."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bpfmodel.rules.refusals import ARGUMENT_REGISTERS
from bpfspill.ir.pointers import Step, read_step
from bpfspill.ir.tokens import NAME, integer
from bpfspill.rules.ir_code import Code, Instruction, is_scalar
from bpfspill.rules.machine_code import Place

_MAX_STEPS = 8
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
        self._stores: dict[tuple[str, str], list[Instruction]] = defaultdict(list)
        # The loads that the combiner may replace with a value stored just before.
        self.forwardable: set[Instruction] = set()
        for instruction, access in self.all.items():
            stores = self._stores[instruction.block, access.base]
            if instruction.opcode == "store":
                stores.append(instruction)
            elif stores and not instruction.is_volatile:
                self.forwardable.add(instruction)

    def by_place(self) -> dict[tuple[str, Place], list[IrAccess]]:
        """By opcode and place. Leaves out every base where the backend makes accesses of its own."""
        unruly = set(self._unruly_bases())
        found = defaultdict(list)
        for access in self.all.values():
            if access.place and access.base not in unruly:
                found[access.instruction.opcode, access.place].append(access)
        return found

    def may_merge(self, store: Instruction) -> bool:
        """Whether the combiner could join it with a neighbour."""
        return not store.is_volatile and len(self._stores[store.block, self.all[store].base]) > 1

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
                index, *others = [i for i in indices if integer(i.text) is None] or [None]
                if others or not index or index.type.bits != 64 or index.text not in self.registers:
                    return None
                terms.append((self.registers[index.text], step.strides[0]))
        return Place(tuple(sorted(terms)), sum(link.step.offset for link in links))

    def _unruly_bases(self) -> Iterator[str]:
        for instruction, access in self.all.items():
            if not instruction.is_whole_access:
                yield access.base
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
