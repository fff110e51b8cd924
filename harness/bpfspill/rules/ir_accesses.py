"""The loads and stores that can be found again in machine IR, by where they point."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from bpfmodel.rules.refusals import ARGUMENT_REGISTERS
from bpfspill.llvm.formats.ir import Function, Instruction, Type
from bpfspill.llvm.formats.ir.pointers import Step, follow
from bpfspill.rules.ir_flow import keeps_blocks
from bpfspill.rules.machine_code import Place

_EXTENDED = ("signext", "zeroext", "returned")
# These neither become loads and stores nor hand their pointer on unchanged.
_INERT_CALLS = ("@llvm.lifetime.", "@llvm.preserve.")


class IrAccess(NamedTuple):
    instruction: Instruction
    # The value that its address is based on, and the way from there.
    base: str
    steps: list[Step]
    # None unless the base, and any index, is an argument or a global.
    place: Place | None

    @property
    def bits(self) -> int:
        return 8 * _moved(self.instruction).size


class IrAccesses:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.keeps_blocks = keeps_blocks(function)
        self.registers = _argument_registers(function)
        self.all = {
            i: self._access(i) for i in function.instructions if i.opcode in ("load", "store")
        }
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
        self._copying = {i.block for i in function.calls("@llvm.mem")}

    @cached_property
    def by_place(self) -> dict[tuple[str, Place], list[IrAccess]]:
        """By opcode and place. Leaves out each base where the backend makes accesses of its own."""
        excluded = set(self._bases_with_added_accesses())
        found = defaultdict(list)
        for access in self.all.values():
            if access.place and access.base not in excluded:
                found[access.instruction.opcode, access.place].append(access)
        return found

    def may_be_combined(self, store: Instruction) -> bool:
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
            return set(_EXTENDED).isdisjoint(self.function.signature.flags)
        if user.is_plain_call:
            arguments = user.operands
            fit = len(arguments) <= ARGUMENT_REGISTERS and all(a.type.is_scalar for a in arguments)
            # A direct call takes these attributes from its callee too; clang writes them on both.
            return fit and not any(argument.has(*_EXTENDED) for argument in arguments)
        return user.opcode == "store" and _is_one_access(user) and not self.may_be_combined(user)

    def may_be_equal(self, one: str, other: str) -> bool:
        """Whether the two values are the same, or are loads that the combiner could unite."""
        first, second = (self.function.definition(name) for name in (one, other))
        if first not in self._together or second not in self._together[first]:
            return one == other
        offsets = {sum(step.offset for step in self.all[i].steps) for i in (first, second)}
        return len(offsets) == 1

    def _object(self, base: str) -> str:
        """Computed pointers all count as one: two of them may turn out to be the same."""
        source = self.function.definition(base)
        return "" if source and source.block and source.opcode != "alloca" else base

    def _access(self, instruction: Instruction) -> IrAccess:
        base, steps = follow(self.function, instruction.operands[-1].value)
        return IrAccess(instruction, base, steps, self._place(base, steps))

    def _place(self, base: str, steps: list[Step]) -> Place | None:
        variable = self.function.module.variable(base)
        if variable and "constant" not in variable.keywords:
            terms = [(base, 1)]
        elif base in self.registers:
            terms = [(self.registers[base], 1)]
        else:
            return None
        for step in steps:
            if step.strides:
                indices = step.instruction.operands[1:]
                varying = [index for index in indices if index.integer is None]
                if len(varying) != 1 or varying[0].type.bits != 64:
                    return None
                if varying[0].value not in self.registers:
                    return None
                terms.append((self.registers[varying[0].value], step.strides[0]))
        return Place(tuple(sorted(terms)), sum(step.offset for step in steps))

    def _bases_with_added_accesses(self) -> Iterator[str]:
        for instruction, access in self.all.items():
            if not _is_one_access(instruction):
                yield access.base
            stored = instruction.opcode == "store" and _moved(instruction).kind == "pointer"
            if stored and self.may_be_combined(instruction):
                yield follow(self.function, instruction.operands[0].value)[0]
        for instruction in self.function.instructions:
            callee = instruction.callee
            is_active = callee.startswith("@llvm.") and not callee.startswith(_INERT_CALLS)
            if instruction.opcode == "ptrtoint" or is_active:
                yield from (follow(self.function, each.value)[0] for each in instruction.operands)


def _moved(access: Instruction) -> Type:
    return access.type if access.opcode == "load" else access.operands[0].type


def _is_one_access(access: Instruction) -> bool:
    """Whether this load or store becomes one ordinary instruction."""
    held = _moved(access)
    return (
        held.is_scalar
        and held.bits in (0, 8 * held.size)
        and not access.ordering
        and not access.operands[-1].type.address_space
        and access.align >= held.size
    )


def _argument_registers(function: Function) -> dict[str, str]:
    registers: dict[str, str] = {}
    if function.signature.result.size <= 8:
        for name, parameter in list(function.parameters.items())[:ARGUMENT_REGISTERS]:
            if not parameter.type.is_scalar or parameter.has("byval", "sret"):
                break
            registers[name] = f"r{len(registers) + 1}"
    return registers
