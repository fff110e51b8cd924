"""Which ranges might ever be live together, whatever the passes before allocation do.

Values that are sure to be coalesced form a group. Groups that copies, ties, phis or repeated
work link form a family. Each range that the allocator sees is made of groups of one family.
"""

from bpfmodel.allocate.liveness import Step, live_at_ends, registers_in, steps_by_block
from bpfmodel.allocate.opcodes import CALLER_SAVED, EARLY_CLOBBER, REGISTER_COUNT, TIED, TIED_FIRST
from bpfmodel.allocate.values import Values, is_copy
from bpfmodel.mir import Function


class Family:
    """Groups go by the number of one of their registers."""

    def __init__(self) -> None:
        self.groups: set[int] = set()
        # The groups, its own among them, that are live while another of its groups is.
        self.met: set[int] = set()
        # The physical registers that are in use, or clobbered, while it is live.
        self.blocked = 0
        # Constants are made again instead of being spilled.
        self.is_constant = True

    def rivals(self, among: set[int]) -> int:
        """The most of these groups that one of its ranges can meet."""
        met = self.met & among
        return len(met) - (1 if self.groups <= met else 0)


class _Partition:
    def __init__(self) -> None:
        self.parents: dict[int, int] = {}

    def head(self, member: int) -> int:
        path = []
        while member in self.parents:
            path.append(member)
            member = self.parents[member]
        for passed in path:
            self.parents[passed] = member
        return member

    def join(self, one: int, other: int) -> None:
        one, other = self.head(one), self.head(other)
        if one != other:
            self.parents[other] = one


def families_of(function: Function) -> list[Family]:
    steps = steps_by_block(function)
    values = Values(function, steps)
    for number, block in steps.items():
        for step in block:
            _stretch_reads(step, number if step is not block[-1] else -1, values)
    graph = _Graph(steps, values)
    for register in values.rising:
        values.writers[register].writes = []
    ends = live_at_ends(function, steps)
    for number, block in steps.items():
        live = ends[number]
        for step in reversed(block):
            graph.link_operands(step, live)
            graph.meet_at(step, live)
            step.undo(live)
        if number == function.blocks[0].number:
            for register in live:
                graph.meet(register, live)
    return graph.families()


def _stretch_reads(step: Step, block: int, values: Values) -> None:
    """A value that might sink to its reader would keep its own operands live until there.

    A constant that is copied to a physical register is made there instead.
    """
    if step.instr.opcode == "COPY" and step.writes and step.writes[0] < 0:
        step.reads = [register for register in step.reads if not values.is_constant(register)]
    pending = [r for r in step.reads if r in values.sinking and values.homes[r] != block]
    while pending:
        for register in registers_in(values.writers[pending.pop()].instr.uses):
            if register not in step.reads:
                step.reads.append(register)
                if register in values.sinking:
                    pending.append(register)


class _Graph:
    def __init__(self, steps: dict[int, list[Step]], values: Values) -> None:
        self.values = values
        read = {register for block in steps.values() for step in block for register in step.reads}
        # What each virtual register meets where it is written, physical registers included.
        self.met: dict[int, set[int]] = {
            register: set()
            for register in values.writers
            if register >= 0 and (register in read or not values.is_constant(register))
        }
        self.groups, self.linked = _Partition(), _Partition()
        for twin, first in values.twins.items():
            self.linked.join(first, twin)

    def link_operands(self, step: Step, live: set[int]) -> None:
        results = [register for register in registers_in(step.instr.defs) if register in self.met]
        operands = [register for register in registers_in(step.instr.uses) if register in self.met]
        if not results or not operands:
            return
        if step.traits < 0:  # A phi, or inline assembly, which may tie any of its operands.
            for register in results + operands:
                self.linked.join(results[0], register)
        elif step.traits & TIED or is_copy(step):
            source = operands[0] if step.traits & TIED_FIRST else operands[-1]
            self.linked.join(source, results[0])
            if source not in live and step.instr.opcode != "MOV_32_64":
                self.groups.join(source, results[0])

    def meet_at(self, step: Step, live: set[int]) -> None:
        """`live` is what is live after the step."""
        clobbered = {register for register in step.writes if register < 0}
        if step.is_call():
            clobbered.update([~number for number in range(CALLER_SAVED.bit_length())])
        elif step.traits >= 0 and step.traits & EARLY_CLOBBER:
            scratch = max(self.met, default=0) + 1
            self.met[scratch] = live.union(step.reads)
        writes_early = step.instr.opcode != "PHI" and (step.traits < 0 or step.traits & TIED != 0)
        for register in step.writes:
            self.meet(register, live)
            if writes_early:
                self.meet(register, {*step.reads, *step.writes})
        if clobbered:
            for register in live:
                self.meet(register, clobbered)

    def meet(self, register: int, others: set[int]) -> None:
        if register in self.met:
            self.met[register] |= others

    def families(self) -> list[Family]:
        found: dict[int, Family] = {}
        # Physical registers stand for themselves among the groups.
        groups = {register: self.groups.head(register) for register in self.met}
        groups.update({~number: ~number for number in range(REGISTER_COUNT)})
        met: dict[int, set[int]] = {}
        for register, others in self.met.items():
            met.setdefault(groups[register], set()).update(others)
            family = found.setdefault(self.linked.head(register), Family())
            family.groups.add(groups[register])
            family.is_constant = family.is_constant and self.values.is_constant(register)
        families = {group: family for family in found.values() for group in family.groups}
        for group, others in met.items():
            family = families[group]
            for other in {groups.get(register, group) for register in others} - {group}:
                if other < 0:
                    family.blocked |= 1 << ~other
                else:
                    family.met.add(other)
                    families[other].met.add(group)
        return list(found.values())
