"""The most spill slots that a function with branches can need, which is often none.

Values that copies, ties or phis link form a family. The coalescer makes a few ranges of each
family, and whichever it makes, a range can only meet ranges of the families that its own meets.
"""

from typing import Final

from bpfmodel.allocate.liveness import Step, live_at_ends, registers_in, steps_by_block
from bpfmodel.allocate.opcodes import (
    CALLEE_SAVED_COUNT,
    CALLER_SAVED,
    EARLY_CLOBBER,
    REGISTER_COUNT,
    TIED,
    TIED_FIRST,
)
from bpfmodel.allocate.values import Values, is_constant, is_copy
from bpfmodel.mir import Function

_CALLER_SAVED_COUNT: Final = REGISTER_COUNT - CALLEE_SAVED_COUNT


class _Family:
    def __init__(self, is_constant: bool) -> None:
        self.parent: _Family | None = None
        self.ranges = 1
        # Constants are made again instead of being spilled.
        self.is_constant = is_constant
        # The physical registers that are in use, or clobbered, while it is live.
        self.blocked = 0
        self.met: list[_Family] = []
        self.neighbours: set[_Family] = set()

    def head(self) -> "_Family":
        head = self
        while head.parent is not None:
            head = head.parent
        if head is not self:
            self.parent = head
        return head

    def rivals(self) -> int:
        """The most ranges that one of its own can meet."""
        return self.ranges - 1 + sum([other.ranges for other in self.neighbours])

    def fits_caller_saved(self) -> bool:
        taken = self.rivals() + self.blocked.bit_count()
        return taken < _CALLER_SAVED_COUNT and not self.blocked & ~CALLER_SAVED


def most_slots(function: Function) -> int:
    families = _families(function)
    if _always_finds_registers(families):
        return 0
    # A slot takes the Nth colour only if it meets N - 1 others, each of which got a lower one.
    spillable = [family for family in families if not family.is_constant]
    rivals = []
    for family in spillable:
        constants = sum([other.ranges for other in family.neighbours if other.is_constant])
        rivals += [family.rivals() - constants] * family.ranges
    rivals.sort(reverse=True)
    colours = len(rivals)
    for rank, count in enumerate(rivals):
        colours = min(colours, count + rank + 1)
    return colours


def _always_finds_registers(families: list[_Family]) -> bool:
    """Whether the greedy allocator finds a free register for every range, in whatever order.

    A range that can't be kept out of r0 to r5 never takes one of the other four, which come last
    in the order. So those four are left to the rest.
    """
    demanding = {family for family in families if not family.fits_caller_saved()}
    for family in demanding:
        if family.rivals() + family.blocked.bit_count() >= REGISTER_COUNT:
            rivals = family.ranges - 1 + sum([f.ranges for f in family.neighbours & demanding])
            if rivals + (family.blocked & ~CALLER_SAVED).bit_count() >= CALLEE_SAVED_COUNT:
                return False
    return True


def _families(function: Function) -> list[_Family]:
    steps = steps_by_block(function)
    values = Values(function, steps)
    members = {r: _Family(is_constant(step)) for r, step in values.writers.items() if r >= 0}
    for number, block in steps.items():
        for step in block:
            _stretch_reads(step, number if step is not block[-1] else -1, values)
    _drop_passed_constants(steps, members)
    for twin, first in values.twins.items():
        _link(members, twin, first, False)
    for register in values.rising:
        values.writers[register].writes = []
    ends = live_at_ends(function, steps)
    for number, block in steps.items():
        live = ends[number]
        for step in reversed(block):
            _link_operands(step, live, members)
            _meet(step, live, members)
            step.undo(live)
        if number == function.blocks[0].number:
            for register in live:
                _meet_all(register, live, members)
    for member in members.values():
        head = member.head()
        head.blocked |= member.blocked
        for met in member.met:
            other = met.head()
            if other is not head:
                head.neighbours.add(other)
                other.neighbours.add(head)
    return [member for member in members.values() if member.parent is None]


def _stretch_reads(step: Step, block: int, values: Values) -> None:
    """A value that might sink to its reader would keep its own operands live until there."""
    pending = [r for r in step.reads if r in values.sinking and values.homes[r] != block]
    while pending:
        for register in registers_in(values.writers[pending.pop()].instr.uses):
            if register not in step.reads:
                step.reads.append(register)
                if register in values.sinking:
                    pending.append(register)


def _drop_passed_constants(steps: dict[int, list[Step]], members: dict[int, _Family]) -> None:
    """A constant that is copied to a physical register is made there instead."""
    read: set[int] = set()
    for block in steps.values():
        for step in block:
            if step.instr.opcode == "COPY" and step.writes and step.writes[0] < 0:
                step.reads = [
                    r for r in step.reads if not (r in members and members[r].is_constant)
                ]
            read.update(step.reads)
    for register, member in list(members.items()):
        if member.is_constant and register not in read:
            del members[register]


def _link(members: dict[int, _Family], one: int, other: int, is_sure: bool) -> None:
    """A join that is sure to succeed leaves one range fewer."""
    if one not in members or other not in members:
        return
    kept, gone = members[one].head(), members[other].head()
    if kept is not gone:
        gone.parent = kept
        kept.ranges += gone.ranges - (1 if is_sure else 0)
        kept.is_constant = kept.is_constant and gone.is_constant


def _link_operands(step: Step, live: set[int], members: dict[int, _Family]) -> None:
    instr = step.instr
    results, operands = registers_in(instr.defs), registers_in(instr.uses)
    if not results or not operands:
        return
    if step.traits < 0:  # A phi, or inline assembly, which may tie any of its operands.
        for register in results + operands:
            _link(members, register, results[0], False)
    elif step.traits & TIED or is_copy(step) or instr.opcode == "INSERT_SUBREG":
        source = operands[0] if step.traits & TIED_FIRST else operands[-1]
        is_sure = source not in live and instr.opcode != "MOV_32_64"
        _link(members, source, results[0], is_sure)


def _meet(step: Step, live: set[int], members: dict[int, _Family]) -> None:
    """Notes what is live at once after the step, and what it clobbers meanwhile."""
    clobbered = CALLER_SAVED if step.is_call() else 0
    if step.traits >= 0 and step.traits & EARLY_CLOBBER:
        scratch = max(members, default=0) + 1
        members[scratch] = _Family(False)
        _meet_all(scratch, live.union(step.reads), members)
    for register in step.writes:
        if register < 0:
            clobbered |= 1 << ~register
        else:
            writes_early = step.traits < 0 or step.traits & TIED
            _meet_all(
                register, live.union(step.reads, step.writes) if writes_early else live, members
            )
    if clobbered:
        for register in live:
            if register in members:
                members[register].blocked |= clobbered


def _meet_all(register: int, live: set[int], members: dict[int, _Family]) -> None:
    member = members.get(register)
    if member is None:
        return
    for other in live:
        if other < 0:
            member.blocked |= 1 << ~other
        elif other in members:
            member.met.append(members[other])
