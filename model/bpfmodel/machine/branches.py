"""Predicts SplitCriticalEdge: puts a block of its own on an edge.

LLVM must understand the branches that it would redirect, and BPF's analyzeBranch understands no
conditional one. That leaves the edges of a jump table, and the plain way out of an `asm goto`.
"""

from bpfmodel.machine.code import CERTAIN, Block, Instruction, label
from bpfmodel.machine.flow import add_edge, redirect_edge
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import INLINEASM_BR, JMP


def is_asm_goto_target(block: Block) -> bool:
    if not block.address_taken:
        return False
    return any(i.opcode is INLINEASM_BR for each in block.predecessors for i in each.instructions())


def can_split_edge(function: MachineFunction, source: Block, target: Block) -> bool:
    if is_asm_goto_target(target):
        return False
    branch = source.first_terminator()
    return branch is None or branch.opcode is JMP or _own_jump_table(function, source) is not None


def split_edge(function: MachineFunction, source: Block, target: Block) -> Block | None:
    """The new block comes straight after the source. The caller forgets the analyses."""
    if not can_split_edge(function, source, target):
        return None
    middle = function.new_block()
    position = function.blocks.index(source) + 1
    function.blocks.insert(position, middle)
    table, branch = _own_jump_table(function, source), source.first_terminator()
    if table is not None:
        table[:] = [middle if entry is target else entry for entry in table]
    elif branch is not None:
        branch.erase()
    redirect_edge(source, target, middle)
    add_edge(middle, target, CERTAIN)
    if function.blocks[position + 1 : position + 2] != [target]:
        middle.insert(Instruction(JMP, [label(target)]))
    for phi in target.phis():
        for operand in phi.operands:
            if operand.target is source:
                operand.target = middle
    middle.live_ins = list(target.live_ins)
    return middle


def _own_jump_table(function: MachineFunction, block: Block) -> list[Block] | None:
    """The table that the block jumps through, unless another block may use it too."""
    number = _jump_table_number(block)
    if not 0 <= number < len(function.jump_tables):
        return None
    table = function.jump_tables[number]
    for other in table[0].predecessors:
        branch = other.first_terminator()
        is_opaque = other is not block and branch is not None and branch.opcode is not JMP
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
