"""Predicts InlineSpiller: an interval goes to the stack, and each use gets a tiny one of its own.

Siblings are the pieces of one original register, and share one slot. A snippet is a sibling within
one block that is copied to or from the spilled interval and has only one other use. It is spilled
along with it, and the copies between them go.

Each use that can have its value rematerialised does, and a value that no other use draws on is no
longer made. Of what is left, a copy becomes the load or the store itself, and any other instruction
gets a load before it, a store after it, or both. If a sibling is made in the same block and ends at
its copy to the group, it is stored where it is made.

The slot is in use wherever a member is live. It is also in use wherever a sibling holds a value
that was loaded from it or stored early, or a copy of such a value.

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


class _Access:
    """An instruction through which a member's value enters or leaves the group."""

    def __init__(self, user: Instruction, member: Interval, sibling: Interval | None) -> None:
        self.user = user
        self.member = member
        # Of a copy: its other end, and the value there if the slot is taken to hold that as well.
        self.sibling = sibling
        self.mirror: Value | None = None
        # Whether that value is stored where it is made, and the copy goes.
        self.is_early = False
        if sibling is not None and user.operands[0].register is sibling.reg:
            self.mirror = sibling.value_at(user.point.reg)
        elif sibling is not None and sibling.kills_at(user.point):
            value = sibling.value_at(user.point)
            if value is not None and value.point.block is user.block:
                self.mirror, self.is_early = value, True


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
        if interval.original is not None:
            for sibling, copies in self._links(interval).items():
                if self._is_short(sibling) and len(instructions_of(sibling.reg)) <= len(copies) + 1:
                    self.inner.update(copies)
                    self.members += [] if sibling is interval else [sibling]

    def _is_short(self, interval: Interval) -> bool:
        return 0 < len(interval.values) <= 2 and self.intervals.single_block(interval) is not None

    def _links(self, interval: Interval) -> dict[Interval, list[Instruction]]:
        """The copies between the interval and each of its siblings."""
        links: dict[Interval, list[Instruction]] = {}
        for instruction in instructions_of(interval.reg):
            sibling = self._sibling(instruction, interval)
            if sibling is not None:
                links.setdefault(sibling, []).append(instruction)
        return links

    def _sibling(self, instruction: Instruction, interval: Interval) -> Interval | None:
        """The other end, if this copies between the interval and a sibling."""
        if not instruction.is_full_copy():
            return None
        result, source = instruction.operands[0].register, instruction.operands[1].register
        register = source if result is interval.reg else result
        other = self.intervals.of(register) if register.is_virtual else None
        return other if other is not None and other.origin() is self.original else None

    def rematerialise(self) -> None:
        """Members that are no longer named leave the group."""
        if not self._may_rematerialise():
            return
        still_read: list[Value] = []
        for member in self.members:
            for user in instructions_of(member.reg):
                value = None if user in self.inner else member.value_at(user.point)
                if value is None or not reads(user, member.reg):
                    continue
                recipe = self._recipe(member, user)
                if recipe is None:
                    still_read.append(value)
                else:
                    self._remake(recipe, member, user)
        dead = self._unneeded(still_read) if self.state.made else []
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

    def _recipe(self, member: Interval, user: Instruction) -> Instruction | None:
        """The instruction to repeat before a reader. None suits one that updates the value."""
        for operand in user.operands:
            is_update = operand.reads() and (operand.is_def or operand.tied)
            if is_update and operand.register is member.reg:
                return None
        maker = self._maker(member, user)
        if maker is None or not maker.opcode.is_rematerialisable:
            return None
        return maker if can_rematerialise(self.intervals, maker, user.point) else None

    def _remake(self, recipe: Instruction, member: Interval, user: Instruction) -> None:
        fresh = self.state.new_piece(member)
        twin = rematerialised(recipe, fresh.reg)
        twin.location = user.location
        self.state.insert(twin, user.block, user)
        for operand in user.operands:
            if operand.register is member.reg and not operand.is_def:
                operand.set_register(fresh.reg)
        self.intervals.compute(fresh)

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

    def _unneeded(self, needed: list[Value]) -> list[Instruction]:
        """Strikes out the needed values and all that they draw on. The rest are marked dead."""
        unread: dict[Value, Interval] = {}
        for member in self.members:
            unread.update({value: member for value in member.values if not value.unused})
        while needed:
            value = needed.pop()
            if value in unread:
                needed += self._drawn_on(unread.pop(value), value)
        dead = []
        for value, member in unread.items():
            maker = value.point.instr
            if maker is not None:
                mark_result_dead(maker, member.reg)
                if all_results_dead(maker):
                    dead.append(maker)
        return dead

    def _drawn_on(self, member: Interval, value: Value) -> list[Value]:
        """The group's values that a phi value or an inner copy passes on."""
        point, maker = value.point, value.point.instr
        found: list[Value | None] = []
        if maker is None:
            found = [member.value_before(block.end) for block in point.block.predecessors]
        elif maker in self.inner:
            found = [self.intervals.of(maker.operands[1].register).value_before(point)]
        return [source for source in found if source is not None]

    def move_to(self, slot: Slot) -> None:
        accesses = [access for member in self.members for access in self._accesses(member)]
        self._reserve(slot, accesses)
        for access in accesses:
            if access.is_early:
                self._store_early(slot, access)
            elif not self._fold(slot, access.user, access.member):
                self._surround(slot, access.user, access.member)
        replaced = [access.user for access in accesses if access.is_early]
        if replaced:
            self.state.remove_dead(replaced, self.members)
        for member in self.members:
            while member.reg.defs:
                self.intervals.erase(member.reg.defs[-1].instruction)
        for member in self.members:
            self.state.discard(member)

    def _accesses(self, member: Interval) -> list[_Access]:
        found = []
        for user in instructions_of(member.reg):
            sibling = self._sibling(user, member)
            if sibling is None or sibling not in self.members:
                found.append(_Access(user, member, sibling))
        return found

    def _reserve(self, slot: Slot, accesses: list[_Access]) -> None:
        """Says where the slot is in use."""
        for member in self.members:
            slot.cover(member)
        mirrors: list[tuple[Interval, Value]] = []
        for access in accesses:
            if access.is_early:
                slot.cover_original(slot.original.value_at(access.user.point))
            if access.sibling is not None and access.mirror is not None:
                mirrors.append((access.sibling, access.mirror))
        while mirrors:
            holder, value = mirrors.pop()
            slot.cover_value(holder, value)
            mirrors += self._copies_of(holder, value)

    def _copies_of(self, holder: Interval, value: Value) -> list[tuple[Interval, Value]]:
        """Those that siblings outside the group make."""
        found = []
        for operand in holder.reg.uses:
            point = operand.instruction.point
            sibling = self._sibling(operand.instruction, holder)
            if sibling is None or sibling in self.members or holder.value_at(point) is not value:
                continue
            if (copy := sibling.value_at(point.reg)) is not None:
                found.append((sibling, copy))
        return found

    def _store_early(self, slot: Slot, access: _Access) -> None:
        assert access.sibling is not None
        assert access.mirror is not None
        block, maker = access.user.block, access.mirror.point.instr
        store = slot.store(access.sibling.reg)
        self.state.insert(store, block, block.first if maker is None else maker.next)
        slot.note_store(store)
        access.user.operands[0].is_dead = True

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
