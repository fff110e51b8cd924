"""What the backend understands of a block's branches, and the edges that it can therefore split.

BPF's analyzeBranch gives up on every conditional branch. So the only edges with a sibling that can
be split are those of a jump table, and the one on which an `asm goto` falls through.
"""

from bpfmodel.machine.code import CERTAIN, Block, Instruction, Operand, label
from bpfmodel.machine.flow import add_edge, redirect_edge
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import JMP


def is_analysable(block: Block) -> bool:
    """Whether it ends in nothing but unconditional jumps."""
    instruction = block.last
    while instruction is not None and instruction.opcode is JMP:
        instruction = instruction.previous
    return instruction is None or not instruction.opcode.is_terminator


def can_fall_into(block: Block, following: Block | None) -> bool:
    """Predicts canFallThrough, given the next block of the layout. A jump to it counts."""
    if following is None or following not in block.successors:
        return False
    last = block.last
    if last is None or not last.opcode.is_barrier:
        return True
    return is_analysable(block) and last.operands[0].target is following


def remove_jumps(block: Block) -> None:
    while block.last is not None and block.last.opcode is JMP:
        block.last.erase()


def add_jump(block: Block, target: Block) -> None:
    block.insert(Instruction(JMP, [label(target)]))


def can_hoist_into(block: Block) -> bool:
    """Predicts isLegalToHoistInto."""
    if block.last is not None and block.last.opcode.is_return:
        return False
    return not any(successor.is_asm_target for successor in block.successors)


def incoming(phi: Instruction, source: Block) -> Operand:
    """What the phi reads on the way from that block."""
    operands = phi.operands
    return next(operands[n - 1] for n in range(2, len(operands), 2) if operands[n].target is source)


def rename_source(block: Block, old: Block, new: Block) -> None:
    """Tells the block's phis that what came from `old` now comes from `new`."""
    for phi in block.phis():
        for operand in phi.operands:
            if operand.target is old:
                operand.target = new


def can_split_edge(function: MachineFunction, source: Block, target: Block) -> bool:
    if target.is_asm_target:
        return False
    return is_analysable(source) or _own_jump_table(function, source) is not None


def split_edge(function: MachineFunction, source: Block, target: Block) -> Block:
    """Puts an empty block on the edge, after the source. The caller forgets stale analyses."""
    middle = function.new_block()
    place = function.blocks.index(source) + 1
    following = function.blocks[place] if place < len(function.blocks) else None
    function.blocks.insert(place, middle)
    redirect_edge(source, target, middle)
    table = _own_jump_table(function, source)
    if table is not None:
        table[:] = [middle if block is target else block for block in table]
    else:
        remove_jumps(source)
    add_edge(middle, target, CERTAIN)
    if following is not target:
        add_jump(middle, target)
    rename_source(target, source, middle)
    middle.live_ins = list(target.live_ins)
    return middle


def _own_jump_table(function: MachineFunction, block: Block) -> list[Block] | None:
    """The table that the block jumps through, unless another block may use it too."""
    number = _jump_table_number(block)
    if not 0 <= number < len(function.jump_tables):
        return None
    table = function.jump_tables[number]
    for other in table[0].predecessors:
        is_opaque = other is not block and not is_analysable(other)
        if is_opaque and _jump_table_number(other) in (number, -1):
            return None
    return table


def _jump_table_number(block: Block) -> int:
    """Follows the first operand back through `JX (LDD (ADD_rr (LD_imm64 table), index))`."""
    instruction = block.first_terminator()
    for name, position in (("JX", 0), ("LDD", 1), ("ADD_rr", 1)):
        if instruction is None or instruction.opcode.name != name:
            return -1
        instruction = instruction.operands[position].register.definition()
    table = "" if instruction is None else instruction.operands[-1].symbol
    return int(table.rpartition(".")[2]) if table.startswith("%jump-table.") else -1
