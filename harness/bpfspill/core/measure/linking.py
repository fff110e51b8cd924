"""Lets call chains cross the files of one run.

A run doesn't say which objects are linked together. So a call goes to a global function of any
compile that could be linked with the caller's, and of those to the ones most like it.
"""

import os
from collections import defaultdict
from collections.abc import Sequence

from bpfspill.core.faults import Kind
from bpfspill.core.measure.stack_results import Compile, StackResults
from bpfspill.core.uses import FunctionUse
from bpfspill.core.verifier.chains import with_chains
from bpfspill.core.verifier.kernels import Linux
from bpfspill.llvm.arguments import Arguments


def linked(found: StackResults, linux: Linux) -> StackResults:
    """The results with every chain added up anew, as this kernel does it."""
    objects = [[result.use for result in results] for results in found.compiles.values()]
    linker = _Linker(list(found.compiles), objects)
    objects = [[linker.resolved(at, use) for use in uses] for at, uses in enumerate(objects)]
    judged = with_chains(objects, found.limit, linux, linker.definitions)
    return found.with_uses(judged)._replace(linux=linux)


class _Linker:
    """Compiles are named by their position."""

    def __init__(self, compiles: list[Compile], objects: Sequence[Sequence[FunctionUse]]) -> None:
        self._compiles = compiles
        self._strong: list[set[str]] = []
        self._weak: list[set[str]] = []
        self._defining: dict[str, list[int]] = defaultdict(list)
        self._found: dict[tuple[int, str], list[int]] = {}
        for at, uses in enumerate(objects):
            exported = [use for use in uses if use.depth and use.calls.is_global]
            self._strong.append({use.name for use in exported if not use.calls.is_weak})
            self._weak.append({use.name for use in exported if use.calls.is_weak})
            for use in exported:
                self._defining[use.name].append(at)

    def definitions(self, at: int, name: str) -> list[int]:
        """A weak function of the caller's own gives way only to a strong one."""
        if (at, name) not in self._found:
            defining = self._defining.get(name, [])
            if name in self._weak[at]:
                defining = [other for other in defining if name in self._strong[other]]
            ranks = {o: self._likeness(at, o) for o in defining if self._can_link(at, o)}
            best = max(ranks.values(), default=None)
            self._found[at, name] = [other for other in ranks if ranks[other] == best]
        return self._found[at, name]

    def resolved(self, at: int, use: FunctionUse) -> FunctionUse:
        """A library function that the source itself calls, and another file defines, is its own."""
        supplied = [
            fault
            for fault in use.findings
            if fault.kind == Kind.SILENT_CALL
            and fault.callee in use.calls.declared
            and self.definitions(at, fault.callee)
        ]
        return use.with_faults(*(f for f in use.findings if f not in supplied)) if supplied else use

    def _can_link(self, at: int, other: int) -> bool:
        a, b = self._compiles[at], self._compiles[other]
        if a.path is None or b.path is None or a.path == b.path:
            return False
        if a.llvm and b.llvm:
            setups = [
                (c.llvm, c.chosen_cpu, c.fix, Arguments(c.flags).is_big_endian) for c in (a, b)
            ]
            if setups[0] != setups[1]:
                return False
        return self._strong[at].isdisjoint(self._strong[other])

    def _likeness(self, at: int, other: int) -> tuple[int, int]:
        """The nearest folder counts first, and then the nearest flags."""
        a, b = self._compiles[at], self._compiles[other]
        folder = os.path.commonpath([each.path.absolute() for each in (a, b) if each.path])
        return len(folder), -len(set(a.flags).symmetric_difference(b.flags))
