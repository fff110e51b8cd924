"""What the backend leaves of a function's blocks and values before it selects instructions."""

from collections import Counter

from bpfspill.llvm.formats.ir import Function, Instruction


def keeps_blocks(function: Function) -> bool:
    """Whether the backend selects these very blocks: none is dead, folded, merged or split."""
    successors: dict[str, set[str]] = {}
    for label, (*_, last) in function.blocks.items():
        if last.opcode in ("br", "switch"):
            if any(not condition.value.startswith("%") for condition in last.operands[:1]):
                return False
            successors[label] = set(last.labels)
    reached, pending = {function.entry}, [function.entry]
    while pending:
        fresh = successors.get(pending.pop(), set()) - reached
        reached |= fresh
        pending += fresh
    entries = Counter(block for targets in successors.values() for block in targets)
    return (
        reached == function.blocks.keys()
        and not any(len(to) == 1 and entries[min(to)] == 1 for to in successors.values())
        and not any(function.calls("@memcmp", "@bcmp"))
    )


def is_needed(function: Function, instruction: Instruction) -> bool:
    """Whether its result reaches a call, a branch, or a store that can't be dead."""
    seen, pending = {instruction}, [instruction]
    while pending:
        current = pending.pop()
        if current.opcode == "store" and not current.is_volatile:
            target = function.definition(current.operands[1].value)
            if target and target.opcode == "alloca":
                continue
        if not current.result or (current is not instruction and current.is_plain_call):
            return True
        fresh = set(function.users(current.result)) - seen
        seen |= fresh
        pending += fresh
    return False
