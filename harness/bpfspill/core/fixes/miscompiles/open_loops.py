"""The sign of a lost loop bound: a loop tests its counter against a bound and a changing limit.

The finished IR may keep no trace of the fault, so the sign is sought before inlining. There a test
or a step may still lie in a callee, and a counter in memory.
"""

import re
from collections import defaultdict
from functools import cache

from bpfspill.core.fixes.miscompiles.loop_code import Code, LoopCode, TooTangled, Value, definition

# Only with such a step can a test allow so many rounds that a counter's sign changes.
_LONGEST_STEP = 2
# Stands for the header of a counter that isn't a phi yet, and may belong to any of the loops.
_ANY_HEADER = -2


def has_open_ended_loop(early_ir: str) -> bool:
    functions = {each.name: each for each in map(Code, early_ir.split("\ndefine ")[1:])}
    looping = (each for each in functions.values() if each.repeated)
    try:
        return any(_Loops(each, functions).are_open_ended() for each in looping)
    except TooTangled:
        return True


class _Loops(LoopCode):
    def __init__(self, function: Code, functions: dict[str, Code]) -> None:
        super().__init__(function, functions)
        self._earlier = cache(self._a_step_earlier)
        self._ancestors = cache(self._steps_earlier)

    def are_open_ended(self) -> bool:
        # For each header, whether the limit changes in each test of one of its counters.
        tests: dict[int, list[bool]] = defaultdict(list)
        for left, right, *_ in self.operands_of("icmp (?:samesign )?[su][lg][te]"):
            for header, changes in self._as_a_test(left, right).items():
                tests[header].append(changes)
        shared = tests[_ANY_HEADER]
        together = [own if header == _ANY_HEADER else own + shared for header, own in tests.items()]
        return any(len(each) > 1 and any(each) for each in together)

    def _as_a_test(self, left: Value, right: Value) -> dict[int, bool]:
        """Nothing if it compares no counter, or one that runs from a number to a number."""
        direct = self.sources(left, right)
        if len(direct) == 1 and definition(*direct).startswith("load "):
            return {}
        sources = self.follow(direct, lambda each: self.sources(*self.choices(each)))
        found: dict[int, bool] = {}
        for source in sources if len(sources) > 1 else ():
            counter = self._counter(source)
            others = [e for e in sources if counter and counter.isdisjoint(self._ancestors(e))]
            if others:
                found |= dict.fromkeys(self._headers(counter), any(map(self.may_change, others)))
        return found

    def _counter(self, source: Value) -> set[Value]:
        """If steps lead back to it, all the phis and loads that it goes through."""
        earlier = self._ancestors(source)
        if source not in earlier:
            return set()
        cycle = {each for each in earlier if source in self._ancestors(each)}
        ways = {way for each in cycle for way in self.choices(each)} - cycle
        steps = {way for way in ways if not cycle.isdisjoint(self._before_a_step(way))}
        # A phi's other ways start the count, but memory that is also set otherwise doesn't count.
        stored = {way for each in cycle if self.loaded_from(each) for way in self.choices(each)}
        return cycle if steps and stored <= steps | cycle else set()

    def _headers(self, counter: set[Value]) -> set[int]:
        """A callee's own phis and memory don't last from one round to the next."""
        own = [name for code, name in counter if code is self.function]
        holders = {base[0] for each in counter for base, _ in self.loaded_from(each)}
        if self.function in holders or {*own} & {*self.function.parameters}:
            return {_ANY_HEADER}
        return {*map(self.function.block_of, own)}

    def _steps_earlier(self, source: Value) -> set[Value]:
        return self.follow(self._earlier(source), self._earlier)

    def _a_step_earlier(self, value: Value) -> list[Value]:
        return [each for way in self.choices(value) for each in self._before_a_step(way)]

    def _before_a_step(self, value: Value) -> list[Value]:
        """The one changing value that it is a step away from. Inlining may give a step's size."""
        changing = [*filter(self.may_change, self.sources(value))]
        if len(changing) != 1:
            return []
        sums = " ".join(d for d in map(definition, self.chain(value)) if d[:3] in ("add", "get"))
        sizes = re.findall(r", (?:i64 )?-?(\d+)", sums)
        return changing if all(int(size) <= _LONGEST_STEP for size in sizes) else []
