"""Finds the source lines that take a function's stack: its locals, and what makes it spill."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from bpfspill.core.inputs.entries import Entry
from bpfspill.core.measure.compiling import Compiled
from bpfspill.core.measure.measuring import measure
from bpfspill.core.measure.setup import Setup
from bpfspill.core.skipped import Skipped
from bpfspill.core.uses import FunctionUse
from bpfspill.llvm.formats.btf import Btf, SourceLine
from bpfspill.llvm.formats.elf import ObjectFunction
from bpfspill.llvm.formats.frames import Frame
from bpfspill.llvm.formats.instructions import FRAME_POINTER, STX
from bpfspill.llvm.formats.ir import IrError, Locations, Operation, find_operations

_PLACES = {"parameter": "pointer", "other": "pointer"}
_REGISTER_BYTES = 8
_NOWHERE = SourceLine("", 0)


class Cost(NamedTuple):
    # "local"; "copy" for the spills of a memory operation; "spill" for others; or "saves".
    kind: str
    # Lines can share spill slots, so these may add up to more than the frame.
    size: int
    what: str
    file: str = ""
    line: int = 0


def costs_of(setup: Setup, entry: Entry) -> dict[str, list[Cost]]:
    """By function, largest first. They come from a compile with -g, which names the lines."""
    found = measure(setup._replace(flags=(*setup.flags, "-g")), [entry])[entry]
    if isinstance(found, Skipped) or not found.compiled:
        return {}
    compiled = found.compiled
    costs = {seen.use.name: list(frame_costs(seen.use)) for seen in found.functions}
    spilling = {n: f for n, f in compiled.built.frames.items() if f.spill and n in costs}
    if spilling and compiled.built.object:
        elf, btf, copies = compiled.elf, compiled.btf, _copies(compiled)
        for name, frame in spilling.items():
            for place, size in _spills_by_line(elf.functions[name], frame, btf).items():
                here = copies.get((name, PurePath(place.file).name, place.line))
                what = (
                    "spills from " + " and ".join(dict.fromkeys(here))
                    if here
                    else "spilled registers"
                )
                costs[name].append(Cost("copy" if here else "spill", size, what, *place[:2]))
    return {name: sorted(found, key=lambda cost: -cost.size) for name, found in costs.items()}


def frame_costs(use: FunctionUse) -> Iterator[Cost]:
    for slot in use.locals or ():
        place = slot.variables[0][1:] if slot.variables else ("", 0)
        what = f"local {slot.name}" if slot.variables else "an unnamed local"
        yield Cost("local", slot.size, what, *place)
    if use.saves:
        yield Cost("saves", use.saves, "saves around a bpf_fastcall helper")


def _spills_by_line(code: ObjectFunction, frame: Frame, btf: Btf) -> dict[SourceLine, int]:
    """The bytes of the spill slots that each line's code writes."""
    slots = {slot.offset: slot for slot in frame.spill_slots}
    written: dict[SourceLine, set[int]] = defaultdict(set)
    for index, (opcode, dst, _, offset, _) in enumerate(code.instructions):
        if opcode & 7 == STX and dst == FRAME_POINTER and offset in slots:
            written[btf.line_of(code, index) or _NOWHERE].add(offset)
    return {line: sum(slots[at].padded for at in offsets) for line, offsets in written.items()}


def _copies(compiled: Compiled) -> dict[tuple[str, str, int], list[str]]:
    """The memory operations in words, by function, file name and line."""
    copies: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    with suppress(IrError):  # Then the spills still have their lines.
        module = compiled.ir
        locations = Locations(module)
        for operation in find_operations(module):
            if (operation.size or 0) <= _REGISTER_BYTES:  # It can't be what fills the registers.
                continue
            places = locations.of(operation.debug)
            file, line = (PurePath(places[0].file).name, places[0].line) if places else ("", 0)
            inlined = f", inlined at line {places[-1].line}" if places[1:] else ""
            copies[operation.function, file, line].append(_described(operation) + inlined)
    return copies


def _described(operation: Operation) -> str:
    size = "variable length" if operation.size is None else f"{operation.size} bytes"
    sides = [side for side in (operation.src, operation.dst) if side]
    places = (f"{side.align}-aligned {_PLACES.get(side.kind, side.kind)}" for side in sides)
    return f"a {operation.op} of {size} ({' to '.join(places)})"
