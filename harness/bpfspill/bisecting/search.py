"""Narrows a change down to two toolchains with nothing testable between them."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from bpfspill.bisecting.lines import Line
from bpfspill.core.triage.trials import Trial, Trials


class Boundary(NamedTuple):
    before: Trial
    after: Trial
    # What lies between them and couldn't be tested.
    untested: tuple[str, ...]


class Search(NamedTuple):
    line: Line
    trials: Trials
    # What is compared between toolchains; None if the trial tells nothing.
    state: Callable[[Trial], object]

    def boundaries(self, one: Trial, other: Trial) -> Iterator[Boundary]:
        """In order from `one`. A stretch whose ends are alike is taken to hold none."""
        if self.state(one) == self.state(other):
            return
        untested = []
        for spec in self.line.between(one, other):
            middle = self.trials[spec]
            if self.state(middle) is not None:
                yield from self.boundaries(one, middle)
                yield from self.boundaries(middle, other)
                return
            untested.append(middle.name)
        yield Boundary(one, other, (*untested, *self.line.out_of_reach(one, other)))

    def all_boundaries(self, one: Trial, other: Trial) -> Iterator[Boundary]:
        stops = [one, *(self.trials[spec] for spec in self.line.landmarks(one, other)), other]
        for left, right in pairwise(stop for stop in stops if self.state(stop) is not None):
            yield from self.boundaries(left, right)
