"""Holds the model of the zero-extension peephole against the pass itself."""

import re
from collections.abc import Iterator

from bpfmodel.allocate.extensions import zero_extensions
from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfspill.compiler import Unit, backend_log
from bpfspill.observe.diagnostics import cause_of_death
from bpfspill.observe.mir import parse_function, split_functions
from bpfspill.rules.comparison import Comparison
from bpfspill.toolchains import Toolchain

PEEPHOLE_OFF = "-disable-bpf-peephole"
# The passes on either side of the peephole, which run even when it is off.
_NEIGHBOURS = {
    "dead-mi-elimination": "Remove dead machine instructions",
    "detect-dead-lanes": "Detect Dead Lanes",
}
_BANNER = re.compile(r"^# (?:\*\*\* IR Dump )?After (.*)\n", re.MULTILINE)


def extension_results(function: Function) -> set[int]:
    """The register that each MOV_32_64 writes."""
    instrs = (instr for block in function.blocks for instr in block.instrs)
    return {instr.defs[0].number for instr in instrs if instr.opcode == "MOV_32_64"}


def around_peephole(toolchain: Toolchain, unit: Unit) -> dict[str, tuple[Function, Function]]:
    """Each function that has an extension, just before and after the peephole. One compile.

    The passes before it merge and duplicate phis, so the code from selection wouldn't do.
    """
    if "print-machineinstrs" in toolchain.abilities.options:
        options = ["-print-machineinstrs"]  # There, -print-after doesn't know these passes.
    else:
        options = [f"-print-after={','.join(_NEIGHBOURS)}"]
    finished = backend_log(toolchain, unit, *options)
    if cause_of_death(finished):
        return {}
    pieces = _BANNER.split(finished.stderr)
    before, after = (
        {
            name: body
            for banner, dump in zip(pieces[1::2], pieces[2::2], strict=True)
            if banner.startswith(title)
            for name, body in split_functions(dump)
        }
        for title in _NEIGHBOURS.values()
    )
    return {
        name: (parse_function(name, before[name]), parse_function(name, body))
        for name, body in after.items()
        if "MOV_32_64" in before.get(name, "")
    }


def compare_extensions(
    before: Function, after: Function, profile: Profile, peephole: bool
) -> Iterator[Comparison]:
    kept = extension_results(after)
    for extension in zero_extensions(before, profile):
        reason = extension.stays_because if peephole else "the peephole is off"
        yield Comparison(
            "extensions",
            f"{extension.move} ({reason or 'every source is a 32-bit operation'})",
            "kept" if reason else "removed",
            "kept" if extension.move.defs[0].number in kept else "removed",
        )
