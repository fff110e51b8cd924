"""Takes out of IR what a test doesn't need and another release may not read."""

import re
from collections.abc import Callable

from bpfspill.llvm.formats.ir import Module, find_operations

_ATTRIBUTE = (
    r"common|dso_local|local_unnamed_addr|noundef|nocapture|nofree|nonnull|readnone|readonly|writeonly"
    r"|writable|immarg|dead_on_\w+(?:\(\d+\))?|(?:captures|dereferenceable|memory)\([^()]*\)"
    r"|initializes\((?:[^()]|\([^()]*\))*\)"
)
_STRING = r'"[^"\n]*"'
_NEW_FLAGS = (
    r" (?:disjoint|nneg|samesign|nusw|range\([^()]*\))(?= )|(?<=trunc)(?: nuw| nsw)+"
    r"|(?:(?<=getelementptr)|(?<=inbounds)) nuw"
)
_OLD_ATTRIBUTES = "nounwind|noinline|noreturn|optnone|optsize|minsize|naked"
_NEEDLESS = (
    r"^(?:source_filename|target datalayout|target triple) = .*\n|^ *;.*\n| +;.*",
    r"^!.*\n|^ *#dbg_.*\n|^.*@llvm\.dbg\..*\n|,? ![\w.]+ !\d+",
    rf" (?:{_ATTRIBUTE})(?=[\s,)])",
    r"^attributes #.*\n| #\d+\b",
)


def tidied(ir: str, keeps_fault: Callable[[str], bool]) -> str | None:
    """With as much taken out as the fault allows; None if the IR doesn't show it at all."""
    header, metadata, attributes, groups = _NEEDLESS
    tried = set()
    for patterns in (
        _NEEDLESS,
        (header, metadata, attributes),
        (header, attributes, groups),
        (header, attributes),
        (),
    ):
        text = ir
        for pattern in patterns:
            # A string is matched first, so that nothing inside it is.
            text = re.sub(f"(?m)({_STRING})|{pattern}", lambda match: match[1] or "", text)
        text = re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"
        if text not in tried and keeps_fault(text):
            return text
        tried.add(text)
    return None


def portable(ir: str) -> str:
    """Without the numbers of unnamed parameters, which release 9 refuses and none needs."""
    return re.sub(r"(?m)^define .*", lambda header: re.sub(r" %\d+(?=[,)])", "", header[0]), ir)


def in_older_dialect(ir: str) -> str:
    """Without the flags and attributes that recent releases have added, which only promise more."""

    def plain_group(group: re.Match[str]) -> str:
        kept = re.findall(rf"{_STRING}(?:={_STRING})?|\b(?:{_OLD_ATTRIBUTES})\b", group[2])
        return f"{group[1]} {' '.join(kept) or 'nounwind'} }}"

    ir = re.sub(r"(?m)^(attributes #\d+ = \{)(.*)", plain_group, ir)
    ir = re.sub(f"({_STRING})|{_NEW_FLAGS}", lambda match: match[1] or "", ir)
    ir = re.sub(r"(?m)^(declare .*@llvm\.lifetime\.\S+\()(?=ptr)", r"\1i64, ", ir)
    return re.sub(r"(@llvm\.lifetime\.\S+\()(?=ptr)", r"\1i64 -1, ", ir)


def invented_addresses(ir: str) -> int:
    """How many memory operations go through no pointer at all, as llvm-reduce likes to leave."""
    sides = [(each.dst, each.src or each.dst) for each in find_operations(Module(ir))]
    return sum(any(side.base[0] not in "%@" for side in pair) for pair in sides)
