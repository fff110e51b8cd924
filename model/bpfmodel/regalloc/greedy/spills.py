"""What the allocator spilled, into which slot, and why."""

from enum import StrEnum
from typing import NamedTuple

from bpfmodel.machine.code import SYMBOL, Instruction
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.greedy.registers import Physical, RegisterFile
from bpfmodel.regalloc.greedy.slots import Slot, StoredValue
from bpfmodel.regalloc.intervals import Intervals
from bpfmodel.regalloc.ranges import Interval


class Cause(StrEnum):
    # It had a register, and a value that is used more densely took that away.
    EVICTED = "evicted"
    # It never had one. These say what takes the register that stays free for longest:
    # another value, a call, or the code's own use, such as for an argument.
    OCCUPIED = "occupied"
    CLOBBERED = "clobbered"
    RESERVED = "reserved"


class Site(NamedTuple):
    """An instruction, or with no opcode the top of a block."""

    block: int
    opcode: str
    # The MIR's tag for the debug location, and a call's callee, or "" where there is none.
    location: str
    callee: str


class Held(NamedTuple):
    """A virtual register as it was before any split."""

    register: int
    variables: tuple[str, ...]
    # The first instruction that writes it.
    definition: Site


class Spill(NamedTuple):
    value: Held
    # Its frame index before slots are shared.
    slot: int
    cause: Cause
    # Where it lost which physical register, and to which value if it was to one.
    lost_at: Site
    physical: int
    taken_by: Held | None
    # The calls that it is live across, in the order of the code.
    calls: tuple[Site, ...]


class _Loss:
    def __init__(self, cause: Cause, point: Point, physical: int, rival: Interval | None) -> None:
        self.cause = cause
        self.point = point
        self.physical = physical
        self.rival = rival


class Spills:
    """Get it as `function.analysis(Spills)`. The allocator fills it in."""

    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.slots: dict[Interval, Slot] = {}
        self.stored: list[StoredValue] = []
        # Where each slot is in use, by frame index, as in LiveStacks.
        self.intervals: dict[int, Interval] = {}
        self.file: RegisterFile | None = None
        self._evictions: dict[Interval, _Loss] = {}
        self._losses: dict[Interval, _Loss] = {}
        self._definitions: dict[Interval, Instruction | None] = {}

    def remember(self, original: Interval) -> None:
        """Notes what defines an interval, before splitting and spilling rewrite that."""
        first = next((s.start for s in original.segments if not s.value.is_phi()), None)
        self._definitions[original] = None if first is None else first.instr

    def note_eviction(self, victim: Interval, winner: Interval, register: Physical) -> None:
        point = _first_overlap(victim, winner)
        self._evictions[victim.origin()] = _Loss(Cause.EVICTED, point, register.number, winner)

    def slot_for(self, piece: Interval) -> Slot:
        original = piece.origin()
        slot = self.slots.get(original)
        if slot is None:
            slot = self.slots[original] = Slot(self.function, original, self.stored)
            self.intervals[slot.index] = slot.interval
            self._losses[original] = self._evictions.get(original) or self._last_loss(piece)
        return slot

    def _last_loss(self, piece: Interval) -> _Loss:
        assert self.file is not None
        last = _Loss(Cause.RESERVED, piece.begin(), 0, None)
        for register in self.file.unhinted.registers:
            loss = _first_loss(piece, register)
            if loss is not None and loss.point.n >= last.point.n:
                last = loss
        return last

    def reasons(self) -> list[Spill]:
        """One for each slot, in the order that they were made."""
        calls = self._calls() if self.slots else []
        found = []
        for original, slot in self.slots.items():
            loss, live = self._losses[original], slot.original
            crossed = [call for call in calls if _is_live_across(live, call.point)]
            found.append(
                Spill(
                    self._held(original),
                    slot.index,
                    loss.cause,
                    _site(loss.point, loss.point.instr),
                    loss.physical,
                    None if loss.rival is None else self._held(loss.rival.origin()),
                    tuple([_site(call.point, call) for call in crossed]),
                )
            )
        return found

    def _calls(self) -> list[Instruction]:
        blocks = self.function.blocks
        return [call for block in blocks for call in block.instructions() if call.opcode.is_call]

    def _held(self, original: Interval) -> Held:
        maker = self._definitions.get(original)
        site = _site(self.function.blocks[0].start if maker is None else maker.point, maker)
        return Held(original.reg.number, original.reg.variables, site)


def _site(point: Point, instruction: Instruction | None) -> Site:
    if instruction is None:
        return Site(point.block.number, "", "", "")
    callee = ""
    if instruction.opcode.is_call:
        target = instruction.operands[0]
        callee = target.symbol if target.kind == SYMBOL else str(target.value or "")
    return Site(point.block.number, instruction.opcode.name, instruction.location, callee)


def _is_live_across(interval: Interval, point: Point) -> bool:
    segment = interval.segment_in(point)
    return segment is not None and segment.end.n > point.reg.n


def _first_overlap(first: Interval, second: Interval) -> Point:
    for segment in second.segments:
        position = first.find(segment.start)
        if position < len(first.segments) and first.segments[position].start.n < segment.end.n:
            start = first.segments[position].start
            return start if start.n > segment.start.n else segment.start
    return second.begin()


def _first_loss(piece: Interval, register: Physical) -> _Loss | None:
    """The first thing that keeps the piece out of the register."""
    losses = []
    rival = register.first_holder_against(piece)
    if rival is not None:
        losses.append(_Loss(Cause.OCCUPIED, _first_overlap(piece, rival), register.number, rival))
    for point in (register.fixed_conflict(piece), _first_clobber(piece, register)):
        if point is not None:
            is_call = point.instr is not None and point.instr.opcode.is_call
            cause = Cause.CLOBBERED if is_call else Cause.RESERVED
            losses.append(_Loss(cause, point, register.number, None))
    return min(losses, key=lambda loss: loss.point.n, default=None)


def _first_clobber(piece: Interval, register: Physical) -> Point | None:
    intervals: Intervals = register.intervals
    points = intervals.mask_points
    for segment in piece.segments if points else []:
        position = intervals.first_mask_from(segment.start.n)
        while position < len(points) and points[position].n < segment.end.n:
            if intervals.mask_clobbers[position] & register.bit:
                return points[position]
            position += 1
    return None
