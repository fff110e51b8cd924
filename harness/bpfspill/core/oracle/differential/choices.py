"""Chooses the values that enter a function, and learns from run to run which get far."""

import re
from random import Random
from typing import NamedTuple

from bpfspill.core.inputs.generator.integers import Int, draw_integer
from bpfspill.core.oracle.reference.environment import Site
from bpfspill.core.oracle.reference.storage import Storage
from bpfspill.core.oracle.reference.values import has_members, ones
from bpfspill.core.verifier.helpers import PACKET_FIELDS
from bpfspill.llvm.formats.ir import Function

# As in the kernel: every byte of such a pointer matters, and a packet's IP header is aligned.
_FIRST_POINTER = 0xFFFF_8880_9000_0000
_POINTER_SPACING = 1 << 32
_PACKET = 0x1000_0002
_PACKET_LENGTHS = (1500, 1500, 1500, 128, 60, 14)
_CONSTANT = re.compile(r"(?:\bi[0-9]+|,) (-?[0-9]{1,39})\b(?! x)")
# A value that goes through these into an inttoptr is an address.
_KEEPING_ADDRESSES = ("zext", "phi", "select", "freeze")
_FARTHEST_USE = 3


class Key(NamedTuple):
    site: Site
    # How many values the site has given before in this run.
    turn: int


class Choice(NamedTuple):
    key: Key
    value: int
    bits: int
    # Where it lies, if it is the content of memory.
    storage: Storage | None = None
    offset: int = 0


class Chooser:
    """One for all the runs of a function."""

    def __init__(self, seed: str) -> None:
        self.rng = Random(seed)
        # Whether this run's globals hold chosen values, and not those that they start with.
        self.sets_globals = False
        # Whether this run favours the values that earlier runs did well with.
        self.reuses = True
        # The values that are known to turn a branch.
        self.turning: dict[Site, list[int]] = {}
        # The value after which a run met the most other sites, and their number.
        self._farthest: dict[Site, tuple[int, int]] = {}
        self._pointers: dict[Key, int] = {}
        self._constants: dict[Function, list[int]] = {}
        self._addresses: dict[Site, bool] = {}

    def choose(self, key: Key, bits: int, offset: int | None, is_answer: bool) -> int:
        """`offset` is where it is loaded from, if it is."""
        site, rng = key.site, self.rng
        if offset is not None and has_members(site.type):
            # What a copy reads. Its fields' types aren't known, so some copies get only 0 and 1.
            return rng.getrandbits(bits) & ones(bits) // (1 if rng.randrange(4) else 255)
        if bits in (32, 64) and self._is_address(site):
            return self._address(key, bits, offset)
        roll = rng.random() if self.reuses else 1
        if roll < 0.4 and site in self._farthest and not key.turn:
            value = self._farthest[site][0]
        elif roll < 0.65 and site in self.turning:
            value = rng.choice(self.turning[site])
        elif site.promise.ranges:
            first, count = rng.choice(site.promise.ranges)
            value = first + rng.choice((0, count - 1, rng.randrange(count or 1)))
        elif rng.random() < (0.4 if is_answer else 0.1):
            value = 0
        elif rng.random() < 0.25:
            value = rng.choice(self._constants_of(site.function)) + rng.choice((0, 0, 1, -1))
        elif rng.random() < 0.2:
            value = -1 - draw_integer(rng, Int(bits, False), large=False)
        else:
            value = draw_integer(rng, Int(bits, False))
        return value & ones(bits)

    def learn(self, choices: list[Choice]) -> None:
        """From a run that reached its end."""
        later: set[Site] = set()
        for (site, turn), value, *_ in reversed(choices):
            if not turn and len(later) > self._farthest.get(site, (0, 0))[1]:
                self._farthest[site] = value, len(later)
            later.add(site)

    def _is_address(self, site: Site) -> bool:
        if site not in self._addresses:
            # A load in inline asm may have a narrower type than the asm's result.
            made = site.function.definition(site.name)
            is_pointer = "pointer" in (site.type.kind, made and made.type.kind)
            self._addresses[site] = is_pointer or _becomes_pointer(site.function, site.name)
        return self._addresses[site]

    def _address(self, key: Key, bits: int, offset: int | None) -> int:
        if bits == 64:
            # One that no other choice has, and that is the same in every run.
            new = _FIRST_POINTER + _POINTER_SPACING * len(self._pointers)
            return self._pointers.setdefault(key, new)
        is_end = PACKET_FIELDS.get((offset or 0) % 4096) == "data_end"
        return _PACKET + is_end * self.rng.choice(_PACKET_LENGTHS)

    def _constants_of(self, function: Function) -> list[int]:
        if function not in self._constants:
            texts = (each.text for each in function.instructions if each.opcode != "getelementptr")
            found = dict.fromkeys(_CONSTANT.findall("\n".join(texts)))
            self._constants[function] = [*map(int, found)] or [0]
        return self._constants[function]


def _becomes_pointer(function: Function, name: str, steps: int = _FARTHEST_USE) -> bool:
    return any(
        user.opcode == "inttoptr"
        or (
            steps > 0
            and user.opcode in _KEEPING_ADDRESSES
            and _becomes_pointer(function, user.result, steps - 1)
        )
        for user in function.users(name)
    )
