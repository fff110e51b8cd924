"""Restores the order in which selection made a function, which MIR doesn't record.

A register lists its readers, and a block its predecessors, in the order that they were made. IR
blocks are selected in reverse post-order. One that becomes several blocks gives first the block
that holds its own code, then those of its conditions or its switch. A phi gets each operand when
the block that it comes from is done.
"""

from bpfmodel import mir
from bpfmodel.behaviours import ASKS_FOR_CONSTANT_MEMORY
from bpfmodel.machine.build import build
from bpfmodel.machine.code import REGISTER, Block, Operand
from bpfmodel.machine.flow import walk
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.ssa.aliasing import reads_constant
from bpfmodel.ssa.switches import switch_code_order, switch_edge_order


def selected(source: mir.Function, profile: Profile) -> MachineFunction:
    """The machine function of MIR from just before finalize-isel."""
    function = build(source, profile)
    if function.has_attribute("optnone"):
        raise OutsideModel("it isn't optimised, so the fast register allocator takes it")
    parts: dict[str, list[Block]] = {}
    for block in function.blocks:
        parts.setdefault(block.origin or repr(block), []).append(block)
    if function.ir is None:
        function.ir = _inferred_ir(parts)
    if profile.has(ASKS_FOR_CONSTANT_MEMORY):
        _mark_constant_loads(function)
    if len(function.blocks) == 1 and not function.blocks[0].successors:
        return function
    code_order, edge_order = _selection_order(function.ir, parts)
    _relist_uses(function, code_order)
    if not any(block.predecessors for block in source.blocks):
        places = {block: place for place, block in enumerate(edge_order)}
        for block in function.blocks:
            block.predecessors.sort(key=lambda predecessor: places[predecessor])
    return function


def _mark_constant_loads(function: MachineFunction) -> None:
    for block in function.blocks:
        for load in block.instructions():
            if load.access and not load.is_invariant and load.is_safe_to_move(False):
                load.is_invariant = reads_constant(function, load)


def _inferred_ir(parts: dict[str, list[Block]]) -> mir.Ir:
    """As much of the IR as the machine code shows."""
    labels = {block: name for name, blocks in parts.items() for block in blocks}
    successors = {
        name: tuple([labels[to] for b in blocks for to in b.successors if to not in blocks[1:]])
        for name, blocks in parts.items()
    }
    many_ways = frozenset([name for name, targets in successors.items() if len(set(targets)) > 2])
    return mir.Ir(successors, many_ways, frozenset(), (), _unknown_value, lambda _: [None])


def _unknown_value(name: str) -> mir.IrValue:
    return mir.IrValue("global" if name.startswith("@") else "other")


def _selection_order(ir: mir.Ir, parts: dict[str, list[Block]]) -> tuple[list[Block], list[Block]]:
    """The blocks in the order that they got their code, and that they got their edges."""

    def onward(head: Block) -> list[Block]:
        labels = ir.successors.get(head.origin or repr(head), ())
        return [parts[label][0] for label in labels if label in parts]

    heads = [blocks[0] for blocks in parts.values()]
    seen: set[Block] = set()
    reached = walk(heads[0], onward, seen)[1][::-1]
    code_order: list[Block] = []
    edge_order: list[Block] = []
    for head in reached + [head for head in heads if head not in seen]:
        name = head.origin or repr(head)
        code_order += switch_code_order(parts[name]) if name in ir.switches else parts[name]
        edge_order += switch_edge_order(parts[name]) if name in ir.switches else parts[name]
    return code_order, edge_order


def _relist_uses(function: MachineFunction, order: list[Block]) -> None:
    for register in function.virtuals:
        register.uses.clear()
    from_block: dict[Block | None, list[Operand]] = {}
    for block in order:
        for phi in block.phis():
            for place in range(2, len(phi.operands), 2):
                from_block.setdefault(phi.operands[place].target, []).append(
                    phi.operands[place - 1]
                )
    for block in order:
        for instruction in block.instructions():
            if instruction.opcode is not PHI:
                for operand in instruction.operands:
                    if operand.register.is_virtual and not operand.is_def:
                        operand.register.uses.append(operand)
        ranks = {to: rank for rank, to in enumerate(block.successors)}
        for operand in sorted(
            from_block.get(block, []), key=lambda o: ranks.get(o.instruction.block, 0)
        ):
            if operand.kind == REGISTER:
                operand.register.uses.append(operand)
