"""Predicts PHIElimination: each phi becomes copies through a new register.

    c = PHI a, bb.1, b, bb.2        bb.1: t = COPY a      bb.2: t = COPY b      here: c = COPY t

A copy at the end of a block with several successors runs on all of their paths. So first such an
edge gets a block of its own, where that would let the copy be the last reader of its source or
would take it out of a loop. A loop's back edge is never split.
"""

from bpfmodel.behaviours import EARLY_COPIES_FOR_ASM_GOTO, SHARES_PHIS_ON_ANY_EDGE
from bpfmodel.machine.branches import can_split_edge, split_edge
from bpfmodel.machine.code import Block, Instruction, Operand, Register, read, write
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.loops import Loop, Loops
from bpfmodel.machine.opcodes import COPY, IMPLICIT_DEF, INLINEASM_BR, PHI
from bpfmodel.profile import Profile
from bpfmodel.regalloc.liveness import Liveness

# Each operand of a phi: its register, whether it is the low half, and where it comes from.
_Sources = tuple[tuple[Register, bool, Block], ...]


def eliminate_phis(function: MachineFunction) -> None:
    merges = [block for block in function.blocks if block.phis()]
    if any(
        _is_splittable(function, each, block) for block in merges for each in block.predecessors
    ):
        liveness, loops = Liveness(function), function.analysis(Loops)
        for block in merges:
            _split_edges_into(block, function, liveness, loops)
        function.forget_analyses()
    carriers: dict[_Sources, Register] = {}
    shares_always = function.profile.has(SHARES_PHIS_ON_ANY_EDGE)
    for block in merges:
        shares = shares_always or all(len(each.successors) > 1 for each in block.predecessors)
        for phi in block.phis():
            _replace(phi, function, carriers if shares else {})


def _is_splittable(function: MachineFunction, source: Block, target: Block) -> bool:
    return len(source.successors) > 1 and can_split_edge(function, source, target)


def _incoming(phi: Instruction) -> list[tuple[Operand, Block]]:
    pairs = zip(phi.operands[1::2], phi.operands[2::2], strict=True)
    return [(value, label.target) for value, label in pairs if label.target is not None]


def _split_edges_into(
    block: Block, function: MachineFunction, liveness: Liveness, loops: Loops
) -> None:
    loop = loops.loop_of(block)
    for phi in block.phis():
        for value, source in _incoming(phi):
            if source is block or block not in source.successors:
                continue
            if not _is_splittable(function, source, block):
                continue
            source_loop = loops.loop_of(source)
            if loops.is_header(block) and source_loop is loop:
                continue
            if not liveness.holds(liveness.leaving(source), value.register):
                continue
            is_needed_anyway = liveness.holds(liveness.entering[block], value.register)
            if is_needed_anyway and not _leaves(source_loop, block):
                continue
            liveness.add_split(split_edge(function, source, block))


def _leaves(loop: Loop | None, target: Block) -> bool:
    return loop is not None and not loop.contains(target)


def _replace(
    phi: Instruction, function: MachineFunction, carriers: dict[_Sources, Register]
) -> None:
    """Equal phis share one new register. The copies out of them end up in reverse order."""
    block, result = phi.block, phi.operands[0].register
    incoming = _incoming(phi)
    phi.erase()
    if not any(_is_defined(value) for value, _ in incoming):
        block.insert(Instruction(IMPLICIT_DEF, [write(result)]), block.first_non_phi())
        return
    sources = tuple([(value.register, value.low_half, source) for value, source in incoming])
    is_new = sources not in carriers
    if is_new:
        carriers[sources] = function.new_virtual(result.wide)
    carrier = carriers[sources]
    block.insert(
        Instruction(COPY, [write(result), read(carrier)], phi.location), block.first_non_phi()
    )
    served: set[Block] = set()
    for value, source in reversed(incoming if is_new else []):
        if source in served:
            continue
        served.add(source)
        if _is_defined(value):
            copy = Instruction(COPY, [write(carrier), read(value.register, value.low_half)])
        else:
            copy = Instruction(IMPLICIT_DEF, [write(carrier)])
        source.insert(copy, _place_for_copy(source, block, value.register, function.profile))


def _is_defined(value: Operand) -> bool:
    if value.is_undef:
        return False
    return any(each.instruction.opcode is not IMPLICIT_DEF for each in value.register.defs)


def _place_for_copy(
    source: Block, target: Block, register: Register, profile: Profile
) -> Instruction | None:
    """Before the branches, and before an `asm goto` too, unless the value is only made after it."""
    if not target.is_asm_target:
        return source.first_terminator()
    instructions = source.instructions()
    has_goto = any(each.opcode is INLINEASM_BR for each in instructions)
    if not has_goto and not profile.has(EARLY_COPIES_FOR_ASM_GOTO):
        return source.first_terminator()
    for instruction in reversed(instructions):
        if instruction.opcode is not PHI and instruction is register.definition():
            return instruction.next
        if instruction.opcode is INLINEASM_BR:
            return instruction
    return source.first_non_phi()
