"""Predicts InlineSpiller: an interval goes to the stack, and each use gets a tiny one of its own.

Siblings are the pieces of one original register, and share one slot. A snippet is a sibling within
one block that is copied to or from the spilled interval and has only one other use. It is spilled
along with it, and the copies between them go.

Each use that can have its value rematerialised does. Of what is left, a copy becomes the load or
the store itself, and any other instruction gets a load before it, a store after it, or both.

BPF can't recognise a load or a store of a slot, so LLVM never finds one redundant here.
"""

from bpfmodel.behaviours import REMATERIALISES_FROM_PIECES
from bpfmodel.machine.code import Instruction, read
from bpfmodel.machine.opcodes import IMPLICIT_DEF, KILL
from bpfmodel.regalloc.greedy.slots import Slot
from bpfmodel.regalloc.greedy.spills import Spills
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.greedy.weights import instructions_of, reads
from bpfmodel.regalloc.ranges import Interval, Value
from bpfmodel.regalloc.remat import can_rematerialise, rematerialised
from bpfmodel.regalloc.shrinking import all_results_dead, mark_result_dead


def spill(state: State, spills: Spills, interval: Interval) -> None:
    """Leaves the new intervals in `state.made`."""
    state.made = []
    group = _Group(state, interval)
    group.rematerialise()
    if group.members:
        group.move_to(spills.slot_for(group.members[0]))
    for made in state.made:
        state.scales.weigh(made)


class _Group:
    """An interval with its snippets."""

    def __init__(self, state: State, interval: Interval) -> None:
        self.state = state
        self.intervals = state.intervals
        self.original = interval.origin()
        self.traces_copies = state.profile.has(REMATERIALISES_FROM_PIECES)
        self.members = [interval]
        # The copies between members.
        self.inner: set[Instruction] = set()
        for instruction in [] if interval.original is None else instructions_of(interval.reg):
            sibling = self._sibling(instruction, interval)
            if sibling is not None and self._is_snippet(sibling, interval):
                self.inner.add(instruction)
                if sibling not in self.members:
                    self.members.append(sibling)

    def _sibling(self, instruction: Instruction, interval: Interval) -> Interval | None:
        """The other end, if this copies between the interval and a sibling."""
        if not instruction.is_full_copy():
            return None
        result, source = instruction.operands[0].register, instruction.operands[1].register
        register = source if result is interval.reg else result
        other = self.intervals.of(register) if register.is_virtual else None
        return other if other is not None and other.origin() is self.original else None

    def _is_snippet(self, sibling: Interval, spilled: Interval) -> bool:
        if not 0 < len(sibling.values) <= 2 or self.intervals.single_block(sibling) is None:
            return False
        users = instructions_of(sibling.reg)
        return sum([self._sibling(user, sibling) is not spilled for user in users]) <= 1

    def rematerialise(self) -> None:
        """Members that are no longer named leave the group."""
        if not self._may_rematerialise():
            return
        still_read: list[tuple[Interval, Value]] = []
        for member in self.members:
            for user in instructions_of(member.reg):
                if user not in self.inner and reads(user, member.reg):
                    value = member.value_at(user.point)
                    if value is not None and not self._rematerialise_for(user, member):
                        still_read.append((member, value))
        if not self.state.made:
            return
        needed = self._with_sources(still_read)
        dead = []
        for member in self.members:
            for value in member.values:
                maker = None if value.unused or value in needed else value.point.instr
                if maker is not None:
                    mark_result_dead(maker, member.reg)
                    if all_results_dead(maker):
                        dead.append(maker)
        if dead:
            self.state.remove_dead(dead, self.members)
            for member in self.members:
                if not member.is_named():
                    self.state.discard(member)
            self.members = [member for member in self.members if member.is_named()]

    def _may_rematerialise(self) -> bool:
        """A quick test, which most registers fail."""
        for value in self.original.values:
            maker = value.point.instr
            if maker.opcode.is_rematerialisable if maker else self.traces_copies:
                return True
        return False

    def _rematerialise_for(self, user: Instruction, member: Interval) -> bool:
        maker = self._maker(member, user)
        if maker is None or not maker.opcode.is_rematerialisable:
            return False
        operands = [operand for operand in user.operands if operand.register is member.reg]
        if any(operand.reads() and (operand.is_def or operand.tied) for operand in operands):
            return False
        if not can_rematerialise(self.intervals, maker, user.point):
            return False
        fresh = self.state.new_piece(member)
        twin = rematerialised(maker, fresh.reg)
        twin.location = user.location
        self.state.insert(twin, user.block, user)
        for operand in operands:
            if not operand.is_def:
                operand.set_register(fresh.reg)
        self.intervals.compute(fresh)
        return True

    def _maker(self, member: Interval, user: Instruction) -> Instruction | None:
        """What made the original value, or else the instruction that copies lead back to."""
        value = self.original.value_at_number(user.point.n + 1)
        maker = None if value is None else value.point.instr
        if maker is not None or not self.traces_copies:
            return maker
        value = member.value_at_number(user.point.n + 1)
        while value is not None:
            maker = value.point.instr
            if maker is None or not (
                maker.is_full_copy() and maker.operands[1].register.is_virtual
            ):
                break
            value = self.intervals.of(maker.operands[1].register).value_before(value.point)
        return maker

    def _with_sources(self, pending: list[tuple[Interval, Value]]) -> set[Value]:
        """The values, and all that reach them through phi values and inner copies."""
        found: set[Value] = set()
        while pending:
            interval, value = pending.pop()
            if value in found:
                continue
            found.add(value)
            maker = value.point.instr
            if maker is None:
                ends = [block.end for block in value.point.block.predecessors]
            elif maker in self.inner:
                interval, ends = self.intervals.of(maker.operands[1].register), [value.point]
            else:
                continue
            for end in ends:
                if (source := interval.value_before(end)) is not None:
                    pending.append((interval, source))
        return found

    def move_to(self, slot: Slot) -> None:
        for member in self.members:
            slot.cover(member)
        dead: list[Instruction] = []
        for member in self.members:
            for user in instructions_of(member.reg):
                sibling = self._sibling(user, member)
                if sibling is not None and sibling in self.members:
                    continue
                if sibling is not None and user.operands[0].register is sibling.reg:
                    self._cover_copies(slot, sibling, sibling.value_at(user.point.reg))
                elif sibling is not None and self._store_at_source(slot, sibling, user):
                    dead.append(user)
                    continue
                if not self._fold(slot, user, member):
                    self._surround(slot, user, member)
        if dead:
            self.state.remove_dead(dead, self.members)
        for member in self.members:
            while member.reg.defs:
                self.intervals.erase(member.reg.defs[-1].instruction)
        for member in self.members:
            self.state.discard(member)

    def _store_at_source(self, slot: Slot, source: Interval, copy: Instruction) -> bool:
        """A value that is made in the copy's block and dies at the copy is stored at once."""
        block, value = copy.block, source.value_at(copy.point)
        if value is None or value.point.block is not block or not source.kills_at(copy.point):
            return False
        slot.cover_original(slot.original.value_at(copy.point))
        self._cover_copies(slot, source, value)
        maker, store = value.point.instr, slot.store(source.reg)
        self.state.insert(store, block, block.first if maker is None else maker.next)
        slot.note_store(store)
        copy.operands[0].is_dead = True
        return True

    def _cover_copies(self, slot: Slot, interval: Interval, first: Value | None) -> None:
        """The slot is taken to hold a value as long as any sibling has a copy of it."""
        pending = [(interval, first)]
        while pending:
            interval, value = pending.pop()
            if value is None or interval in self.members:
                continue
            slot.cover_value(interval, value)
            for operand in interval.reg.uses:
                user = operand.instruction
                sibling = self._sibling(user, interval)
                if sibling is not None and interval.value_at(user.point) is value:
                    pending.append((sibling, sibling.value_at(user.point.reg)))

    def _fold(self, slot: Slot, copy: Instruction, member: Interval) -> bool:
        if not copy.is_full_copy() or len(copy.operands) != 2:
            return False
        result, source = copy.operands[0], copy.operands[1]
        is_store = result.register is member.reg
        if source.is_undef and not is_store:
            return False
        access = slot.store(source.register) if is_store else slot.load(result.register)
        access.location = copy.location
        copy.block.insert(access, copy)
        self.intervals.indexes.replace(copy, access)
        copy.erase()
        if is_store:
            slot.note_store(access)
        return True

    def _surround(self, slot: Slot, user: Instruction, member: Interval) -> None:
        state, block = self.state, user.block
        fresh = state.new_piece(member)
        if reads(user, member.reg):
            state.insert(slot.load(fresh.reg), block, user)
        needs_store = False
        for operand in user.operands:
            if operand.register is member.reg:
                operand.set_register(fresh.reg)
                needs_store = needs_store or (operand.is_def and not operand.is_dead)
        if needs_store and user.opcode is IMPLICIT_DEF and not user.operands[0].low_half:
            state.insert(Instruction(KILL, [read(fresh.reg)]), block, user.next)
        elif needs_store:
            store = slot.store(fresh.reg)
            state.insert(store, block, user.next)
            slot.note_store(store)
        self.intervals.compute(fresh)
