"""The toolchains that lie between two others."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Protocol

from bpfspill.core.triage.trials import Trial
from bpfspill.llvm.toolchains import store
from bpfspill.system.errors import ToolchainError


class Line(Protocol):
    # What kept the line from being whole.
    notes: list[str]

    def between(self, one: Trial, other: Trial) -> Iterator[str]:
        """Specs, best first. The next is asked for only if the last one can't be tested."""

    def landmarks(self, one: Trial, other: Trial) -> list[str]:
        """What a search for every flip must test, in order from `one`."""

    def out_of_reach(self, one: Trial, other: Trial) -> list[str]:
        """The major releases in between that can't be had."""


class ListedLine:
    """The user's own list, in its order."""

    def __init__(self, specs: Sequence[str]) -> None:
        self.specs = list(specs)
        self.notes: list[str] = []

    def between(self, one: Trial, other: Trial) -> Iterator[str]:
        return _middle_first(self.landmarks(one, other))

    def landmarks(self, one: Trial, other: Trial) -> list[str]:
        start, end = self.specs.index(one.spec), self.specs.index(other.spec)
        return self.specs[start : end : 1 if start < end else -1][1:]

    def out_of_reach(self, one: Trial, other: Trial) -> list[str]:
        return []


class ReleaseLine:
    """Every release, in the order of versions. A local build stands where its version does."""

    def __init__(self, fetch: bool) -> None:
        self.fetch = fetch
        self.notes: list[str] = []

    def between(self, one: Trial, other: Trial) -> Iterator[str]:
        """Majors and then patch levels; of each, what is installed before what must be fetched."""
        majors = _majors(one, other)
        present = _of_majors(store.installed(), majors)
        yield from _middle_first(present)
        absent = [major for major in majors if major not in present]
        yield from _middle_first(_of_majors(self._offered, absent) if absent else [])
        yield from _middle_first(installed := _patches(store.installed(), one, other))
        patches = [v for v in _patches(self._offered, one, other) if v not in installed]
        if _version(one)[0] == _version(other)[0]:
            yield from _middle_first(patches)
        else:
            # Behaviour nearly always changes with the major, and the two nearest to it prove that.
            newer = str(max(_version(one), _version(other))[0])
            yield from reversed([v for v in patches if not store.matches(v, newer)])
            yield from (v for v in patches if store.matches(v, newer))

    def landmarks(self, one: Trial, other: Trial) -> list[str]:
        return _of_majors([*store.installed(), *self._offered], _majors(one, other))

    def out_of_reach(self, one: Trial, other: Trial) -> list[str]:
        reached = self.landmarks(one, other)
        return [major for major in _majors(one, other) if major not in reached]

    @cached_property
    def _offered(self) -> list[str]:
        offered, reason = [], ""
        if self.fetch:
            from bpfspill.llvm.toolchains import conda_forge

            try:
                offered = [offer.version for offer in conda_forge.offers()]
                reason = ": the channel offers none"
            except ToolchainError as error:
                reason = f": {error}"
        if not offered:
            self.notes.append(f"Only installed releases were tested{reason}.")
        return offered


def _version(trial: Trial) -> tuple[int, ...]:
    assert trial.toolchain
    return store.version_key(trial.toolchain.version)


def _majors(one: Trial, other: Trial) -> list[str]:
    start, end = _version(one)[0], _version(other)[0]
    return [str(major) for major in range(start, end, 1 if start < end else -1)][1:]


def _of_majors(versions: Sequence[str], majors: Sequence[str]) -> list[str]:
    """The majors that have a version here."""
    return [major for major in majors if any(store.matches(v, major) for v in versions)]


def _patches(versions: Sequence[str], one: Trial, other: Trial) -> list[str]:
    """The versions in between that share a major with either end, oldest first."""
    low, high = sorted((_version(one), _version(other)))
    keys = {version: store.version_key(version) for version in versions}
    return [v for v, key in keys.items() if low < key < high and key[0] in (low[0], high[0])]


def _middle_first(specs: Sequence[str]) -> Iterator[str]:
    middle = (len(specs) - 1) / 2
    return (specs[at] for at in sorted(range(len(specs)), key=lambda at: abs(at - middle)))
