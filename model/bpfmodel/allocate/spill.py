"""Predicts InlineSpiller: a range goes to the stack, and each use gets a tiny range of its own."""

from bpfmodel.allocate.code import (
    DEAD_POINT,
    EARLY_POINT,
    NO_SLOT,
    REGISTER_POINT,
    Op,
    Virtual,
)
from bpfmodel.allocate.edit import Editor
from bpfmodel.allocate.opcodes import (
    COPY,
    LOADS,
    NARROW_FIRST,
    NARROW_RESULT,
    ORDERED,
    REMATERIALISABLE,
    STORES,
)
from bpfmodel.allocate.remat import can_remake, remake_in
from bpfmodel.allocate.slots import SpillSlot
from bpfmodel.allocate.weights import weigh
from bpfmodel.behaviours import REMAKES_FROM_PIECES


class Spiller:
    def __init__(self, editor: Editor, first_slot: int) -> None:
        self.editor = editor
        self.code = editor.code
        self.first_slot = first_slot
        self.slots: list[SpillSlot] = []
        # The stores of each value of each register as it was before any split.
        self.stores: dict[Op, list[Op]] = {}
        self.stored_in: dict[Op, Virtual] = {}
        # The spill in hand: its ranges, the copies between them, and the ranges that it makes.
        self.group: list[Virtual] = []
        self.inner_copies: list[Op] = []
        self.made: list[Virtual] = []

    def spill(self, virtual: Virtual) -> list[Virtual]:
        self.group, self.inner_copies, self.made = [virtual], [], []
        if virtual.original is not None:
            self._add_snippets(virtual)
        self._remake_values(virtual.origin())
        if self.group:
            self._spill_group(virtual.origin())
        for made in self.made:
            made.fit_range()
            weigh(made, self.code.profile)
        return self.made

    def drop_repeated_stores(self) -> None:
        """Predicts HoistSpillHelper, which in one block keeps only each value's first store."""
        self.editor.is_allocating = False
        for value, stores in self.stores.items():
            if len(stores) > 1:
                origin = self.stored_in[value]
                self._slot(origin).cover_value(origin, value)
                earliest = min([store.key for store in stores])
                repeated = [store for store in stores if store.key != earliest]
                for store in repeated:
                    store.traits = 0
                self.editor.remove_dead(repeated)

    def _add_snippets(self, virtual: Virtual) -> None:
        """A piece that is copied from or to this one, and has one other use, goes with it."""
        for op in virtual.instructions():
            sibling = _sibling(op, virtual)
            if sibling is None or len(sibling.values) > 2:
                continue
            others = [
                use for use in sibling.instructions() if _sibling(use, sibling) is not virtual
            ]
            if len(others) <= 1:
                self.inner_copies.append(op)
                if sibling not in self.group:
                    self.group.append(sibling)

    def _remake_values(self, origin: Virtual) -> None:
        """Predicts reMaterializeAll."""
        if not origin.values[0].traits & REMATERIALISABLE:
            return
        for member in self.group:
            for op in member.instructions():
                if op.result is member or op in self.inner_copies:
                    continue
                value = self._template(member, op.key + EARLY_POINT)
                if value is not None and can_remake(value, op.key, self.code.profile):
                    fresh = self._new_range(origin)
                    self._define(fresh, remake_in(Op("", 0), value), op)
                    op.replace_reads(member, fresh)
            member.readers = [op for op in member.readers if member in (op.first, op.second)]
        if self.made:
            self.editor.remove_dead([m.values[0] for m in self.group if not m.readers])
            self.group = [member for member in self.group if member.writers]

    def _template(self, member: Virtual, point: int) -> Op | None:
        value = member.origin().value_at(point)
        if value is not None and value.erased and self.code.profile.has(REMAKES_FROM_PIECES):
            value = member.value_at(point)
            while value is not None and value.is_full_copy() and value.first is not None:
                value = value.first.value_at(value.key)
        return value

    def _spill_group(self, origin: Virtual) -> None:
        if origin.slot == NO_SLOT:
            origin.slot = self.first_slot + len(self.slots)
            self.slots.append(SpillSlot(8 if origin.wide else 4))
        slot = self._slot(origin)
        dead: list[Op] = []
        for member in self.group:
            slot.cover(member.start, member.end)
        for member in self.group:
            for op in member.instructions():
                self._spill_around(op, member, dead)
        self.editor.remove_dead(dead)
        for copy in self.inner_copies:
            copy.erased = True
        for member in self.group:
            self.editor.discard(member)

    def _spill_around(self, op: Op, member: Virtual, dead: list[Op]) -> None:
        """Predicts spillAroundUses for one instruction."""
        origin = member.origin()
        sibling = _sibling(op, member)
        if sibling is not None:
            if sibling in self.group:
                self.inner_copies.append(op)
                return
            if op.first is member:
                self._cover_copies(sibling, op)
            elif sibling.last is op:
                self._store_at_source(sibling, op)
                dead.append(op)
                return
        if op.is_full_copy():
            self._fold(op, member)
            return
        fresh = self._new_range(member)
        if op.first is member or op.second is member:
            self._define(fresh, _as_reload(Op("", 0), origin), op)
            op.replace_reads(member, fresh)
        if op.result is member:
            op.write(fresh)
            fresh.values.append(op)
            if member.end != op.key + DEAD_POINT:
                self._store_after(op, fresh)

    def _fold(self, copy: Op, member: Virtual) -> None:
        """A copy to or from the spilled register becomes the store or the load itself."""
        origin = member.origin()
        if copy.result is member:
            source = copy.first
            member.writers.remove(copy)
            copy.result = None
            if source is not None:
                copy.drop_reads()
                copy.read_first(source)
            self._as_store(copy, origin)
        else:
            copy.first = None
            if copy.result is not None:
                copy.result.writers.remove(copy)
                copy.write(copy.result)
            _as_reload(copy, origin)

    def _store_at_source(self, sibling: Virtual, copy: Op) -> None:
        """Predicts hoistSpillInsideBB: the value is stored where it is made, not where copied."""
        origin, value = sibling.origin(), sibling.values[-1]
        original_value = origin.value_at(copy.key)
        assert original_value is not None
        self._slot(origin).cover_value(origin, original_value)
        self._cover_copies(sibling, value)
        self._store_after(value, sibling)

    def _cover_copies(self, virtual: Virtual, value: Op) -> None:
        """Predicts eliminateRedundantSpills, which finds no store: BPF can't recognise one."""
        slot = self._slot(virtual.origin())
        pending = [(virtual, value)]
        while pending:
            virtual, value = pending.pop()
            if virtual in self.group:
                continue
            slot.cover_value(virtual, value)
            for op in virtual.readers:
                sibling = _sibling(op, virtual)
                if sibling is not None and virtual.value_at(op.key) is value:
                    pending.append((sibling, op))

    def _new_range(self, like: Virtual) -> Virtual:
        fresh = self.code.new_virtual(like)
        self.made.append(fresh)
        return fresh

    def _define(self, fresh: Virtual, value: Op, reader: Op) -> None:
        value.write(fresh)
        fresh.values.append(value)
        self.code.insert_before(value, reader)

    def _store_after(self, value: Op, virtual: Virtual) -> None:
        store = Op("", 0)
        store.read_first(virtual)
        self.code.insert_after(store, value)
        self._as_store(store, virtual.origin())

    def _as_store(self, op: Op, origin: Virtual) -> None:
        op.opcode, op.traits = ("STD", STORES) if origin.wide else ("STW32", STORES | NARROW_FIRST)
        op.slot, op.offset = origin.slot, 0
        value = origin.value_at(op.key + REGISTER_POINT)
        if value is not None:
            self.stores.setdefault(value, []).append(op)
            self.stored_in[value] = origin

    def _slot(self, origin: Virtual) -> SpillSlot:
        return self.slots[origin.slot - self.first_slot]


def _as_reload(op: Op, origin: Virtual) -> Op:
    op.opcode = "LDD" if origin.wide else "LDW32"
    op.traits = LOADS | ORDERED | (0 if origin.wide else NARROW_RESULT)
    op.slot, op.offset = origin.slot, 0
    return op


def _sibling(op: Op, virtual: Virtual) -> Virtual | None:
    """The other side, if `op` copies between two pieces of one register."""
    if not op.traits & COPY:
        return None
    other = op.first if op.result is virtual else op.result
    return other if other is not None and other.origin() is virtual.origin() else None
