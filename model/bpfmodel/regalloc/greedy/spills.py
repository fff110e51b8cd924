"""What the allocator spilled, into which slot, and why."""

from bisect import bisect_left, bisect_right
from enum import StrEnum
from typing import Final, NamedTuple

from bpfmodel.machine.code import SYMBOL, Instruction
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.points import Point
from bpfmodel.regalloc.greedy.eviction import Eviction
from bpfmodel.regalloc.greedy.file import RegisterFile
from bpfmodel.regalloc.greedy.slots import Slot, StoredValue
from bpfmodel.regalloc.indexes import INSTRUCTION_DISTANCE
from bpfmodel.regalloc.ranges import Interval

_NEARBY: Final = 16 * INSTRUCTION_DISTANCE


class Cause(StrEnum):
    # It had a register, and a value that is used more densely took that away.
    EVICTED = "evicted"
    # It never had one. These say what takes the register that stays free for longest:
    # another value, a call, or the code's own use, such as for an argument.
    OCCUPIED = "occupied"
    CLOBBERED = "clobbered"
    RESERVED = "reserved"


class Site(NamedTuple):
    """An instruction, or with no opcode a place where none is left."""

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
    # The values that have registers at that point in the end.
    crowd: tuple[Held, ...]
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
        # The last that any piece of each original suffered.
        self.evictions: dict[Interval, Eviction] = {}
        self._losses: dict[Interval, _Loss] = {}
        self._definitions: dict[Interval, Instruction | None] = {}

    def remember(self, original: Interval) -> None:
        """Notes what defines an interval, before splitting and spilling rewrite that."""
        for segment in original.segments:
            if not segment.value.is_phi():
                self._definitions[original] = segment.start.instr
                return

    def slot_for(self, piece: Interval) -> Slot:
        original = piece.origin()
        slot = self.slots.get(original)
        if slot is None:
            if original not in self._definitions:
                self.remember(original)
            slot = self.slots[original] = Slot(self.function, original, self.stored)
            self.intervals[slot.index] = slot.interval
            self._losses[original] = self._eviction(piece) or self._last_loss(piece)
        return slot

    def _eviction(self, piece: Interval) -> _Loss | None:
        """None if what evicted it is no longer in this piece's way."""
        eviction = self.evictions.get(piece.origin())
        if eviction is None or eviction.winner.assigned != eviction.register.number:
            return None
        point = piece.first_overlap(eviction.winner)
        if point is None or eviction.winner.origin() is piece.origin():
            return None
        return _Loss(Cause.EVICTED, point, eviction.register.number, eviction.winner)

    def _last_loss(self, piece: Interval) -> _Loss:
        """What takes the register that stays free for longest."""
        assert self.file is not None
        latest, lost = piece.begin(), self.file.registers[0]
        rival: Interval | None = None
        for register in self.file.unhinted.registers:
            point = register.first_conflict(piece)
            if point is not None and point.n >= latest.n:
                holder = register.holder_at(point)
                if holder is None or holder.origin() is not piece.origin():
                    latest, lost, rival = point, register, holder
        if rival is not None:
            return _Loss(Cause.OCCUPIED, latest, lost.number, rival)
        is_call = latest.instr is not None and latest.instr.opcode.is_call
        return _Loss(Cause.CLOBBERED if is_call else Cause.RESERVED, latest, lost.number, None)

    def reasons(self) -> list[Spill]:
        """One for each slot, in the order that they were made."""
        calls = self._calls() if self.slots else []
        sites = [_site(call.point, call) for call in calls]
        numbers = [call.point.reg.n for call in calls]
        found = []
        for original, slot in self.slots.items():
            loss = self._losses[original]
            crossed: list[Site] = []
            for segment in slot.original.segments:
                first = bisect_right(numbers, segment.start.n)
                crossed += sites[first : bisect_left(numbers, segment.end.n, first)]
            found.append(
                Spill(
                    self._held(original),
                    slot.index,
                    loss.cause,
                    _site(loss.point, _instruction_from(loss.point)),
                    loss.physical,
                    None if loss.rival is None else self._held(loss.rival.origin()),
                    self._crowd(loss.point),
                    tuple(crossed),
                )
            )
        return found

    def _crowd(self, point: Point) -> tuple[Held, ...]:
        assert self.file is not None
        holders = [register.holder_at(point) for register in self.file.registers]
        return tuple([self._held(holder.origin()) for holder in holders if holder is not None])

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


def _instruction_from(point: Point) -> Instruction | None:
    """The first nearby from there on that has a debug location, or else the first.

    What the allocator adds has none, and what was at the point may be gone.
    """
    first: Instruction | None = None
    place: Point | None = point.base
    end = min(point.block.end.n, point.n + _NEARBY)
    while place is not None and place.n < end:
        if place.occupant is not None and place.occupant.location:
            return place.occupant
        first, place = first or place.occupant, place.next
    return first
