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

    def upper_half_first(block: Block) -> list[Block]:
        return [to for to in reversed(block.successors) if to in inside]

    clusters = []
    for check in blocks:
        if check.successors and check.successors[-1] in inside and _checks_range(check):
            clusters.append(_cluster(check, inside))
    bit_tests: list[Block] = []
    tables: list[Block] = []
    # The code doesn't show which cases are lowest, but it numbers its registers as it is made.
    for cluster in sorted(clusters, key=_last_register):
        (tables if _is_table_jump(cluster[-1]) else bit_tests).extend(cluster)
    return bit_tests, tables, walk(blocks[0], upper_half_first, set())[0]


def _cluster(check: Block, inside: set[Block]) -> list[Block]:
    """A check of the range, with the jump or the run of bit tests that it guards."""
    cluster = [check, check.successors[-1]]
    while cluster[-1].successors and not _is_table_jump(cluster[-1]):
        following = cluster[-1].successors[-1]
        if following not in inside or len(following.predecessors) > 1 or following in cluster:
            break
        cluster.append(following)
    return cluster


def _last_register(blocks: list[Block]) -> int:
    written = [o for b in blocks for each in b.instructions() for o in each.operands if o.is_def]
    return max([o.register.number for o in written if o.register.is_virtual], default=0)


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
