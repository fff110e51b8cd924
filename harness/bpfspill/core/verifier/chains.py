"""Adds up the stack along calls, and says which chains a kernel refuses.

The verifier checks the limit first, and only then makes room for a `may_goto` or an inlined
`bpf_loop`. So those bytes are part of a chain's depth, and never put it over the limit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.uses import Chain, FunctionUse
from bpfspill.core.verifier import kernels
from bpfspill.core.verifier.kernels import TAIL_CALL_LIMIT, Linux, frame_bytes

# Given an object's position and a name, the positions of the other objects that may define it.
Elsewhere = Callable[[int, str], Iterable[int]]


class _Node(NamedTuple):
    use: FunctionUse
    # Each run of functions that it starts. All but the last of a run only lend their frames.
    routes: list[list[int]]
    missing: list[str]


class _Sum(NamedTuple):
    chain: Chain
    # What it adds to a caller's stretch of static functions, and the longest stretch in it.
    static_frames: int
    longest_stretch: int
    # As `chain.under_tail_call`, but 0 where the only tail calls are the function's own.
    beneath_tail_call: int | None
    # Whether any function that is loaded with it may have one.
    has_may_goto: bool


def with_chains(
    objects: Sequence[Sequence[FunctionUse]],
    limit: int,
    linux: Linux,
    elsewhere: Elsewhere = lambda position, name: (),
) -> list[list[FunctionUse]]:
    """Sets each function's chain anew. A fault goes to the function where the chain starts."""
    graph = _Graph(objects, elsewhere)
    called = {number for node in graph.nodes for route in node.routes for number in route}
    judged = []
    for number, (use, _, _) in enumerate(graph.nodes):
        chain = graph.sum(number, linux).chain
        faults = [fault for fault in use.findings if not fault.kind.is_of_chain]
        if chain.has_calls and (number not in called or use.calls.starts_chain or chain.recursive):
            faults += _faults(graph, number, limit, linux)
        if use.calls.is_callback and graph.sum(number, linux).beneath_tail_call is not None:
            what = "it is a callback and leads to a tail call, which Linux refuses from 7.3 on"
            faults.append(Fault(Kind.TAIL_CALL_IN_CALLBACK, use.name, what, use.file, use.line))
        if tuple(faults) != use.findings:
            use = use.with_faults(*faults)
        judged.append(use._replace(chain=chain))
    remaining = iter(judged)
    return [[next(remaining) if use.depth else use for use in uses] for uses in objects]


def chain_headroom(chain: Chain, limit: int) -> int:
    if chain.under_tail_call is None:
        return limit - chain.checked
    return min(limit - chain.checked, TAIL_CALL_LIMIT - chain.under_tail_call)


def _faults(graph: "_Graph", number: int, limit: int, linux: Linux) -> Iterator[Fault]:
    use = graph.nodes[number].use
    for rule, message in _broken_rules(graph, number, limit, linux).items():
        later = (each for each in kernels.TURNING_POINTS if each > linux)
        lifts = next((k for k in later if rule not in _broken_rules(graph, number, limit, k)), None)
        kind = Kind.TOO_MANY_FRAMES if rule == "frames" else Kind.CALL_CHAIN
        fault = Fault(kind, use.name, message, use.file, use.line)
        yield kernels.until(lifts, fault) if lifts else fault


def _broken_rules(graph: "_Graph", number: int, limit: int, linux: Linux) -> dict[str, str]:
    """Unlike the compiler, the kernel takes a depth of just the limit."""
    total = graph.sum(number, linux)
    chain, broken = total.chain, {}
    if chain.recursive:
        broken["recursion"] = "it reaches a recursive call, so its stack has no bound"
    if chain.checked > limit:
        broken["depth"] = (
            f"the calls {' > '.join(chain.functions)} need {chain.checked} bytes of {limit}"
        )
    if (chain.under_tail_call or 0) >= TAIL_CALL_LIMIT:
        broken["tail call"] = (
            f"a tail call is made on top of {chain.under_tail_call} bytes of callers' frames, "
            f"which must stay under {TAIL_CALL_LIMIT}"
        )
    restarts = linux >= kernels.GLOBAL_CALLS_RESTART_FRAMES
    frames = max(total.longest_stretch, 0 if restarts else chain.frames)
    most = kernels.most_frames(linux)
    if frames > most:
        broken["frames"] = f"its calls go {frames} frames deep, and the kernel allows {most}"
    return broken


class _Graph:
    """The functions that have code, numbered in the order of their objects."""

    def __init__(self, objects: Sequence[Sequence[FunctionUse]], elsewhere: Elsewhere) -> None:
        members = [(at, use) for at, uses in enumerate(objects) for use in uses if use.depth]
        numbers = {(at, use.name): number for number, (at, use) in enumerate(members)}

        def definitions(at: int, name: str) -> list[int]:
            own = numbers.get((at, name))
            if own is not None and not members[own][1].calls.is_weak:
                return [own]
            others = [numbers[each, name] for each in elsewhere(at, name)]
            return others if own is None else [own, *others]

        def defers(number: int, seen: set[int]) -> bool:
            """Whether it sets the callback that it is given, itself or in a callee."""
            at, use = members[number]
            seen.add(number)
            names = use.calls.callees + use.calls.undefined
            callees = (n for name in names for n in definitions(at, name) if n not in seen)
            return use.calls.defers_argument or any(defers(each, seen) for each in callees)

        self.nodes: list[_Node] = []
        for at, use in members:
            later = {
                callback
                for receiver, callback in use.calls.handed
                if any(defers(number, set()) for number in definitions(at, receiver))
            }
            needed = [n for n in use.calls.callees + use.calls.undefined if n not in later]
            found = {name: definitions(at, name) for name in (*needed, *use.calls.presumed_kfuncs)}
            routes = [[number] for each in found.values() for number in each]
            for route in use.calls.routes:
                if all((at, name) in numbers for name in route):
                    routes.append([numbers[at, name] for name in route])
            self.nodes.append(_Node(use, routes, [name for name in needed if not found[name]]))
        self._has_may_goto = any(use.calls.has_may_goto for _, use in members)
        self._order = list(self._callees_first())
        self._sums: dict[tuple[Linux, bool], dict[int, _Sum]] = {}

    def sum(self, number: int, linux: Linux) -> _Sum:
        total = self._all_sums(linux, False)[number]
        may_be_private = self.nodes[number].use.calls.may_have_private_stack
        if linux >= kernels.PRIVATE_STACKS and may_be_private and total.beneath_tail_call is None:
            shared = self._all_sums(linux, True)[number].chain
            total = total._replace(chain=total.chain._replace(checked=shared.checked))
        if linux >= kernels.SHARED_MAY_GOTO and total.has_may_goto:
            depth = total.chain.depth + kernels.may_goto_bytes(linux)
            total = total._replace(chain=total.chain._replace(depth=depth))
        return total

    def _all_sums(self, linux: Linux, is_private: bool) -> dict[int, _Sum]:
        if (linux, is_private) not in self._sums:
            sums = self._sums[linux, is_private] = {}
            for number in self._order:
                node = self.nodes[number]
                below = []
                for *through, last in node.routes:
                    if last in sums:
                        total = sums[last]
                        for each in reversed(through):
                            total = self._added(each, [total], linux, is_private)
                        below.append(total)
                total = self._added(number, below, linux, is_private)
                if len(below) < len(node.routes):
                    total = total._replace(chain=total.chain._replace(recursive=True))
                sums[number] = total
        return self._sums[linux, is_private]

    def _added(self, number: int, below: list[_Sum], linux: Linux, is_private: bool) -> _Sum:
        """A function's own frame, with the chains that it calls."""
        use, _, missing = self.nodes[number]
        calls, charged = use.calls, use.depth.charged if use.depth else 0
        own = frame_bytes(charged, linux)
        taken = frame_bytes(charged + kernels.added_bytes(calls, linux), linux)
        checked = 0 if is_private and own >= kernels.LEAST_PRIVATE_FRAME else own
        chains = [each.chain for each in below]
        deepest = max(chains, key=lambda chain: (chain.checked, chain.depth), default=Chain(0, ()))
        tails = [each.beneath_tail_call for each in below if each.beneath_tail_call is not None]
        under_tail_call = own + max(tails) if tails else None
        chain = Chain(
            depth=taken + max((chain.depth for chain in chains), default=0),
            functions=(use.name, *deepest.functions),
            frames=1 + max((chain.frames for chain in chains), default=0),
            under_tail_call=under_tail_call,
            recursive=any(chain.recursive for chain in chains),
            checked=checked + deepest.checked,
            missing=tuple(sorted(set(missing).union(*(chain.missing for chain in chains)))),
        )
        has_may_goto = calls.has_may_goto or (calls.defers and self._has_may_goto)
        takes_frame = (
            calls.defers or calls.defers_argument
        ) and linux < kernels.TIMERS_TAKE_NO_FRAME
        stretch = 1 + max([int(takes_frame), *(each.static_frames for each in below)])
        return _Sum(
            chain,
            static_frames=0 if calls.is_verified_apart else stretch,
            longest_stretch=max([stretch, *(each.longest_stretch for each in below)]),
            beneath_tail_call=under_tail_call if tails else 0 if calls.tail_calls else None,
            has_may_goto=has_may_goto or any(each.has_may_goto for each in below),
        )

    def _callees_first(self) -> Iterator[int]:
        """Only in a cycle does a function come before one that it calls."""
        seen: set[int] = set()
        path: list[tuple[int, Iterator[int]]] = [(-1, iter(range(len(self.nodes))))]
        while path:
            number, callees = path[-1]
            following = next((each for each in callees if each not in seen), None)
            if following is not None:
                seen.add(following)
                path.append((following, (route[-1] for route in self.nodes[following].routes)))
            else:
                path.pop()
                if path:
                    yield number
