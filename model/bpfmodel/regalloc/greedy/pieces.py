"""Predicts SplitEditor: divides an interval among new registers, joined by copies.

The caller assigns spans to pieces and asks for a copy wherever a piece takes over. What no span
covers belongs to the remainder. A cheap value is rematerialised instead of copied.

Each piece then gets its share of the parent's liveness. Where a piece defines a parent value once,
that is the parent's segments as they are. Where it does so several times, phi values may be
needed. Where copies were rematerialised, moved or deleted, the old segments say too much, so the
piece is live only as far as it is read, and definitions that nothing reads are deleted.
"""

from typing import Final

from bpfmodel.machine.code import Block, Instruction, Operand, read, write
from bpfmodel.machine.opcodes import COPY
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.extension import Extender
from bpfmodel.regalloc.greedy.back_copies import plan_back_copies
from bpfmodel.regalloc.greedy.spans import REMAINDER, Spans
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.greedy.weights import UNSPILLABLE, reads
from bpfmodel.regalloc.intervals import point_of
from bpfmodel.regalloc.ranges import Interval, Value
from bpfmodel.regalloc.remat import can_rematerialise, rematerialised
from bpfmodel.regalloc.shrinking import all_results_dead, mark_result_dead

# Where an interval came from that is no piece, but broke off another as dead code was deleted.
NO_PIECE: Final = -1


class _Share:
    """What one piece has of one parent value."""

    def __init__(self) -> None:
        self.definitions: list[Value] = []
        self.follows_reads = False


class Split:
    def __init__(self, state: State, parent: Interval, expects_spill: bool) -> None:
        """If the remainder is expected to be spilled, the copies into it are kept few and early."""
        self.state = state
        self.parent = parent
        self.expects_spill = expects_spill
        self.pieces: list[Interval] = []
        self.spans = Spans()
        self.shares: list[dict[Value, _Share]] = []
        self.rematerialised: set[Value] = set()
        self.last_copy = parent.begin()
        # The remainder may overlap the other pieces, so it needs an extender of its own.
        self.extender = Extender(state.function)
        self.remainder_extender = Extender(state.function) if expects_spill else self.extender
        state.made = []
        self.new_piece()

    def new_piece(self) -> int:
        piece = self.state.new_piece(self.parent)
        if self.parent.weight == UNSPILLABLE:
            piece.weight = UNSPILLABLE
        self.pieces.append(piece)
        self.shares.append({})
        return len(self.pieces) - 1

    def assign(self, piece: int, start: Point, end: Point) -> None:
        self.spans.add(piece, start, end)

    def limit(self, block: Block) -> Point:
        """No copy can go after this."""
        return self.state.blocks.last_insert_point(self.parent, block)

    # Each of these returns the point from which the piece holds the value. Where the parent isn't
    # live, no copy is needed.

    def copy_before(self, piece: int, point: Point) -> Point:
        return self._copy(piece, point.base, point.block, point.instr)

    def copy_after(self, piece: int, point: Point) -> Point:
        instruction = point.instr
        following = None if instruction is None else instruction.next
        return self._copy(piece, point.dead(), point.block, following)

    def copy_at_top(self, block: Block) -> Point:
        return self._copy(REMAINDER, block.start, block, block.first)

    def copy_at_bottom(self, piece: int, block: Block) -> Point:
        limit = self.limit(block)
        if limit is block.end:
            return self._copy(piece, limit.previous_slot(), block, None)
        return self.copy_before(piece, limit)

    def copy_early(self, use: Point) -> None:
        """Copies to the remainder before an instruction that still reads another piece."""
        value = self.parent.value_at(use)
        if value is not None:
            self._share(REMAINDER, value).follows_reads = True
            self._copy(REMAINDER, use, use.block, use.instr)

    def copy_back(self, use: Point) -> Point:
        """Ends a piece at its last use. Returns how far it must reach."""
        value, instruction = self.parent.value_at(use.dead()), use.instr
        if value is None or instruction is None:
            return use.dead().next_slot()
        only_reads = value.point.base is not use.base and reads(instruction, self.parent.reg)
        if self.expects_spill and only_reads:
            self.copy_early(use)
            return use
        return self.copy_after(REMAINDER, use)

    def _copy(self, piece: int, at: Point, block: Block, before: Instruction | None) -> Point:
        value = self.parent.value_at(at)
        if value is None:
            return at
        register = self.pieces[piece].reg
        original = self.parent.origin().value_at(at)
        maker = None if original is None else original.point.instr
        is_cheap = maker is not None and maker.opcode.is_as_cheap_as_move
        if maker is not None and is_cheap and can_rematerialise(self.state.intervals, maker, at):
            copy = rematerialised(maker, register)
            self.rematerialised.add(value)
        else:
            copy = Instruction(COPY, [write(register), read(self.parent.reg)])
        # An obstacle may end where an instruction was erased, so pieces start after such places.
        self.last_copy = self.state.insert(copy, block, before, piece != REMAINDER).reg
        self._define(piece, value, self.last_copy)
        return self.last_copy

    def _define(self, piece: int, value: Value, point: Point) -> None:
        self._share(piece, value).definitions.append(self.pieces[piece].add_dead_def(point))

    def _share(self, piece: int, value: Value) -> _Share:
        share = self.shares[piece].get(value)
        if share is None:
            share = self.shares[piece][value] = _Share()
        return share

    def finish(self) -> list[int]:
        """Leaves the new intervals in `state.made`, and returns the piece that each came from."""
        for value in self.parent.values:
            if not value.unused:
                self._define(self.spans.piece_at(value.point), value, value.point)
        unreliable = _with_sources(self.parent, self.rematerialised)
        if self.expects_spill:
            self._thin_out_back_copies()
        is_whole = self._share_out_segments(unreliable)
        operands = self._rename()
        if not is_whole:
            self._follow_reads(operands)
            self.state.remove_dead(self._unread_definitions())
        return self._separate()

    def _thin_out_back_copies(self) -> None:
        needless: list[Value] = []
        for value in self.parent.values:
            share = self.shares[REMAINDER].get(value)
            if share is None or len(share.definitions) < 2 or value in self.rematerialised:
                continue
            plan = plan_back_copies(self.state, self.parent, value, share.definitions)
            if plan.hoist_to is not None:
                limit = self.limit(plan.hoist_to)
                before = None if limit is plan.hoist_to.end else limit.instr
                at = limit.previous_slot() if before is None else limit
                self._copy(REMAINDER, at, plan.hoist_to, before)
            if plan.needless:
                share.follows_reads = True
                needless += plan.needless
        for definition in sorted(needless, key=lambda definition: definition.id):
            self._delete_back_copy(definition)
        if needless:
            remainder = self.pieces[REMAINDER]
            remainder.segments = [s for s in remainder.segments if not s.value.unused]

    def _delete_back_copy(self, definition: Value) -> None:
        """A piece that lasted until the copy now ends at the read just before it, if any."""
        point, copy = definition.point, definition.point.instr
        assert copy is not None
        definition.unused = True
        self.state.intervals.erase(copy)
        span, value = self.spans.ending_at(point), self.parent.value_at(point)
        if span is None or value is None:
            return
        reader = copy.previous
        if reader and reads(reader, self.parent.reg) and reader.point.reg.n > span.start.n:
            span.end = reader.point.reg
        else:
            self._share(span.piece, value).follows_reads = True

    def _share_out_segments(self, unreliable: set[Value]) -> bool:
        """Returns whether all of the parent's liveness could be taken over."""
        is_whole = True
        for segment in self.parent.segments:
            for span in self.spans.within(segment.start, segment.end):
                share = self._share(span.piece, segment.value)
                if share.follows_reads or segment.value in unreliable:
                    is_whole = False
                elif len(share.definitions) == 1:
                    self.pieces[span.piece].add_segment(span.start, span.end, share.definitions[0])
                else:
                    self._cover_by_blocks(span.piece, span.start, span.end, segment.value)
        self.remainder_extender.calculate_values()
        self.extender.calculate_values()
        return is_whole

    def _cover_by_blocks(self, piece: int, start: Point, end: Point, value: Value) -> None:
        """Which definition is live in a block that has none is left for the extender to find."""
        interval, extender = self.pieces[piece], self._extender(piece)
        while start.n < end.n:
            block = start.block
            reaches_end = end.n >= block.end.n
            definition = None
            if start is block.start and start is not value.point:
                extender.add_live_in(interval, block, None if reaches_end else end)
            else:
                definition = interval.extend_in_block(
                    block.start, block.end if reaches_end else end
                )
            if reaches_end:
                extender.set_live_out(block, definition)
            start = block.end

    def _extender(self, piece: int) -> Extender:
        return self.remainder_extender if piece == REMAINDER else self.extender

    def _rename(self) -> list[Operand]:
        register = self.parent.reg
        operands = register.operands()
        register.defs, register.uses = [], []
        for operand in operands:
            is_read = not operand.is_def and not operand.is_undef
            point = operand.instruction.point if is_read else point_of(operand)
            operand.register = self.pieces[self.spans.piece_at(point)].reg
            operand.enlist()
        return operands

    def _follow_reads(self, operands: list[Operand]) -> None:
        first = self.pieces[0].reg.number
        for operand in operands:
            if operand.reads():
                piece = operand.register.number - first
                self._extender(piece).extend(self.pieces[piece], point_of(operand))
        for value in self.parent.values:
            if value.is_phi() and not value.unused:
                self._feed_phi(self.spans.piece_at(value.point), value.point)

    def _feed_phi(self, piece: int, point: Point) -> None:
        """A phi value that is read reads its block's predecessors. One that isn't goes."""
        interval = self.pieces[piece]
        segment = interval.segment_at(point)
        if segment is not None and segment.end.n == point.n | 3:
            interval.remove_value(segment.value)
        elif segment is not None:
            for source in point.block.predecessors:
                if self.parent.value_before(source.end) is not None:
                    self._extender(piece).extend(interval, source.end)

    def _unread_definitions(self) -> list[Instruction]:
        dead = []
        for interval in self.pieces:
            for segment in interval.segments:
                instruction = segment.value.point.instr
                if instruction is not None and segment.end.n == segment.value.point.n | 3:
                    mark_result_dead(instruction, interval.reg)
                    if all_results_dead(instruction):
                        dead.append(instruction)
        return dead

    def _separate(self) -> list[int]:
        """Parts of a piece that no value connects become intervals of their own."""
        state, count = self.state, len(self.pieces)
        sources = [piece if piece < count else NO_PIECE for piece in range(len(state.made))]
        for position, interval in enumerate(list(state.made)):
            interval.renumber_values()
            for part in state.intervals.split_components(interval):
                part.original = interval.origin()
                state.made.append(part)
                sources.append(sources[position])
        for interval in state.made:
            state.scales.weigh(interval)
        return sources


def _with_sources(interval: Interval, values: set[Value]) -> set[Value]:
    """The values, and all that flow into them through phi values."""
    found = set(values)
    pending = [value for value in values if value.is_phi()]
    while pending:
        for block in pending.pop().point.block.predecessors:
            source = interval.value_before(block.end)
            if source is not None and source not in found:
                found.add(source)
                if source.is_phi():
                    pending.append(source)
    return found
