"""Walks whole programs from their entry points, as the verifier does.

That settles what no function shows alone: whether an index or a size that varies stays inside the
frame, and whether a trap or another fault is reached. It costs more than following one frame, so
only the programs that lead to such a question are walked.

The paths are first joined, which finds what they all have in common. Where that leaves a doubt,
they are followed one by one.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

from bpfspill.core.verifier.following import Followed
from bpfspill.core.verifier.helpers import TRAP
from bpfspill.core.verifier.kernels import GLOBALS_ARE_CHECKED_LAZILY, SHARPER_BOUNDS, Linux
from bpfspill.core.verifier.paths.explorer import ALL_PATHS, JOINED, SURE_PATHS, Explorer
from bpfspill.core.verifier.paths.findings import Findings
from bpfspill.core.verifier.program import Body, Program
from bpfspill.core.verifier.trace import TRAPS, site_of, split_site
from bpfspill.system.graphs import closure

# A site and a reason.
_Key = tuple[int, int]


def settle_open_questions(
    program: Program, walked: Sequence[Followed], targets: dict[int, int], linux: Linux
) -> None:
    """A fault goes to the entry point, unless a function has it already."""
    walks = _Walks(program, walked, targets)
    for each in walked:
        for key in list(each.trace.suspects):
            first = _first_kernel(partial(walks.never_meets, each.body, key), linux)
            if first == linux:
                del each.trace.suspects[key]
            elif first:
                each.lifted_in[key] = first
    known = {key for each in walked for key in each.trace.suspects}
    entries = walks.entries(walks.wanted)
    for body in entries:
        entry, found = walks.by_number[body.number], walks.judged(body, linux)
        entry.undecided |= found.undecided
        if any(each.certain for each in found.refusals.values()) and walks.is_unused(body, linux):
            continue
        for number, depth in found.depths.items():
            walks.by_number[number].least = max(walks.by_number[number].least, depth)
        for key, refusal in found.refusals.items():
            if refusal.certain and key not in known:
                entry.trace.suspects[key] = refusal
                if first := _first_kernel(partial(walks.passes, body, key), linux):
                    entry.lifted_in[key] = first
    judged = [walks.judged(body, linux) for body in entries]
    if any(each.ran_out for each in judged):
        reached = {site for each in judged for site in each.reached}
        for followed in walked:
            followed.undecided |= followed.open_sites - reached


def _first_kernel(holds: Callable[[Linux], bool], linux: Linux) -> Linux | None:
    """From which one on it holds. Mostly it holds for none, which the newest shows."""
    first = None
    for kernel in sorted({linux, *(each for each in SHARPER_BOUNDS if each > linux)}, reverse=True):
        if not holds(kernel):
            break
        first = kernel
    return first


class _Walks:
    def __init__(
        self, program: Program, walked: Sequence[Followed], targets: dict[int, int]
    ) -> None:
        self._program, self._targets = program, targets
        self.by_number = {each.body.number: each for each in walked}
        self._deferred = 0
        for each in walked:
            self._deferred |= each.trace.deferred
        open_ = {each.body.number for each in walked if _is_open(program, each)}
        self.wanted = _with_callers(program, open_)
        self.judged, self._explored = cache(self._judge), cache(self._explore)

    def entries(self, numbers: frozenset[int]) -> list[Body]:
        bodies = filter(None, map(self._program.body, sorted(numbers)))
        return [b for b in bodies if _is_entry(self._program, b) or self._deferred >> b.number & 1]

    def passes(self, entry: Body, key: _Key, linux: Linux) -> bool:
        return key not in self.judged(entry, linux).refusals

    def never_meets(self, body: Body, key: _Key, linux: Linux) -> bool:
        """Whether the fault of one function lies on no path that the verifier takes to it."""
        entries = self.entries(_with_callers(self._program, {body.number}))
        # A walk doesn't enter a global function, where the fault may lie.
        holders = self.entries(_with_callers(self._program, {split_site(key[0])[0]}))
        if any(map(self._program.has_unknown_arguments, {*holders} - {*entries})):
            return False
        found = (self._explored(entry, linux, ALL_PATHS) for entry in entries)
        return bool(entries) and all(each.rules_out(*key) for each in found)

    def is_unused(self, body: Body, linux: Linux) -> bool:
        """Whether it is a global function that the verifier skips, as only dead code calls it."""
        callers = [each for each in self._program.bodies if body.number in each.callees.values()]
        return (
            linux >= GLOBALS_ARE_CHECKED_LAZILY
            and bool(callers)
            and all(
                self.never_meets(caller, (site_of(caller.number, index), TRAPS), linux)
                for caller in callers
                for index, callee in caller.callees.items()
                if callee == body.number
            )
        )

    def _judge(self, entry: Body, linux: Linux) -> Findings:
        found = self._explore(entry, linux, JOINED)
        depths = [*found.depths.items(), *found.loose_depths.items()]
        if not found.is_in_doubt and all(self.by_number[n].covers(depth) for n, depth in depths):
            return found
        is_refused = any(each.certain for each in found.refusals.values())
        paths = self._explored(entry, linux, ALL_PATHS if is_refused else SURE_PATHS)
        found.correct_by(paths)
        return found

    def _explore(self, entry: Body, linux: Linux, care: int) -> Findings:
        explorer = Explorer(self._program, linux, care, self.wanted, self._targets)
        return explorer.explore(entry, self._asked(entry))

    def _asked(self, entry: Body) -> list[int]:
        """Its instructions that are in question, or may run code that is."""
        followed = self.by_number[entry.number]
        sites = [*followed.open_sites, *(site for site, _ in followed.trace.suspects)]
        own = [index for number, index in map(split_site, sites) if number == entry.number]
        calls = [i for i in entry.outline.calls if site_of(entry.number, i) in self._targets]
        return [*own, *calls, *entry.callees]


def _is_open(program: Program, followed: Followed) -> bool:
    return bool(followed.open_sites) or TRAP in map(program.name, followed.body.callees.values())


def _is_entry(program: Program, body: Body) -> bool:
    return not body.is_called or program.is_verified_apart(body)


def _with_callers(program: Program, numbers: set[int]) -> frozenset[int]:
    callers: dict[int, list[int]] = {}
    for body in program.bodies if numbers else ():
        for number in (*body.callees.values(), *body.addresses.values()):
            callers.setdefault(number, []).append(body.number)

    def above(number: int) -> list[int]:
        callee = program.body(number)
        return callers.get(number, []) if callee and not _is_entry(program, callee) else []

    return frozenset(closure(numbers, above))
