"""The sched fix: real machine IR, put in the order that the corrected scheduler gives.

The text stays the compiler's own, line for line, so llc allocates registers for real instructions.
Only their order and the numbers of their virtual registers are the model's.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from bpfmodel.dag import SelectedFunction
from bpfmodel.mir import Function
from bpfmodel.profile import Profile
from bpfmodel.schedule import Reordering, Rules, reordering
from bpfspill.core.disagreement import Disagreement
from bpfspill.core.mir_diff import compare_schedules
from bpfspill.llvm.formats.mir import parse_function, split_functions

_DEFINITION = re.compile(r"^define .*?^}", re.MULTILINE | re.DOTALL)
_UNNAMED_LOCAL = re.compile(r"%(\d+) = alloca ")
_NUMBERED_VALUE = re.compile(r'"[^"\n]*"|%(\d+)\b')
_BLOCK_START = re.compile(r"^(?=  bb\.\d)", re.MULTILINE)
_INSTRUCTION = re.compile(r" {4}(?!successors:|liveins:|;)\S")
_DEBUG_INSTRUCTION = "    DBG_"
_VIRTUAL = re.compile(r'"[^"\n]*"|(?:killed )?%(\d+)')
_DECLARATION = re.compile(r"(?<=- \{ id: )(\d+), class: (\w+)")


class Rescheduled(NamedTuple):
    # For `compiler.build_from_mir`.
    mir: str
    # The functions that were left as they were, as their instructions aren't the model's.
    refused: dict[str, Disagreement]


def with_named_locals(ir: str) -> str:
    """The IR to take machine IR from, unless it is a case's.

    Machine IR ties a frame object to its alloca by name alone, and llc crashes when it merges the
    slots of two that have none. The gaps that this leaves in the numbering need release 18.
    """

    def name_locals(definition: re.Match[str]) -> str:
        unnamed = set(_UNNAMED_LOCAL.findall(definition[0]))
        return _NUMBERED_VALUE.sub(
            lambda found: f"%local.{found[1]}" if found[1] in unnamed else found[0], definition[0]
        )

    return _DEFINITION.sub(name_locals, ir)


def reschedule(
    mir: str,
    selected: Mapping[str, SelectedFunction],
    profile: Profile,
    rules: Rules | None = None,
) -> Rescheduled:
    """Reorders each function of `compiler.machine_ir`'s text that has DAGs in `selected`.

    The DAGs may be those of a function of another name, whose globals start with that name as a
    case's do. `rules` replaces the fix's own.
    """
    pieces: list[str] = []
    refused: dict[str, Disagreement] = {}
    done = 0
    for name, body in split_functions(mir):
        # Two bodies can be the same, so each is looked for only after the one before.
        start = mir.index(body, done)
        pieces += mir[done:start], body
        done = start + len(body)
        if name not in selected:
            continue
        change = reordering(selected[name], profile, rules)
        real = parse_function(name, body.replace(f"@{name}_", f"@{selected[name].name}_"))
        if disagreement := compare_schedules(change.before, real):
            refused[name] = disagreement
        else:
            pieces[-1] = _rewrite(body, real, change)
    return Rescheduled("".join([*pieces, mir[done:]]), refused)


def _rewrite(body: str, real: Function, change: Reordering) -> str:
    header, *blocks = _BLOCK_START.split(body)
    numbers = _renumbering(real, change)
    classes = {numbers[old]: real.classes[old] for old in numbers}

    def rename(found: re.Match[str]) -> str:
        """Also drops kill flags, which a new order can make wrong."""
        return f"%{numbers.get(int(found[1]), found[1])}" if found[1] else found[0]

    def declare(found: re.Match[str]) -> str:
        return f"{found[1]}, class: {classes.get(int(found[1]), found[2])}"

    code = "".join(map(_reorder, blocks, change.sources))
    return _VIRTUAL.sub(rename, _DECLARATION.sub(declare, header) + code)


def _reorder(block: str, sources: list[int]) -> str:
    """Debug values are dropped: they would name registers before their definitions."""
    lines = [line for line in block.split("\n") if not line.startswith(_DEBUG_INSTRUCTION)]
    places = [index for index, line in enumerate(lines) if _INSTRUCTION.match(line)]
    moved = [lines[places[source]] for source in sources]
    for place, line in zip(places, moved, strict=True):
        lines[place] = line
    return "\n".join(lines)


def _renumbering(real: Function, change: Reordering) -> dict[int, int]:
    """The allocator breaks ties by register number, and the emitter numbers in order."""
    real_of: dict[int, int] = {}  # The compiler's number for each that the model hands out.
    renamed: dict[int, int] = {}  # The model's new number for each of its old ones.
    blocks = zip(
        real.blocks, change.before.blocks, change.after.blocks, change.sources, strict=True
    )
    for compiled, before, after, sources in blocks:
        for instr, source in zip(after.instrs, sources, strict=True):
            defs = compiled.instrs[source].defs, before.instrs[source].defs, instr.defs
            for theirs, old, new in zip(*defs, strict=True):
                if new.bank == "%":
                    real_of[old.number], renamed[old.number] = theirs.number, new.number
    return {real_of[old]: real_of[new] for old, new in renamed.items()}
