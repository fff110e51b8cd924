"""Recognises a function that gives the backend the same problem as a case's C does.

The function suggests a few cases. It is one of them only if it has the very steps, buffers and
frame that the optimiser leaves of that case.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from bpfmodel.behaviours import STRUCT_LOCALS_ALIGN_TO_8
from bpfmodel.case import ALIGNMENTS, FILLS, MAX_SIZE, Case, Place, constant_byte
from bpfmodel.lower.block import Block
from bpfmodel.lower.optimise import optimise
from bpfmodel.lower.program import Address, Buffer, Intrinsic, Marker, Program, Step
from bpfmodel.lower.target import Target
from bpfmodel.profile import Profile
from bpfspill.llvm.formats.ir.constants import constant_bytes
from bpfspill.llvm.formats.ir.layout import Type
from bpfspill.llvm.formats.ir.module import Module
from bpfspill.llvm.formats.ir.outline import Event, Outline, Side, Work, outline
from bpfspill.llvm.formats.ir.tokens import plain_name

_PLACES = {"parameter": "ptr", "global": "global", "local": "stack", "constant": "const"}
_SPECIAL = {"external", "internal", "private", "weak", "section", "thread_local"}


class Recognised(NamedTuple):
    case: Case
    # The global that plays each role ("dst", "src" or "x"), and the function that plays "use".
    symbols: dict[str, str]


def recognise(module: Module, name: str, profile: Profile) -> Recognised | None:
    """The case that the function is on that release, or None if in any doubt."""
    found = outline(module.functions[name])
    if not found or not 0 < found.work.size <= MAX_SIZE:
        return None
    profile = profile._replace(big_endian=module.layout.byte_order == "big")
    dst, src = found.work.dst, found.work.src
    bases = {"dst": dst.base, "x": dst.base, "src": src.base if src else ""}
    for case in _candidates(found.work):
        program = optimise(case, profile)
        if _has_steps(found, program, bases) and _has_buffers(
            module, found, program, bases, profile
        ):
            named = {b.role: bases[b.role] for b in program.buffers} | {"use": found.callee}
            symbols = {role: plain_name(base) for role, base in named.items() if base[:1] == "@"}
            return Recognised(case, symbols)
    return None


def _candidates(work: Work) -> Iterator[Case]:
    dst, src = work.dst, work.src
    if src is None:  # A short copy of a constant is a store too.
        sources = [*(("memset", Place(fill)) for fill in FILLS), ("memcpy", Place("const"))]
    elif src.base == dst.base:
        sources = [("memmove", Place("self", shift=src.offset - dst.offset))]
    else:
        sources = [(work.op or "memcpy", place) for place in _places(src)]
    for to, (op, source) in product(_places(dst), sources):
        if to.kind != "const" and abs(source.shift) <= MAX_SIZE:
            yield Case(op, work.size, to, source)


def _places(side: Side) -> list[Place]:
    """The optimiser may have raised the alignment, and an offset may hide it."""
    aligns = sorted(ALIGNMENTS, key=lambda align: align != side.align)
    return [Place(_PLACES[side.kind], align) for align in aligns if side.kind in _PLACES]


def _has_steps(found: Outline, program: Program, bases: dict[str, str]) -> bool:
    kinds = {place: kind for kind, place in _PLACES.items()}

    def side(address: Address) -> Side:
        buffer = address.buffer
        return Side(kinds[buffer.kind], bases[buffer.role], address.offset, address.align)

    def outlined(step: Step) -> Event | Work:
        if isinstance(step, Marker):
            return Event(step.event, bases[step.buffer.role])
        op, value = (step.op, step.fill) if isinstance(step, Intrinsic) else ("", step.value)
        return Work(op, step.size, side(step.dst), step.src and side(step.src), value)

    return found.steps == [outlined(step) for step in program.steps]


def _has_buffers(
    module: Module, found: Outline, program: Program, bases: dict[str, str], profile: Profile
) -> bool:
    def of_kind(*kinds: str) -> dict[str, Buffer]:
        return {bases[buffer.role]: buffer for buffer in program.buffers if buffer.kind in kinds}

    variables = of_kind("global", "const")
    frame = Block(program, Target(profile), False).graph.frame
    wanted = [
        (base, buffer.align, frame[number].size, frame[number].align)
        for number, (base, buffer) in enumerate(of_kind("stack").items())
    ]
    declared = [
        (base, align, held.size, max(align, _preferred_alignment(held, profile)))
        for base, held, align in found.locals
    ]
    return (
        declared == wanted
        and found.parameters == [*of_kind("ptr"), *[found.value] * program.takes_value]
        # Nothing is left of a short constant but the value that is stored.
        and all(_is_variable(module, base, each) for base, each in variables.items() if base)
    )


def _preferred_alignment(held: Type, profile: Profile) -> int:
    if not profile.has(STRUCT_LOCALS_ALIGN_TO_8):
        return 1
    while held.kind == "array":
        held = held.parts[0]
    return max(held.align, 8 if held.kind == "struct" else 1)


def _is_variable(module: Module, base: str, buffer: Buffer) -> bool:
    variable = module.variable(base)
    if not variable or variable.align != buffer.align or variable.type.size < buffer.length:
        return False
    if buffer.kind == "global":
        return variable.initialiser == "zeroinitializer" and not variable.keywords & _SPECIAL
    # The backend reads a bare array as a string, and a struct field by field.
    held, data = variable.type, constant_bytes(module, base) or b""
    return (
        (held.kind, held.size) == ("struct", buffer.size)
        and (held.parts[0].kind, held.parts[0].size) == ("array", buffer.length)
        and data.startswith(bytes(map(constant_byte, range(buffer.length))))
    )
