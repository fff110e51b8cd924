"""Names the first stage at which two toolchains make something different of one input."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from bpfmodel.mir import Function, Instr, Operand, Reg
from bpfspill.bisecting.plain_ir import plain_functions
from bpfspill.core.measure.compiling import Compiled
from bpfspill.llvm.compiler import CompilerDied, optimised_ir
from bpfspill.llvm.formats.instructions import FRAME_POINTER, Instruction
from bpfspill.llvm.formats.mir import parse_mir

_RENAMED = {"LDIMM64": "LD_imm64"}
_NOTHING = "nothing"

# The stage, and what each side has there.
Found = Iterator[tuple[str, str, str]]


class Difference(NamedTuple):
    # "ir", "selection", "schedule", or "allocation" for all that comes after the schedule.
    stage: str
    # Empty if one of the compilers died in this stage.
    function: str
    before: str
    after: str


def first_difference(
    before: Compiled, after: Compiled, functions: Collection[str] = ()
) -> Difference | None:
    """Looks at the given functions only, or at all if none is given."""
    stages: list[tuple[str, Callable[[Compiled], Any], Callable[[Any, Any], Found]]] = [
        (
            "ir",
            lambda side: plain_functions(optimised_ir(side.toolchain, side.unit)),
            _ir_differences,
        ),
        ("selection", _selected, _machine_differences),
        ("allocation", _allocated, _code_differences),
    ]
    for stage, output_of, differences in stages:
        old, new = (_output_or_death(output_of, side) for side in (before, after))
        if isinstance(old, str) or isinstance(new, str):
            fates = [side if isinstance(side, str) else "gets through" for side in (old, new)]
            return None if old == new else Difference(stage, "", *fates)
        found = []
        for name in functions or {**old, **new}:
            if name in old and name in new:
                found += [
                    Difference(at, name, *sides) for at, *sides in differences(old[name], new[name])
                ]
            elif name in old or name in new:
                sides = ["defined" if name in side else "not defined" for side in (old, new)]
                found.append(Difference(stage, name, *sides))
        if found:
            return min(found, key=lambda difference: difference.stage == "schedule")
    return None


def _output_or_death(output_of: Callable[[Compiled], Any], side: Compiled) -> Any:
    try:
        return output_of(side)
    except CompilerDied as died:
        return f"{died.outcome}: {died.cause}"


def _ir_differences(old: list[str], new: list[str]) -> Found:
    for first, second in zip_longest(old, new, fillvalue=_NOTHING):
        if first != second:
            yield "ir", first, second
            return


def _selected(side: Compiled) -> dict[str, Function]:
    if side.selection.death:
        raise CompilerDied(*side.selection.death)
    return {function.name: function for function in parse_mir(side.selection.text)}


def _machine_differences(old: Function, new: Function) -> Found:
    """The same computations in another order differ in schedule; any others, in selection."""
    numbers: dict[object, int] = {}
    first, second = _computations(old, numbers), _computations(new, numbers)
    counts = [Counter(number for number, _ in side) for side in (first, second)]
    if counts[0] != counts[1]:
        lost, gained = counts[0] - counts[1], counts[1] - counts[0]
        yield "selection", _only_here(first, lost), _only_here(second, gained)
        return
    for index, (one, other) in enumerate(zip(first, second, strict=True)):
        if one[0] != other[0]:
            yield (
                "schedule",
                f"instruction {index} is {one[1]}",
                f"instruction {index} is {other[1]}",
            )
            return


def _computations(function: Function, numbers: dict[object, int]) -> list[tuple[int, Instr]]:
    """Numbers each instruction by what it computes, whatever its registers and its position."""
    computed: dict[int, int] = {}

    def meaning(operand: Operand) -> object:
        if isinstance(operand, Reg) and operand.bank == "%":
            return computed.get(operand.number), operand.low_half  # None: from a loop's back edge.
        return operand

    found = []
    for block in function.blocks:
        for instr in block.instrs:
            uses = instr.uses
            if instr.opcode == "SUBREG_TO_REG":
                uses = uses[-2:]  # Older releases start with an unused 0.
            physical = tuple(register for register in instr.defs if register.bank != "%")
            opcode = _RENAMED.get(instr.opcode, instr.opcode)
            key = block.number, opcode, physical, tuple(map(meaning, uses))
            number = numbers.setdefault(key, len(numbers))
            computed.update((reg.number, number) for reg in instr.defs if reg.bank == "%")
            found.append((number, instr))
    return found


def _only_here(computations: list[tuple[int, Instr]], extra: Counter[int]) -> str:
    opcodes = Counter(instr.opcode for number, instr in computations if number in extra)
    return ", ".join(f"{count} {opcode}" for opcode, count in opcodes.most_common(5)) or _NOTHING


class _Code(NamedTuple):
    summary: str
    instructions: list[Instruction]


def _allocated(side: Compiled) -> dict[str, _Code]:
    built = side.built
    if built.death:
        raise CompilerDied(*built.death)
    found = {}
    for name, code in side.elf.functions.items():
        if frame := built.frames.get(name):
            summary = f"frame {frame.size}, spill {frame.spill}"
            found[name] = _Code(
                f"{summary}, {len(code.instructions)} instructions",
                [
                    each._replace(dst=each.dst == FRAME_POINTER, src=each.src == FRAME_POINTER)
                    for each in code.instructions
                ],
            )
    return found


def _code_differences(old: _Code, new: _Code) -> Found:
    if old.summary != new.summary:
        yield "allocation", old.summary, new.summary
    elif old != new:
        pairs = zip(old.instructions, new.instructions, strict=True)
        index = next(index for index, (one, other) in enumerate(pairs) if one != other)
        yield "allocation", old.summary, f"the same, with other code from instruction {index} on"
