"""Compares depths and verdicts with the running kernel's, on generated programs of our own.

They are loaded and closed again, and never run or attached.
"""

import re
import sys
from collections import Counter
from functools import partial
from random import Random
from typing import NamedTuple

from bpfmodel.outcome import Outcome, is_more_severe, most_severe
from bpfspill.core.inputs.chain_programs import PRELUDE, draw_chain_program
from bpfspill.core.inputs.index_programs import draw_index_program
from bpfspill.core.measure.examining import Limits, examine
from bpfspill.core.oracle.kernel.chains import Depths, verifier_depths
from bpfspill.core.oracle.kernel.syscall import Refused, running_linux, unavailable
from bpfspill.core.uses import FunctionUse
from bpfspill.core.verifier.kernels import Linux, added_bytes, frame_bytes
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.btf import Btf
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import ToolchainError

PROGRAMS_A_FILE = 20
# What is counted. "below" and "exact" are of the chains of those that load. "not checked" is
# an `ok` with an access that got no verdict, and "in silence" a refusal for the stack without one.
COLUMNS = (
    *("programs", "loaded", "below", "exact"),
    *("ok", "not checked", "refused for its stack", "in silence", "refused otherwise"),
    *("unloadable", "wrongly unloadable"),
)
# The verifier's words for a stack that is too deep, or an access that is outside or misaligned.
_FOR_STACK = re.compile(r"Too large|too deep|stack|fp pointer|memory, len pair")


class Comparison(NamedTuple):
    counts: Counter[str]
    misses: list[str]


def compare_with_verifier(task: tuple[Toolchain, int], of_indexes: bool = False) -> Comparison:
    """Draws one file of programs from the seed, with its CPU and its other flags."""
    if reason := unavailable():
        raise ToolchainError(reason)
    toolchain, seed = task
    rng, linux = Random(seed), running_linux()
    choices = ["-O2", "-O2", "-O0"], ["-g", "-g0"], [f"-mcpu={c}" for c in toolchain.abilities.cpus]
    flags = (*map(rng.choice, choices), f"--target=bpfe{sys.byteorder[0]}")
    names = [f"p{number}" for number in range(PROGRAMS_A_FILE)]
    draw = partial(draw_chain_program, rng)
    if of_indexes:
        draw = partial(draw_index_program, rng, has_btf="-g" in flags)
    source = "\n".join([PRELUDE, *map(draw, names)])
    built = build(toolchain, Unit(source.encode(), flags), confirm_crash=True)
    if built.death:
        raise ToolchainError(f"LLVM {toolchain.version}, seed {seed}: {built.death.cause}")
    elf = read_object(built.object)
    uses = examine(elf, Btf(elf), built.frames, Limits(linux=linux))
    found = Comparison(Counter(), [])
    for name in names:
        own = functions_of(name, uses)
        try:
            facts = _when_loaded(name, own, verifier_depths(elf, name), linux)
        except Refused as refusal:
            facts = _when_refused(own, str(refusal))
        found.counts.update(["programs", *facts])
        label = f"{toolchain.version}, seed {seed}, {name}"
        found.misses.extend(f"{label}: {fact}: {why}" for fact, why in facts.items() if why)
    return found


def functions_of(entry: str, uses: list[FunctionUse]) -> dict[str, FunctionUse]:
    """A global function outlives a call that is optimised away, but no loader links it then."""
    own = [use for use in uses if use.name.partition("_")[0] == entry]
    called = {entry, *(name for use in own for name in use.calls.callees)}
    return {use.name: use for use in own if use.name in called or not use.calls.is_global}


def _when_loaded(
    entry: str, uses: dict[str, FunctionUse], depths: Depths, linux: Linux
) -> dict[str, str]:
    """What holds of the program, each with its details if it is a miss."""
    facts = {"loaded": ""} | _verdict(uses)
    if "unloadable" in facts:
        facts["wrongly unloadable"] = str([f.message for u in uses.values() for f in u.findings])
    chains = [use.chain for use in uses.values() if use.chain and use.calls.starts_chain]
    checked = max(chain.checked for chain in chains)
    is_below = checked < (depths.chain or 0)
    for chain in chains if depths.by_function else ():
        frames = (frame_bytes(depths.by_function[name], linux) for name in chain.functions)
        is_below |= chain.depth < sum(frames)
    for name, depth in depths.by_function.items():
        use = uses[name]
        # The entry may also hold a counter for its callees, which only its chain includes.
        if use.depth and name != entry:
            is_below |= use.depth.charged + added_bytes(use.calls, linux) < depth
    if is_below:
        facts["below"] = f"the verifier found {depths}"
    return facts | ({"exact": ""} if checked == depths.chain else {})


def _when_refused(uses: dict[str, FunctionUse], reason: str) -> dict[str, str]:
    facts = _verdict(uses)
    if "ok" in facts:
        facts["refused for its stack" if _FOR_STACK.search(reason) else "refused otherwise"] = (
            reason
        )
    if "refused for its stack" in facts and "not checked" not in facts:
        facts["in silence"] = "no access was listed as not checked"
    return facts


def _verdict(uses: dict[str, FunctionUse]) -> dict[str, str]:
    outcome = most_severe(use.outcome for use in uses.values())
    if is_more_severe(outcome, Outcome.SPILLS):
        return {str(outcome): ""}
    is_undecided = any(use.depth and use.depth.undecided for use in uses.values())
    return {"ok": ""} | ({"not checked": ""} if is_undecided else {})
