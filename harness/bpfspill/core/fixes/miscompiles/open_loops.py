"""The sign of a lost loop bound: a loop tests its counter against a bound and a changing limit.

The finished IR may keep no trace of the fault, so the sign is sought in each function as the loop
passes get it. There a counter may still be in memory.
"""

import re
from collections import defaultdict
from functools import cache

from bpfspill.core.fixes.miscompiles.loop_code import LoopCode, TooTangled, repeated

# Only with such a step can a test allow so many rounds that a counter's sign changes.
_LONGEST_STEP = 2
# Stands for the header of a counter in memory, which may belong to any of the loops.
_ANY_HEADER = ""
_ADDED = re.compile(r", (?:i64 )?-?(\d+)")


def has_open_ended_loop(early_ir: str) -> bool:
    functions = early_ir.split("\ndefine ")[1:]
    try:
        return any(_Loops(repeated(each)).are_open_ended() for each in functions)
    except TooTangled:
        return True


class _Loops(LoopCode):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._earlier = cache(self._a_step_earlier)
        self._ancestors = cache(self._steps_earlier)
        self._behind = cache(lambda value: self.sources(*self.choices(value)))

    def are_open_ended(self) -> bool:
        # For each header, whether the limit changes in each test of one of its counters.
        tests: dict[str, list[bool]] = defaultdict(list)
        compares = [*self.ordered_compares()]
        for values in compares if len(compares) > 1 else ():
            for header, changes in self._as_a_test(values).items():
                tests[header].append(changes)
        shared = tests[_ANY_HEADER]
        together = [own if header == _ANY_HEADER else own + shared for header, own in tests.items()]
        return any(len(each) > 1 and any(each) for each in together)

    def _as_a_test(self, compared: list[str]) -> dict[str, bool]:
        """Nothing if it compares no counter, or one that runs from a number to a number."""
        direct = self.sources(*compared)
        if len(direct) == 1 and self.is_load(*direct):
            return {}
        sources = self.follow(direct, self._behind)
        found: dict[str, bool] = {}
        for counter in filter(None, map(self._counter, sources if len(sources) > 1 else ())):
            if others := [each for each in sources if counter.isdisjoint(self._ancestors(each))]:
                is_in_memory = any(map(self.is_load, counter))
                headers = [_ANY_HEADER] if is_in_memory else map(self.block_of, counter)
                found |= dict.fromkeys(headers, self._change_beside(counter, others))
        return found

    def _change_beside(self, counter: set[str], others: list[str]) -> bool:
        """Whether one of the others is computed in the counter's own loop."""
        blocks = {self.block_of(each) for each in others if self.may_change(each)}
        for phi in (each for each in counter if self.definitions[each].startswith("phi ")):
            ways = {way for way in self.choices(phi) if counter & {*self._before_a_step(way)}}
            blocks &= self.blocks_behind(phi, ways) if blocks else blocks
        return bool(blocks)

    def _counter(self, source: str) -> set[str]:
        """If steps lead back to it, all the phis and loads that it goes through."""
        earlier = self._ancestors(source)
        if source not in earlier:
            return set()
        cycle = {each for each in earlier if source in self._ancestors(each)}
        ways = {way for each in cycle for way in self.choices(each)} - cycle
        steps = {way for way in ways if not cycle.isdisjoint(self._before_a_step(way))}
        # A phi's other ways start the count, but memory that is also set otherwise doesn't count.
        stored = {way for each in filter(self.is_load, cycle) for way in self.choices(each)}
        return cycle if steps and stored <= steps | cycle else set()

    def _steps_earlier(self, source: str) -> set[str]:
        return self.follow(self._earlier(source), self._earlier)

    def _a_step_earlier(self, value: str) -> list[str]:
        return [each for way in self.choices(value) for each in self._before_a_step(way)]

    def _before_a_step(self, value: str) -> list[str]:
        """The one changing value that it is a short step away from, if there is one."""
        changing = [*filter(self.may_change, self.sources(value))]
        if len(changing) != 1:
            return []
        chain = (self.definitions.get(each, "") for each in self.chain(value))
        sums = " ".join(each for each in chain if each.startswith(("add ", "getelementptr ")))
        sizes = _ADDED.findall(sums)
        return changing if all(int(size) <= _LONGEST_STEP for size in sizes) else []
