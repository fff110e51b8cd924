"""The shape of a function's control flow."""

from bpfmodel.mir import Block, Function, Instr, Operand


def predecessors(function: Function) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {block.number: [] for block in function.blocks}
    for block in function.blocks:
        for successor in block.successors:
            found[successor].append(block.number)
    return found


def depth_first(function: Function) -> list[Block]:
    """The blocks that can be reached, each before those first found through it."""
    unvisited = {block.number: block for block in function.blocks}
    order = []
    pending = [function.blocks[0].number]
    while pending:
        block = unvisited.pop(pending.pop(), None)
        if block is not None:
            order.append(block)
            pending.extend(reversed(block.successors))
    return order


def looping_blocks(function: Function) -> set[int]:
    """Those in a cycle or between two: what is left after peeling blocks off both ends."""
    before = predecessors(function)
    after = {block.number: list(block.successors) for block in function.blocks}
    return _unpeeled(before, after) & _unpeeled(after, before)


def _unpeeled(incoming: dict[int, list[int]], outgoing: dict[int, list[int]]) -> set[int]:
    waiting = {number: len(edges) for number, edges in incoming.items()}
    free = [number for number, count in waiting.items() if not count]
    while free:
        for number in outgoing[free.pop()]:
            waiting[number] -= 1
            if not waiting[number]:
                free.append(number)
    return {number for number, count in waiting.items() if count}


def expand_selects(function: Function) -> Function:
    """Predicts EmitInstrWithCustomInserter: a Select is a branch over an empty block, and a phi."""
    blocks = []
    spare = max([block.number for block in function.blocks]) + 1
    # A block's successors are now reached from its last part.
    last_parts: dict[Operand, Operand] = {}
    for block in function.blocks:
        number = block.number
        instrs: list[Instr] = []
        for instr in block.instrs:
            if not instr.opcode.startswith("Select") or len(instr.uses) != 5:
                instrs.append(instr)
                continue
            instrs.append(Instr("branch", (), instr.uses[:2]))
            blocks += [Block(number, instrs, (spare, spare + 1)), Block(spare, [], (spare + 1,))]
            sources = (instr.uses[3], f"%bb.{number}", instr.uses[4], f"%bb.{spare}")
            number, instrs = spare + 1, [Instr("PHI", instr.defs, sources)]
            last_parts[f"%bb.{block.number}"] = f"%bb.{number}"
            spare += 2
        blocks.append(Block(number, instrs, block.successors))
    if not last_parts:
        return function
    first_parts = {block.number for block in function.blocks}
    for block in blocks:
        for place, instr in enumerate(block.instrs):
            if instr.opcode == "PHI" and block.number in first_parts:
                renamed = tuple([last_parts.get(use, use) for use in instr.uses])
                block.instrs[place] = Instr("PHI", instr.defs, renamed)
    return Function(function.name, blocks, function.classes, function.locals)
