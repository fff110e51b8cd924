"""The order in which selection makes the blocks of a switch, and their edges.

After the block that holds the switch come its bit tests and then its jump tables, each from the
lowest cases up and each after the check of its range. Last come the comparisons of the search
tree, upper half first. A jump table's edges exist before any code does.
"""

from bpfmodel.machine.code import Block
from bpfmodel.machine.flow import walk


def switch_code_order(blocks: list[Block]) -> list[Block]:
    bit_tests, tables, comparisons = _stages(blocks)
    return list(dict.fromkeys([blocks[0], *bit_tests, *tables, *comparisons, *blocks]))


def switch_edge_order(blocks: list[Block]) -> list[Block]:
    bit_tests, tables, comparisons = _stages(blocks)
    jumps = [block for block in tables if _is_table_jump(block)]
    checks = [block for block in comparisons if block in tables]
    return list(dict.fromkeys([*jumps, blocks[0], *checks, *bit_tests, *comparisons, *blocks]))


def _stages(blocks: list[Block]) -> tuple[list[Block], list[Block], list[Block]]:
    inside = set(blocks[1:])
    upward = walk(blocks[0], lambda b: [to for to in b.successors if to in inside], set())[0]
    downward = walk(blocks[0], lambda b: [to for to in b.successors[::-1] if to in inside], set())[
        0
    ]
    bit_tests: list[Block] = []
    tables: list[Block] = []
    for check in upward:
        if not check.successors or check.successors[-1] not in inside or not _checks_range(check):
            continue
        guarded = check.successors[-1]
        if _is_table_jump(guarded):
            tables += [check, guarded]
            continue
        bit_tests.append(check)
        while guarded in inside and len(guarded.predecessors) == 1 and guarded.successors:
            bit_tests.append(guarded)
            guarded = guarded.successors[-1]
    return bit_tests, tables, downward


def _is_table_jump(block: Block) -> bool:
    return block.last is not None and block.last.opcode.is_indirect_branch


def _checks_range(block: Block) -> bool:
    """Whether a value above a constant takes it to its first successor, or it has no other."""
    branch = block.first_terminator()
    if branch is None or len(block.successors) == 1:
        return True
    if (
        not branch.opcode.name.startswith("JUGT")
        or branch.operands[2].target is not block.successors[0]
    ):
        return False
    value = branch.operands[0].register.definition()
    return value is None or not value.opcode.name.startswith("MOV_ri")
