"""The ways to change a function, from the least intrusive on. `search` tries them in this order."""

import re
from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple

from bpfmodel.behaviours import BISECT_INTERVALS, DISABLES_PASSES, LOOP_IDIOM_OPTION
from bpfmodel.outcome import Outcome
from bpfmodel.pairs import TESTED, WIDEST
from bpfmodel.profile import Fix, Profile
from bpfspill.cc.trial import Draft
from bpfspill.core.fixes import libcalls, miscompiles, pairs, shrinking
from bpfspill.core.fixes.apply import FIX_FLAGS, WITHOUT_VECTORS
from bpfspill.core.fixes.miscompiles.signs import LOOP_BOUND_MARK
from bpfspill.core.fixes.skipping import PASSES, PassRun
from bpfspill.core.measure.compiling import Compiled
from bpfspill.core.verifier.kernels import GLOBAL_DATA, Linux
from bpfspill.llvm.compiler import backend_flags, select
from bpfspill.llvm.formats.ir import Module, Operation

# With its two addresses, a copy in this many pieces can fill the registers.
_CROWD = 8
_VECTOR = re.compile(r"<[0-9]+ x i")


class Request(NamedTuple):
    module: Module
    # The functions to change.
    functions: frozenset[str]
    # The backends that the code may get, and clang's own compile on each.
    compiles: list[Compiled]
    backends: list[miscompiles.Backend]
    # The library functions that the user's runtime defines.
    library: Container[str]
    makes_an_object: bool
    linux: Linux
    memo: shrinking.Memo


class Rewrite(NamedTuple):
    draft: Draft
    # What was done, for each function that it was done to.
    changes: dict[str, str]


class Strategy(NamedTuple):
    # What it may help with. SPILLS stands for a stack that is only over the budget.
    helps: tuple[Outcome, ...]
    rewrite: Callable[[Request], Rewrite]
    # Flags for the front end and the optimiser, which hold for the whole file.
    front_end_flags: Callable[[Profile], tuple[str, ...]] = lambda profile: ()
    # Whether its flags may be used only if the functions that need no change keep their code.
    spares_the_others: bool = False
    # A first test of a function's IR, which saves a run of the front end.
    suits: Callable[[str], object] = lambda ir: True
    # Whether all that it can cut is spills.
    needs_spills: bool = False
    # Whether it gives way to any rival that makes the function pass.
    is_last_resort: bool = False


def _work_around(request: Request) -> Rewrite:
    module, flags, changes = request.module, tuple[str, ...](), dict[str, str]()
    for compiled, backend in zip(request.compiles, request.backends, strict=True):
        selected = partial(_selected, compiled)
        found = miscompiles.find(module, backend, selected)
        if faults := [fault for fault in found if fault.function in request.functions]:
            repair = miscompiles.work_around(module, backend, selected, faults, request.library)
            module, flags = Module(repair.ir), (*flags, *repair.flags)
            changes |= {fault.function: miscompiles.row_of(fault).workaround for fault in faults}
    return Rewrite(Draft(module.text, flags), changes)


def _selected(compiled: Compiled, ir: str, flags: tuple[str, ...]) -> str:
    return select(compiled.toolchain, compiled.unit.with_ir(ir).with_flags(*flags)).text


def _expand(request: Request, small_ones: bool = False, tested: bool = False) -> Rewrite:
    """A move of unknown overlap compares its two pointers, which is `tested`."""
    release = request.compiles[0].toolchain.release
    planner = pairs.Planner(request.module, release)

    def wanted(operation: Operation) -> bool:
        is_allowed = operation.form == "call" and operation.op in request.library
        if operation.function not in request.functions or is_allowed:
            return False
        expansion = planner.expansion(operation)
        plan = None if isinstance(expansion, str) else expansion.plan
        is_tested = plan is not None and plan.direction == TESTED
        return is_tested == tested and (small_ones or _is_large(operation))

    rewritten = pairs.rewrite(request.module, release, wanted=wanted, library=request.library)
    changes = {}
    for function in {operation.function for operation in rewritten.expanded}:
        own = [operation for operation in rewritten.expanded if operation.function == function]
        names = " and ".join(sorted({operation.op for operation in own}))
        if all(isinstance(planner.expansion(operation), str) for operation in own):
            changes[function] = f"made {names} an ordinary call"
        else:
            cost = " behind a comparison of pointers, which needs CAP_PERFMON" * tested
            changes[function] = f"expanded {names} into loads and stores{cost}"
    return Rewrite(Draft(rewritten.ir), changes)


def _is_large(operation: Operation) -> bool:
    """Whether it takes enough accesses to crowd the registers, or is a call whatever its size."""
    if operation.size is None or operation.form == "call":
        return True
    # A move holds all of its pieces at once, so a few will do where other values are live.
    pieces = _CROWD // 2 if operation.op == "memmove" else _CROWD
    return operation.size >= pieces * min(WIDEST, operation.backend_align)


def _write_out_libcalls(request: Request) -> Rewrite:
    ir, written = libcalls.write_out(request.module, request.functions, request.library)
    changes = {name: f"wrote out {' and '.join(sorted(what))}" for name, what in written.items()}
    return Rewrite(Draft(ir), changes)


def _loops_stay(profile: Profile) -> tuple[str, ...]:
    if profile.has(LOOP_IDIOM_OPTION):
        return backend_flags("-disable-loop-idiom-all")
    return ("-fno-builtin-memcpy", "-fno-builtin-memset")


def _without_indvars(profile: Profile) -> tuple[str, ...]:
    return backend_flags("-opt-disable=indvars") if profile.has(DISABLES_PASSES) else ()


def _say(change: str, request: Request) -> Rewrite:
    """For a strategy whose flags for the front end do all of its work."""
    return Rewrite(Draft(request.module.text), dict.fromkeys(request.functions, change))


def _shrink(recipe: shrinking.Recipe, change: str, request: Request) -> Rewrite:
    ir, changed = shrinking.shrink(request.module, recipe, request.functions, request.memo)
    return Rewrite(Draft(ir), dict.fromkeys(changed, change))


def _move_constants(then: shrinking.Recipe, request: Request) -> Rewrite:
    """The object gains a map, which its loader sees, so this is never for a budget."""
    if request.linux < GLOBAL_DATA:
        return Rewrite(Draft(request.module.text), {})
    change = "moved its constant locals to .rodata" + ", and packed the others" * bool(then)
    moved = _shrink(shrinking.RECIPES[Fix.RODATA], change, request)
    if not then:
        return moved
    return _shrink(
        shrinking.RECIPES[Fix.RODATA] + then,
        change,
        request._replace(functions=frozenset(moved.changes)),
    )


def _with_option(fix: Fix, request: Request) -> Rewrite:
    flags = FIX_FLAGS[fix]
    is_given = request.compiles[0].unit.arguments.has_backend_switch(flags[-1].lstrip("-"))
    changed = () if is_given else request.functions
    ir, backend = request.module.text, request.backends[0]
    draft = Draft(ir, flags)
    # The search for wrong code runs with all passes, as its runs would number them differently.
    is_searched_late = any(row.shows_late for row in miscompiles.suspects(backend, ir))
    can_skip = backend.has(BISECT_INTERVALS) and not is_searched_late
    if can_skip and fix in PASSES and request.makes_an_object:
        draft = Draft(ir, skipped=frozenset(PassRun(PASSES[fix], name) for name in changed))
    return Rewrite(draft, dict.fromkeys(changed, f"used {flags[-1]}"))


def _options(need: Outcome) -> list[Strategy]:
    """For a budget, those that act on loops are tried only where the source has one."""
    found = []
    for fix in (Fix.NO_LICM, Fix.NO_CSE, Fix.NO_LSR):
        strategy = Strategy((need,), partial(_with_option, fix), spares_the_others=True)
        if need == Outcome.SPILLS and fix != Fix.NO_CSE:
            strategy = strategy._replace(suits=lambda ir: "!llvm.loop" in ir)
        found.append(strategy._replace(needs_spills=True))
    return found


def _rewriting(recipe: shrinking.Recipe, change: str, needs_spills: bool = True) -> Strategy:
    return Strategy(_TOO_DEEP, partial(_shrink, recipe, change), needs_spills=needs_spills)


_TOO_DEEP = (Outcome.OVER_LIMIT, Outcome.SPILLS)
_FAILURES = (
    *(Outcome.CRASH, Outcome.REJECTED, Outcome.MISCOMPILE),
    *(Outcome.LIBCALL, Outcome.UNLOADABLE, Outcome.OVER_LIMIT),
)
_RECOMPUTE = (shrinking.RECIPES[Fix.RECOMPUTE], "recomputed addresses at their uses")
_NARROW = (shrinking.RECIPES[Fix.NARROW], "kept narrow values in memory")
_ORDER = _rewriting(shrinking.RECIPES[Fix.ORDER], "reordered a long block")
_PACKED = "packed its locals"
# Of strategies that stand together, each function gets the one that serves it best.
STRATEGIES: tuple[Strategy | tuple[Strategy, ...], ...] = (
    Strategy((Outcome.MISCOMPILE, Outcome.CRASH), _work_around),
    Strategy((*_FAILURES, Outcome.SPILLS), _expand),
    Strategy((*_FAILURES, Outcome.SPILLS), partial(_expand, small_ones=True)),
    Strategy((Outcome.LIBCALL, Outcome.REJECTED, Outcome.CRASH), _write_out_libcalls),
    Strategy(
        (Outcome.LIBCALL, Outcome.MISCOMPILE),
        partial(_say, "kept the file's loops from becoming calls"),
        _loops_stay,
    ),
    Strategy(
        (Outcome.MISCOMPILE,),
        partial(_say, "left IndVarSimplify out for the whole file"),
        _without_indvars,
        suits=lambda ir: LOOP_BOUND_MARK in ir,
    ),
    _rewriting(*_RECOMPUTE),
    *_options(Outcome.OVER_LIMIT),
    _rewriting(*_NARROW)._replace(helps=(Outcome.OVER_LIMIT,)),
    _ORDER,
    Strategy(_TOO_DEEP, _ORDER.rewrite, lambda _: WITHOUT_VECTORS, True, _VECTOR.search, True),
    (
        _rewriting(shrinking.RECIPES[Fix.PACK], _PACKED, needs_spills=False),
        _rewriting(shrinking.RECIPES[Fix.RELOAD], f"kept values in memory, and {_PACKED}"),
        Strategy(
            (Outcome.OVER_LIMIT,),
            partial(_move_constants, shrinking.RECIPES[Fix.PACK]),
            is_last_resort=True,
        ),
    ),
    # These are for the functions that the last step has left, as too costly or as no better.
    _rewriting(shrinking.PACK_UNCLEARED, _PACKED, needs_spills=False),
    _rewriting(*_NARROW),
    # Packing changes which addresses are equal, and so what these gain.
    _rewriting(*_RECOMPUTE),
    _rewriting(shrinking.RECIPES[Fix.RECOMPUTE_NUMBERS], "recomputed numbers at their uses"),
    *_options(Outcome.OVER_LIMIT),
    *_options(Outcome.SPILLS),
    Strategy((Outcome.OVER_LIMIT,), partial(_move_constants, ())),
    # The verifier lets only privileged programs compare pointers, so this is never for a budget.
    Strategy(_FAILURES, partial(_expand, small_ones=True, tested=True)),
)
