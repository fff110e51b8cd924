"""The registers, the stack and the calls under way at one point of one path."""

from collections import Counter
from typing import Final, NamedTuple

from bpfspill.core.verifier.paths.held import EMPTY, UNSEEN, Held, Slot, joined, joined_slot
from bpfspill.core.verifier.paths.links import Links
from bpfspill.core.verifier.paths.terms import Sum, Term, mentions
from bpfspill.core.verifier.program import Body
from bpfspill.core.verifier.scalars import Scalar, common, constant
from bpfspill.core.verifier.trace import site_of
from bpfspill.core.verifier.values import FRAME, HALF_SPAN, NUMBER, SPAN
from bpfspill.llvm.formats.instructions import FRAME_POINTER

_REGISTERS: Final = 16


class Caller(NamedTuple):
    body: Body
    # The index of the call.
    at: int
    # For a callback, the helper that runs it, and how often it has done so before. Otherwise 0.
    helper: int
    turns: int
    was_guessed: bool


class Path:
    def __init__(self, body: Body, registers: list[Held], links: Links) -> None:
        self.body = body
        self.index = 0
        # Those of the function that is running, and then those of its callers.
        self.registers = registers
        self.callers: tuple[Caller, ...] = ()
        # By address, with SPAN between one frame and the next.
        self.slots: dict[int, Slot] = {}
        self.links = links
        # Whether it takes a branch that the verifier may know not to be taken.
        self.is_guessed = False

    @property
    def site(self) -> int:
        return site_of(self.body.number, self.index)

    def copy(self) -> "Path":
        twin = Path(self.body, self.registers.copy(), self.links.copy())
        twin.index, twin.callers, twin.is_guessed = self.index, self.callers, self.is_guessed
        twin.slots = self.slots.copy()
        return twin

    def key(self) -> tuple[object, ...]:
        """The same for two paths that can't be told apart from here on."""
        order: dict[Sum, int] = {}
        registers = [_renamed(held, order) for held in self.registers]
        slots = [
            (at, _renamed(slot.spill, order), slot.size, slot.zeros, slot.doubted)
            for at, slot in sorted(self.slots.items())
        ]
        calls = [site_of(caller.body.number, caller.at) for caller in self.callers]
        return self.site, self.is_guessed, *calls, *registers, *slots

    def enter(self, callee: Body, arguments: list[Held], helper: int = 0, turns: int = 0) -> None:
        self.callers += (Caller(self.body, self.index, helper, turns, self.is_guessed),)
        self.registers = registers_on_entry(arguments, len(self.callers)) + self.registers
        self.body, self.index = callee, 0

    def leave(self) -> Caller:
        """Goes back to the call."""
        caller, self.callers = self.callers[-1], self.callers[:-1]
        end = len(self.callers) * SPAN + HALF_SPAN
        self.slots = {at: slot for at, slot in self.slots.items() if at < end}
        self.registers = self.registers[_REGISTERS:]
        self.body, self.index = caller.body, caller.at
        return caller

    def registers_at(self, level: int) -> list[Held]:
        """Those of the function that is so many calls above the entry point."""
        start = (len(self.callers) - level) * _REGISTERS
        return self.registers[start : start + _REGISTERS]

    def keep(self, live: int) -> None:
        """Forgets the registers that have no bit in this mask."""
        for register in range(FRAME_POINTER):
            if not live >> register & 1:
                self.registers[register] = UNSEEN

    def term_of(self, held: Held) -> Term:
        if held.scalar.is_constant:
            return Term((), held.scalar.whole.signed[0])
        return held.term or self.links.new(held.scalar)

    def linked(self, held: Held) -> Held:
        """With a symbol, for its copies to share."""
        if held.term or held.scalar.is_constant or held.kind not in (NUMBER, FRAME):
            return held
        return held.with_bounds(held.scalar, self.links.new(held.scalar))

    def narrowed(self, held: Held, bounds: Scalar) -> Held:
        """With these bounds, and those of its term."""
        if held.term:
            bounds = common(bounds, self.links.bounds(held.term)) or bounds
        return held.with_bounds(bounds, None if bounds.is_constant else held.term)

    def learn(self, term: Term | None, bounds: Scalar) -> bool:
        """Bounds all that is linked to the term. False if that shows the path to be impossible."""
        symbols = self.links.learn(term, bounds) if term else set()
        for place, held in self._linked_places() if symbols else ():
            if symbols and held.term and mentions(held.term.parts, symbols):
                self.put(place, self.narrowed(held, held.scalar))
        return symbols is not None

    def tidy_links(self, unlinks_loners: bool) -> None:
        """Drops the symbols that nothing is tied to, and perhaps those that only one number is."""
        if not self.links.size:
            return
        places = self._linked_places()
        family = self.links.families([held.term for _, held in places if held.term])
        members = [family[held.term.parts[0][0]] for _, held in places if held.term]
        kept = set(members)
        counts = Counter(members) if unlinks_loners else {}
        for (place, held), own in zip(places, members, strict=True):
            if counts.get(own) == 1 and not (held.term and held.term.has_odd_step):
                symbols = {symbol for symbol, each in family.items() if each == own}
                if not self.links.knows_more(held.scalar, symbols_of([held]), symbols):
                    self.put(place, held.with_bounds(held.scalar, None))
                    kept.remove(own)
        self.links.keep({symbol for symbol, each in family.items() if each in kept})

    def loosen(self, symbols: set[int]) -> None:
        """The verifier may have learnt more of these, and so of all that is tied to them."""
        for place, held in self._tied_to(symbols):
            self.put(place, held.loosened())

    def spread_doubt(self, symbols: set[int], doubt: int) -> None:
        """The same, where the links still hold."""
        for place, held in self._tied_to(symbols):
            self.put(place, held.doubted(doubt))

    def absorb(self, other: "Path", widen: bool) -> bool:
        """Joins the other path into this one, and says whether that added anything."""
        registers, slots = self.registers.copy(), self.slots.copy()
        differing = self.links.differences(other.links)
        for register, new in enumerate(other.registers):
            old = registers[register]
            if old is not new and old != new:
                self.registers[register] = joined(old, new, widen)
                differing |= symbols_of([old, new])
        for at in (slots.keys() | other.slots.keys()) if slots != other.slots else set[int]():
            before, after = slots.get(at, EMPTY), other.slots.get(at, EMPTY)
            if before is not after and before != after:
                self.slots[at] = joined_slot(before, after, widen)
                if before.spill != after.spill or before.size != after.size:
                    differing |= symbols_of([before.spill, after.spill])
        self.loosen(differing)
        self.is_guessed = self.is_guessed and other.is_guessed
        return self.registers != registers or self.slots != slots

    def _tied_to(self, symbols: set[int]) -> list[tuple[int, Held]]:
        places = self._linked_places() if symbols else []
        if not places:
            return []
        family = self.links.families([held.term for _, held in places if held.term])
        wanted = {family.get(symbol) for symbol in symbols}
        return [(at, h) for at, h in places if h.term and family[h.term.parts[0][0]] in wanted]

    def _linked_places(self) -> list[tuple[int, Held]]:
        """A place is a slot's address, or a register's position plus a half span."""
        places = [(HALF_SPAN + at, held) for at, held in enumerate(self.registers) if held.term]
        for at, slot in self.slots.items():
            if slot.spill and slot.spill.term:
                places.append((at, slot.spill))
        return places

    def put(self, place: int, held: Held) -> None:
        slot = self.slots.get(place)
        if slot is None:
            self.registers[place - HALF_SPAN] = held
        else:
            self.slots[place] = Slot(held, slot.size, slot.zeros, slot.doubted)


def registers_on_entry(arguments: list[Held], level: int) -> list[Held]:
    registers = [UNSEEN, *arguments] + [UNSEEN] * (_REGISTERS - 1 - len(arguments))
    registers[FRAME_POINTER] = Held(FRAME, constant(0), tag=level)
    return registers


def symbols_of(values: list[Held | None]) -> set[int]:
    return {symbol for held in values if held and held.term for symbol, _ in held.term.parts}


def _renamed(held: Held | None, order: dict[Sum, int]) -> Held | None:
    """Its term gives way to a number that says which others have the same symbols."""
    if held is None or held.term is None:
        return held
    return held.with_bounds(held.scalar, Term((), order.setdefault(held.term.parts, len(order))))
