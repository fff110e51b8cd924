"""Gives each local an offset, so that two share bytes only if they are never in use together.

A byte is in use from where it is written to where it is last read. One that may be read unwritten
is in use from the function's start, so that it never shows what another local left there.
"""

from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from bpfspill.core.fixes.shrinking.accesses import Access, Accesses
from bpfspill.core.fixes.shrinking.flow import Effect, live_after
from bpfspill.core.fixes.shrinking.tracking import bounding_values
from bpfspill.core.helper_buffers import MAP_LOOKUP
from bpfspill.llvm.formats.ir import Function, Instruction

SLOT_BYTES = 8
# A frame's locals beyond this can't be made to fit, and each byte is a bit in every set.
_MOST_BYTES = 1 << 20


class Shape(NamedTuple):
    """A local lies `lead` bytes into `size` bytes, which start at a multiple of `align`."""

    size: int
    align: int
    lead: int = 0
    # Whether the verifier may know its content, which a write to the same slot would undo.
    is_tracked: bool = False


class Placement(NamedTuple):
    offsets: dict[str, int]
    size: int
    align: int


def place(function: Function, accesses: Accesses) -> Placement | None:
    """None if the program may rely on where its locals lie now."""
    allocas = accesses.locals
    if len(allocas) < 2 or any(a.operands or a.block != function.entry for a in allocas.values()):
        return None
    if any(" asm " in each.text and "r10" in each.text for each in function.instructions):
        return None
    own: dict[str, list[Access]] = {name: [] for name in allocas}
    for access in accesses.found:
        if access.local in own:
            own[access.local].append(access)
    sizes = {name: _written_size(allocas[name], own[name]) for name in allocas}
    if sum(sizes.values()) > _MOST_BYTES:
        return None
    if any(_overruns(access, sizes[name]) for name in own for access in own[name]):
        return None
    bounding, shapes = bounding_values(function), {}
    for name, alloca in allocas.items():
        shape = _shape(alloca, sizes[name], own[name], name in accesses.kept, bounding)
        if not shape:
            return None
        shapes[name] = shape
    conflicts = _conflicts(function, sizes, own, accesses.kept)
    orders = (
        sorted(shapes, key=lambda name: (-shapes[name].size, -shapes[name].align)),
        sorted(shapes, key=lambda name: (-len(conflicts[name]), -shapes[name].size)),
        sorted(shapes, key=lambda name: -sum(shapes[other].size for other in conflicts[name])),
    )
    return min((_first_fit(order, shapes, conflicts) for order in orders), key=lambda p: p.size)


def _written_size(alloca: Instruction, own: list[Access]) -> int:
    """A write past the end gets room. What a read past that end should find, nobody knows."""
    ends = ((a.offset or 0) + (a.size or 0) for a in own if not a.reads)
    return max(alloca.element.size, 1, *ends)


def _overruns(access: Access, size: int) -> bool:
    start = access.offset or 0
    return start < 0 or start + (access.size or 0) > size


def _shape(
    alloca: Instruction, size: int, own: list[Access], is_kept: bool, bounding: set[str]
) -> Shape | None:
    """What only helpers write, the verifier knows nothing of. All else gets whole slots.

    A number that bounds an access must start a slot. None if two such can't both do that.
    """
    align = max(alloca.align, alloca.element.align)
    writers = (a.instruction for a in own if a.instruction.opcode != "load")
    if not is_kept and all(each.helper not in (None, MAP_LOOKUP) for each in writers):
        return Shape(size, align if size < SLOT_BYTES else max(align, SLOT_BYTES))
    stored = {a.offset for a in own if a.instruction.opcode == "store"}
    leads = {
        -a.offset % SLOT_BYTES
        for a in own
        if a.instruction.result in bounding and a.offset is not None and a.offset in stored
    }
    # Those that its alignment rules out never did start a slot.
    leads = {lead for lead in leads if lead % align == 0}
    if len(leads) > 1:
        return None
    lead = max(leads, default=0)
    return Shape(_rounded(lead + size, SLOT_BYTES), max(align, SLOT_BYTES), lead, True)


def _conflicts(
    function: Function, sizes: dict[str, int], own: dict[str, list[Access]], kept: set[str]
) -> dict[str, dict[str, int]]:
    """For each local, the bytes of each other one that are in use while any of its own is."""
    firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    whole = {name: (1 << size) - 1 << firsts[name] for name, size in sizes.items()}
    effects: dict[Instruction, Effect] = defaultdict(Effect)
    touched: dict[Instruction, int] = defaultdict(int)
    for name, size in sizes.items():
        for user, _, offset, length, reads, fills in own[name]:
            start = offset or 0
            length = size - start if offset is None or length is None else length
            bits, effect = (1 << length) - 1 << firsts[name] + start, effects[user]
            effects[user] = Effect(effect.reads | bits * reads, effect.kills | bits * fills)
            touched[user] |= bits
    # For the bytes that an instruction touches, all that are in use there.
    beside: dict[int, int] = defaultdict(int)
    for each, live in live_after(function, effects):
        if bits := live if each is function.instructions[0] else touched.get(each, 0):
            beside[bits] |= bits | live
    always = sum(bits for name, bits in whole.items() if name in kept)
    found = {}
    for name, mine in whole.items():
        busy = -1 if name in kept else always
        for bits, in_use in beside.items():
            busy |= in_use if bits & mine else bits if in_use & mine else 0
        others = (other for other in sizes if other != name and busy & whole[other])
        found[name] = {other: (busy & whole[other]) >> firsts[other] for other in others}
    return found


def _first_fit(
    order: list[str], shapes: dict[str, Shape], conflicts: dict[str, dict[str, int]]
) -> Placement:
    starts: dict[str, int] = {}
    for name in order:
        taken = 0
        for other, busy in conflicts[name].items():
            if other in starts:
                busy <<= starts[other] + shapes[other].lead
                taken |= _whole_slots(busy) if shapes[other].is_tracked else busy
        start, needed = 0, (1 << shapes[name].size) - 1
        while taken >> start & needed:
            start += shapes[name].align
        starts[name] = start
    end = max(start + shapes[name].size for name, start in starts.items())
    offsets = {name: start + shapes[name].lead for name, start in starts.items()}
    align = max(SLOT_BYTES, *(shape.align for shape in shapes.values()))
    return Placement(offsets, _rounded(end, align), align)


def _whole_slots(bits: int) -> int:
    """A slot's 8 bytes are one byte of the set."""
    slots = bits.to_bytes(bits.bit_length() // 8 + 1)
    return int.from_bytes(bytes(0xFF if slot else 0 for slot in slots))


def _rounded(size: int, align: int) -> int:
    return -(-size // align) * align
