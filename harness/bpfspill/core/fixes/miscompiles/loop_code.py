"""The code that a function repeats, and where the values in it come from.

It reads IR as text, since parsing it would slow every build.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property

from bpfspill.system.graphs import closure

_NAME = r'(?:[-\w.$]+|"[^"\n]*")'
_LOCAL = f"%{_NAME}"
# What these make of a counter also changes by the same amount in each round.
_LINEAR = (
    *("add ", "sub ", "or ", "xor ", "mul ", "shl ", "freeze "),
    *("sext ", "zext ", "trunc ", "ptrtoint ", "inttoptr "),
)
_POINTER = r", ptr (.*?), align "
# These are compiled on import, while bpfspill-cc still waits for clang.
_VALUE = re.compile(_LOCAL)
_BLOCK = re.compile(rf"\n\n({_NAME}): +; preds = (.*)")
_DEFINITION = re.compile(rf"\n  ({_LOCAL}) = (.*)")
_ORDERED = re.compile(r" = icmp (?:samesign )?[su][lg][te] (.*)")
_INCOMING = re.compile(rf"\[ ({_LOCAL}), ({_LOCAL}) ]")
_LOAD = re.compile(rf"load [^ ]+{_POINTER}")
_STORE = re.compile(rf"\n  store [^ ]+ ({_LOCAL}){_POINTER}")
_TRIMMINGS = re.compile(r" inbounds| nuw| nusw|, align .*|, !.*")
# How many loads and offsets behind a pointer are compared.
_ADDRESS_DEPTH = 6
# Beyond so many visits of values, another run of the optimiser is the quicker way to an answer.
_MOST_VISITS = 25_000


class TooTangled(Exception):
    pass


def repeated(function: str) -> str:
    """Its text from the first block that a jump goes back to, up to the last such jump."""
    blocks = [*_BLOCK.finditer(function)]
    starts = {f"%{block[1]}": block.start() for block in blocks}
    jumps = ((starts.get(p, 0), each.start()) for each in blocks for p in each[2].split(", "))
    back = [(source, target) for source, target in jumps if target <= source]
    return function[back[0][1] : function.find("\n\n", max(back)[0] + 1)] if back else ""


class LoopCode:
    """A value is its name, with the %. One that isn't defined here is fixed while the loops run."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._visits = 0
        self.choices, self._terms = cache(self._choices_of), cache(self._terms_of)

    @cached_property
    def definitions(self) -> dict[str, str]:
        return dict(_DEFINITION.findall(self.text))

    def follow(self, starts: Iterable[str], on: Callable[[str], Iterable[str]]) -> set[str]:
        """All that they lead to. Raises TooTangled once that has taken too long."""

        def visit(value: str) -> list[str]:
            following = [*on(value)]
            self._visits += 1 + len(following)
            if self._visits > _MOST_VISITS:
                raise TooTangled
            return following

        return closure(starts, visit)

    def ordered_compares(self) -> Iterator[list[str]]:
        """The values in each."""
        return map(_VALUE.findall, _ORDERED.findall(self.text))

    def block_of(self, value: str) -> str:
        start = self.text.rfind("\n\n", 0, self.text.find(f"\n  {value} = ")) + 2
        return f"%{self.text[start : self.text.find(': ', start)]}"

    def blocks_behind(self, phi: str, values: set[str]) -> set[str]:
        """Those on the way back to the phi from where it gets one of the values."""
        header = self.block_of(phi)
        ways = _INCOMING.findall(self.definitions[phi])
        starts = [header, *(block for value, block in ways if value in values)]
        return self.follow(starts, lambda b: [] if b == header else self._predecessors.get(b, []))

    @cached_property
    def _predecessors(self) -> dict[str, list[str]]:
        return {f"%{label}": rest.split(", ") for label, rest in _BLOCK.findall(self.text)}

    def may_change(self, value: str) -> bool:
        """A select of two numbers doesn't count, as unswitching can make either of it."""
        text = self.definitions.get(value, "")
        return bool(self.choices(value) if text.startswith("select ") else text)

    def chain(self, *values: str) -> set[str]:
        """The values, and all that they are sums of."""
        return self.follow(values, self._terms)

    def sources(self, *values: str) -> set[str]:
        """Where their chains end."""
        return {each for each in self.chain(*values) if not self._terms(each)}

    def is_load(self, value: str) -> bool:
        return self.definitions.get(value, "").startswith("load ")

    def _choices_of(self, value: str) -> list[str]:
        """What a phi or a select picks among, or what the loops store where a load reads."""
        text = self.definitions.get(value, "")
        if text.startswith("phi "):
            return [each for each, _ in _INCOMING.findall(text)]
        if text.startswith("select "):
            return _VALUE.findall(text.partition(", ")[2])
        pointer = _LOAD.match(text)
        return self._stores.get(self._address(pointer[1]), []) if pointer else []

    @cached_property
    def _stores(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for stored, pointer in _STORE.findall(self.text):
            found.setdefault(self._address(pointer), []).append(stored)
        return found

    def _address(self, pointer: str, depth: int = _ADDRESS_DEPTH) -> str:
        """The pointer written out, so that two that are computed alike are equal."""
        text = _TRIMMINGS.sub("", self.definitions.get(pointer, ""))
        if not (depth and text.startswith(("load ", "getelementptr "))):
            return pointer
        return _VALUE.sub(lambda each: f"({self._address(each[0], depth - 1)})", text)

    def _terms_of(self, value: str) -> list[str]:
        text = self.definitions.get(value, "")
        if text.startswith("getelementptr "):
            return _VALUE.findall(text.partition(", ptr ")[2])
        return _VALUE.findall(text) if text.startswith(_LINEAR) else []
