"""Predicts MachineSSAUpdater: once a value has several writers, phis join them where they meet.

For each reader it looks at the blocks from which the reader can be reached without passing a
writer. Take the writers to hang from one root: a block needs a phi if only that root dominates it.
"""

from bpfmodel.behaviours import REPAIR_SKIPS_EQUAL_VALUES
from bpfmodel.machine.code import Block, Instruction, Register, label, read, write
from bpfmodel.machine.dominators import immediate_dominators
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI
from bpfmodel.profile import OutsideModel


class Repair:
    def __init__(
        self, function: MachineFunction, register: Register, versions: dict[Block, Register]
    ) -> None:
        self.function = function
        self.register = register
        self.home = register.defs[0].instruction.block if register.defs else None
        # The version that each block ends with, as far as that is known.
        self.leaving = dict(versions)
        if self.home is not None:
            self.leaving[self.home] = register

    def rewrite_uses(self) -> None:
        for use in list(self.register.uses):
            user = use.instruction
            if user.opcode is PHI:
                source = user.operands[user.operands.index(use) + 1].target
                assert source is not None
                use.set_register(self._at_end(source))
            elif user.block is not self.home:
                use.set_register(self._at_start(user.block))

    def _at_start(self, block: Block) -> Register:
        if block not in self.leaving or not block.predecessors:
            return self._at_end(block)
        values = {source: self._at_end(source) for source in block.predecessors}
        if len(set(values.values())) == 1:
            return values[block.predecessors[0]]
        for phi in block.phis():
            if all(values.get(source) is value for value, source in _sources(phi)):
                return phi.operands[0].register
        phi = self._new_phi(block)
        _fill(phi, values)
        return phi.operands[0].register

    def _at_end(self, block: Block) -> Register:
        if block in self.leaving:
            return self.leaving[block]
        owners = self._owners(block)
        fresh = []
        for join, owner in owners.items():
            if join is not owner or join in self.leaving:
                continue
            values = {self.leaving.get(owners[source]) for source in join.predecessors}
            only = values.pop()
            if (
                only is not None
                and not values
                and self.function.profile.has(REPAIR_SKIPS_EQUAL_VALUES)
            ):
                self.leaving[join] = only
            elif not self._reuse_phi(join, owners):
                fresh.append(self._new_phi(join))
                self.leaving[join] = fresh[-1].operands[0].register
        for other, owner in owners.items():
            self.leaving[other] = self.leaving[owner]
        for phi in reversed(fresh):
            _fill(phi, {source: self.leaving[source] for source in phi.block.predecessors})
        return self.leaving[block]

    def _owners(self, block: Block) -> dict[Block, Block]:
        """The blocks on the way here, latest first, each with the one whose version it has."""
        region, pending = {block}, [block]
        root = Block(-1)
        while pending:
            for source in pending.pop().predecessors:
                if source not in region:
                    region.add(source)
                    (root.successors if source in self.leaving else pending).append(source)
        order = _post_order(root, region)
        if len(order) <= len(region):
            raise OutsideModel(f"{self.function.name} reads {self.register} where it isn't written")
        parents = immediate_dominators(
            order, lambda b: [root] if b in self.leaving else b.predecessors
        )
        owners: dict[Block, Block] = {}
        for member in reversed(order[:-1]):
            owners[member] = member if parents[member] is root else owners[parents[member]]
        return {member: owners[member] for member in order[:-1]}

    def _reuse_phi(self, join: Block, owners: dict[Block, Block]) -> bool:
        """Takes over a phi there, and those that feed it, if they join the right versions."""
        for phi in join.phis():
            if versions := self._versions_if(phi.operands[0].register, join, owners):
                self.leaving.update(versions)
                return True
        return False

    def _versions_if(
        self, guess: Register, join: Block, owners: dict[Block, Block]
    ) -> dict[Block, Register]:
        """What follows if a join ends with the guessed register. Empty on a contradiction."""
        assumed: dict[Block, Register] = {}
        claims = [(guess, join)]
        for value, block in claims:
            phi = value.definition()
            if block not in self.leaving and phi and phi.opcode is PHI and phi.block is block:
                if block not in assumed:
                    claims += [(each, owners[source]) for each, source in _sources(phi)]
                assumed.setdefault(block, value)
            if (self.leaving.get(block) or assumed.get(block)) is not value:
                return {}
        return assumed

    def _new_phi(self, block: Block) -> Instruction:
        version = self.function.new_virtual(self.register.wide)
        version.variables = self.register.variables
        return block.insert(Instruction(PHI, [write(version)]), block.first)


def _post_order(root: Block, region: set[Block]) -> list[Block]:
    """A block's successors are all claimed at once, and then searched from last to first."""
    claimed = set(root.successors)
    order, path, waiting = [], [root], [root.successors[::-1]]
    while path:
        if waiting[-1]:
            path.append(waiting[-1].pop())
            waiting.append([to for to in path[-1].successors if to in region and to not in claimed])
            claimed.update(waiting[-1])
        else:
            order.append(path.pop())
            waiting.pop()
    return order


def _sources(phi: Instruction) -> list[tuple[Register, Block]]:
    pairs = zip(phi.operands[1::2], phi.operands[2::2], strict=True)
    return [(value.register, edge.target) for value, edge in pairs if edge.target is not None]


def _fill(phi: Instruction, values: dict[Block, Register]) -> None:
    for source, value in values.items():
        phi.add_operand(read(value))
        phi.add_operand(label(source))
