"""Predicts early tail duplication: a short block is copied into those that jump to it.

The block must not fall through, and every predecessor must end in a plain jump, so it then goes. A
block that ends in a jump table may be longer, and is copied into whichever predecessors allow it.
One that only jumps on is simply bypassed.
"""

from typing import Final

from bpfmodel.machine.branches import add_jump, can_fall_into, incoming, is_analysable, remove_jumps
from bpfmodel.machine.code import Block, Instruction, Operand, Register, label, read, write
from bpfmodel.machine.flow import add_edge, redirect_edge, remove_edge
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import COPY, IMPLICIT_DEF, JMP, PHI
from bpfmodel.ssa.repair import Repair

_LENGTH_LIMIT: Final = 2
_INDIRECT_LENGTH_LIMIT: Final = 20
# With more predecessors and more successors than this, it would make too many phis.
_EDGE_LIMIT: Final = 16


def duplicate_tails(function: MachineFunction) -> None:
    changed = len(function.blocks) > 1
    while changed:
        changed = False
        kept = function.blocks[:1]
        # The next in the layout, for those that are still in it.
        following = dict(zip(function.blocks, function.blocks[1:], strict=False))
        for block in function.blocks[1:]:
            if not can_fall_into(block, following.get(block)) and _is_short(function, block):
                tail = _Tail(function, block)
                if tail.duplicate(kept[-1], following):
                    changed = True
                    if tail.is_dead():
                        following[kept[-1]] = following.get(block, block)
                        continue
            kept.append(block)
        function.blocks = kept


def _is_indirect(block: Block) -> bool:
    return block.last is not None and block.last.opcode.is_indirect_branch


def _is_short(function: MachineFunction, block: Block) -> bool:
    room = 1 if function.has_attribute("optsize") else _LENGTH_LIMIT
    room = _INDIRECT_LENGTH_LIMIT if _is_indirect(block) else room
    instruction = block.first_non_phi()
    while instruction is not None:
        opcode = instruction.opcode
        room -= 0 if opcode.is_meta else 1
        if room < 0 or opcode.is_call or opcode.is_return or opcode.name == "INLINEASM_BR":
            return False
        instruction = instruction.next
    if min(len(block.predecessors), len(block.successors)) > _EDGE_LIMIT:
        return not any(other.phis() for other in [block, *block.successors])
    return block not in block.successors


def _only_jumps(block: Block) -> bool:
    return len(block.successors) == 1 and is_analysable(block)


class _Tail:
    def __init__(self, function: MachineFunction, block: Block) -> None:
        self.function = function
        self.block = block
        self.receivers: list[Block] = []
        # For each of its registers that is read elsewhere, what stands for it in each receiver.
        self.versions: dict[Register, dict[Block, Register]] = {}
        self.copies: list[Instruction] = []

    def is_dead(self) -> bool:
        return not self.block.predecessors and not self.block.address_taken

    def duplicate(self, previous: Block, following: dict[Block, Block]) -> bool:
        block = self.block
        sources = [source for source in block.predecessors if _only_jumps(source)]
        if block.first is not None and block.first.opcode is JMP:
            for source in sources:
                self._bypass(source, following.get(source))
        elif block.is_asm_target:
            return False
        elif _is_indirect(block) or len(sources) == len(block.predecessors):
            for source in sources:
                if source is not previous:
                    self._copy_into(source)
            if previous in sources and len(block.predecessors) == 1 and not block.address_taken:
                self._copy_into(previous)
            elif previous in sources and self.receivers:
                self._split_phis(previous)
        if self.receivers:
            self._tidy_up()
        return bool(self.receivers)

    def _bypass(self, source: Block, following: Block | None) -> None:
        target = self.block.successors[0]
        remove_jumps(source)
        redirect_edge(source, self.block, target)
        if target is not following:
            add_jump(source, target)
        self.receivers.append(source)

    def _copy_into(self, source: Block) -> None:
        block = self.block
        remove_jumps(source)
        renamed: dict[Register, Register] = {}
        copies = []
        for phi in block.phis():
            result, value = phi.operands[0].register, incoming(phi, source)
            renamed[result] = value.register
            copies.append(
                Instruction(COPY, [write(self._version(result, source)), read(value.register)])
            )
            _drop_source(phi, value)
            if len(phi.operands) == 1 and block.address_taken:
                phi.opcode = IMPLICIT_DEF
            elif len(phi.operands) == 1:
                phi.erase()
        for instruction in block.instructions():
            if instruction.opcode is not PHI:
                source.insert(self._renamed(instruction, source, renamed))
        self._add_copies(source, copies)
        remove_edge(source, block)
        for successor, share in zip(block.successors, block.probabilities, strict=True):
            add_edge(source, successor, share)
        self.receivers.append(source)

    def _renamed(
        self, original: Instruction, source: Block, renamed: dict[Register, Register]
    ) -> Instruction:
        twin = original.clone()
        for operand in twin.operands:
            if operand.is_def and operand.register.is_virtual:
                renamed[operand.register] = self._version(operand.register, source)
                operand.register = renamed[operand.register]
            elif operand.register in renamed:
                operand.register, operand.is_kill = renamed[operand.register], False
        return twin

    def _version(self, register: Register, source: Block) -> Register:
        version = self.function.new_virtual(register.wide)
        version.variables = register.variables
        users = [use.instruction for use in register.uses]
        if any(user.block is not self.block or user.opcode is PHI for user in users):
            self.versions.setdefault(register, {})[source] = version
        return version

    def _split_phis(self, source: Block) -> None:
        """A block that falls into the tail gets no copy of it, only a version of each phi."""
        copies = []
        for phi in self.block.phis():
            version = self._version(phi.operands[0].register, source)
            copies.append(Instruction(COPY, [write(version), read(incoming(phi, source).register)]))
        self._add_copies(source, copies)

    def _add_copies(self, source: Block, copies: list[Instruction]) -> None:
        for copy in copies:
            self.copies.append(source.insert(copy, source.first_terminator()))

    def _tidy_up(self) -> None:
        block = self.block
        for successor in block.successors:
            for phi in successor.phis():
                self._extend(phi)
        if self.is_dead():
            for instruction in block.instructions():
                instruction.erase()
            for successor in list(block.successors):
                remove_edge(block, successor)
        for register, versions in self.versions.items():
            Repair(self.function, register, versions).rewrite_uses()
        for copy in self.copies:
            result, value = copy.operands[0].register, copy.operands[1].register
            if len(value.uses) == 1 and value.wide == result.wide:
                result.replace_with(value)
                copy.erase()

    def _extend(self, phi: Instruction) -> None:
        """Gives it an operand for each receiver. The first takes the place of a dead tail's."""
        old = incoming(phi, self.block)
        value = old.register
        takes_over = self.is_dead()
        for source in self.receivers:
            version = self.versions.get(value, {}).get(source, value)
            if takes_over:
                old.set_register(version)
                phi.operands[phi.operands.index(old) + 1].target = source
                takes_over = False
            else:
                phi.add_operand(read(version))
                phi.add_operand(label(source))


def _drop_source(phi: Instruction, value: Operand) -> None:
    position = phi.operands.index(value)
    phi.remove_operand(position + 1)
    phi.remove_operand(position)
