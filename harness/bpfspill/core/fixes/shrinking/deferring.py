"""Moves the constants that a local starts with down to just before its first use.

`struct event e = {}` at the top of a function holds its bytes from there on. Once that is written
later, packing can give them to the locals that come first.
"""

from collections import defaultdict

from bpfspill.core.fixes.shrinking.accesses import Access, Accesses
from bpfspill.core.fixes.shrinking.editing import Editor
from bpfspill.core.fixes.shrinking.flow import dominators, reachable
from bpfspill.llvm.formats.ir import Function, Instruction
from bpfspill.llvm.formats.ir.module import Span


def defer(function: Function) -> dict[Span, str]:
    accesses, editor, above = Accesses(function), Editor(function, "later"), dominators(function)
    own: dict[str, list[Access]] = defaultdict(list)
    for access in accesses.found:
        if access.local in accesses.locals and access.local not in accesses.kept:
            own[access.local].append(access)
    for found in own.values():
        start = found[0].instruction.block
        count = next((n for n, a in enumerate(found) if not _sets_a_constant(a, start)), len(found))
        users = [access.instruction for access in found[count:]]
        if count and (place := _latest_place(function, above, start, users)):
            for store in (access.instruction for access in found[:count]):
                editor.replace(store, "")
                editor.add(place, store.opcode + store.text, has_result=False)
    return editor.edits()


def _sets_a_constant(access: Access, block: str) -> bool:
    each = access.instruction
    if not access.fills or each.block != block or each.is_volatile or each.ordering:
        return False
    if each.opcode == "store":
        return not each.operands[0].value.startswith("%")
    return each.callee.startswith("@llvm.memset.") and each.operands[1].integer is not None


def _latest_place(
    function: Function, above: dict[str, list[str]], start: str, users: list[Instruction]
) -> Instruction | None:
    """It comes before every user, and can't be reached twice without passing `start` again."""
    chains = [above.get(user.block, []) for user in users]
    common = [level[0] for level in zip(*chains, strict=False) if len(set(level)) == 1]
    if start not in common:
        return None
    for label in reversed(common[common.index(start) :]):
        block = function.blocks[label]
        if label == start or label not in reachable(function, block[-1].labels, without=start):
            return next((user for user in users if user.block == label), block[-1])
    return None
