"""Gives each function of an object its place in the call graph.

Like the verifier, it takes the loading of a function's address for a call, unless that function
is set anywhere as the callback of a timer or the like.
"""

from collections.abc import Sequence

from bpfspill.core.uses import Calls
from bpfspill.core.verifier.following import Followed
from bpfspill.core.verifier.helpers import (
    HELPER_COUNT,
    LOOP,
    TAIL_CALL,
    TIMER_SET_CALLBACK,
    TRACING_PROGRAMS,
    deferred_callback_register,
)
from bpfspill.core.verifier.program import Program, members
from bpfspill.core.verifier.trace import site_of
from bpfspill.llvm.formats.instructions import CALL, CALL_REGISTER

# Stands for the callee of a call through a register that can't be traced to any function.
UNKNOWN_CALLEE = "(indirect call)"


def targets_by_site(walked: Sequence[Followed]) -> dict[int, int]:
    """All that any walk saw a call through a register or a helper run."""
    targets: dict[int, int] = {}
    for each in walked:
        for (_, site), found in each.trace.targets.items():
            targets[site] = targets.get(site, 0) | found
    return targets


def call_graph(
    program: Program, walked: Sequence[Followed], targets: dict[int, int]
) -> dict[str, Calls]:
    deferred = 0
    for each in walked:
        deferred |= each.trace.deferred
    callbacks = {number for body in program.bodies for number in body.addresses.values()}
    return {
        each.body.function.name: _calls(program, each, deferred, targets)._replace(
            is_callback=each.body.number in callbacks
        )
        for each in walked
    }


def _calls(program: Program, followed: Followed, deferred: int, targets: dict[int, int]) -> Calls:
    body = followed.body
    called = [
        *body.callees.values(),
        *(n for n in body.addresses.values() if not deferred >> n & 1),
    ]
    helpers, unknown, indirect = set(), [], []
    for index in body.outline.calls:
        opcode, _, src, _, imm = body.code[index]
        found = members(targets.get(site_of(body.number, index), 0))
        indirect += [number for number in found if number >= HELPER_COUNT]
        if opcode == CALL and not src:
            helpers.add(imm)
        elif opcode == CALL_REGISTER:
            helpers.update(found)
            unknown += [] if found else [UNKNOWN_CALLEE]
    outside = dict.fromkeys(program.name(n) for n in called + indirect if not program.body(n))
    undefined = [name for name in outside if not program.is_kfunc(name)] + unknown[:1]
    sets_callback = TIMER_SET_CALLBACK in helpers or any(map(deferred_callback_register, outside))
    handed = ((to, n) for to, found in followed.trace.handed.items() for n in members(found))
    return Calls(
        callees=tuple(dict.fromkeys(program.name(n) for n in called if program.body(n))),
        routes=_routes(program, followed),
        undefined=tuple(undefined),
        declared=tuple(name for name in undefined if name in program.btf.declared),
        presumed_kfuncs=tuple(filter(program.is_presumed_kfunc, outside)),
        tail_calls=TAIL_CALL in helpers,
        defers=any(deferred >> number & 1 for number in body.addresses.values()),
        defers_argument=sets_callback and not followed.trace.deferred,
        handed=tuple((program.name(to), program.name(n)) for to, n in handed),
        calls_loop=LOOP in helpers,
        has_may_goto=body.outline.has_may_goto,
        is_global=body.symbol.is_global,
        is_weak=body.symbol.is_weak,
        is_verified_apart=program.is_verified_apart(body),
        starts_chain=bool(deferred >> body.number & 1)
        or (body.symbol.is_global and bool(body.program_type)),
        # A function that a deferred callback shares must stay on the kernel's stack.
        may_have_private_stack=body.program_type in TRACING_PROGRAMS and not deferred,
    )


def _routes(program: Program, followed: Followed) -> tuple[tuple[str, ...], ...]:
    """A callback that is handed down counts for the caller that chose it, and for no other."""
    routes = []
    for (through, _), found in followed.trace.targets.items():
        for number in members(found):
            if program.body(number):
                routes.append(tuple([program.name(each) for each in (*through, number)]))
    return tuple(dict.fromkeys(routes))
