"""The pairs fix: each constant-size memory operation in optimised IR becomes plain accesses.

    call void @llvm.memcpy(ptr align 2 %d, ptr align 4 %s, i64 3, i1 false)

becomes, with each address a getelementptr from the operand,

    %0 = load volatile i16, ptr %s          store volatile i16 %0, ptr %d
    %1 = load volatile i8, ptr %s+2         store volatile i8 %1, ptr %d+2

Volatile accesses are neither merged nor reordered by any release, so one value is live at a time.
"""

import re
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from bpfmodel.pairs import (
    FOLDS_ANY_GLOBAL_LOAD,
    IMMEDIATE,
    MAX_ACCESSES,
    TESTED,
    Alignment,
    local_alignment,
    plan,
)
from bpfmodel.profile import NEWEST_RELEASE, Profile
from bpfspill.fixes.pairs_text import Expansion, splice
from bpfspill.ir import Function, Module, Operation, find_operations
from bpfspill.ir.constants import constant_bytes
from bpfspill.ir.operations import COMPARISONS

# These directives count each value's uses, which the rewrite changes.
_USE_LIST_ORDER = re.compile(r"\n *uselistorder(?:_bb)? .*")


class Uncured(NamedTuple):
    operation: Operation
    # Completes "can't expand memcpy: ...".
    reason: str


class Rewritten(NamedTuple):
    ir: str
    cured: list[Operation]
    uncured: list[Uncured]


def rewrite(
    ir: str | Module,
    release: int = NEWEST_RELEASE,
    wanted: Callable[[Operation], bool] | None = None,
    raise_locals: bool = True,
) -> Rewritten:
    """Expands every operation, or those that `wanted` picks, for that release's backend.

    `raise_locals` lets a local that is written get a higher alignment, which may pad the frame.
    May raise IrError.
    """
    module = Module(ir) if isinstance(ir, str) else ir
    planner = _Planner(module, release, raise_locals)
    operations = filter(wanted, find_operations(module))
    pieces, cured, uncured, position = [], [], [], 1
    for name, group in groupby(operations, lambda operation: operation.function):
        function = module.functions[name]
        expansions = []
        for operation in group:
            expansion = planner.expansion(function, operation)
            if isinstance(expansion, str):
                uncured.append(Uncured(operation, expansion))
            else:
                cured.append(operation)
                expansions.append(expansion)
        pieces += [module.text[position : function.start], splice(module, function, expansions)]
        position = function.start + len(function.text)
    text = "".join([*pieces, module.text[position:]])
    if cured and "uselistorder" in text:
        text = _USE_LIST_ORDER.sub("", text)
    return Rewritten(text, cured, uncured)


class _Planner:
    def __init__(self, module: Module, release: int, raise_locals: bool) -> None:
        self.folds_loads = Profile(release, "").has(FOLDS_ANY_GLOBAL_LOAD)
        self.module, self.raise_locals = module, raise_locals
        self.constants: dict[str, bytes | None] = {}

    def expansion(self, function: Function, operation: Operation) -> Expansion | str:
        """How to expand the operation, or why that can't be done."""
        size, dst, src = operation.size, operation.dst, operation.src
        if operation.op in COMPARISONS:
            return "only copies and fills can be expanded"
        if size is None:
            return "its length is not a constant"
        data = self._source_bytes(operation, size)
        loaded = src if data is None else None
        src_known, dst_known = loaded.known if loaded else IMMEDIATE, dst.known
        if self.raise_locals and (dst.kind, dst.offset) == ("local", 0):
            dst_known = Alignment(local_alignment(dst.align, size, src_known))
        if loaded:
            may_overlap = operation.op == "memmove" and not dst.is_apart_from(loaded)
            steps = plan(size, dst_known, src_known, may_overlap, dst.distance_to(loaded))
        else:
            steps = plan(size, dst_known)
        if steps is None:
            return f"its {size:,} bytes would take more than {MAX_ACCESSES:,} stores"
        if steps.direction == TESTED and " = alloca " in _rest_of_block(function, operation):
            return "a local is declared after it"  # Out of the first block, it would be dynamic.
        raised = dst_known.modulus if dst_known.bytes > dst.align else None
        variable = self.module.variable(loaded.base) if loaded and self.folds_loads else None
        hidden = bool(variable and variable.initialiser.startswith(("{", "<", "[")))
        return Expansion(operation, steps, data, raised, hidden)

    def _source_bytes(self, operation: Operation, size: int) -> bytes | None:
        src = operation.src
        if not src or operation.volatile or src.offset is None or src.offset < 0:
            return None
        if src.base not in self.constants:
            self.constants[src.base] = constant_bytes(self.module, src.base)
        whole = self.constants[src.base]
        if whole is None or src.offset + size > len(whole):
            return None
        return whole[src.offset : src.offset + size]


def _rest_of_block(function: Function, operation: Operation) -> str:
    start = operation.span[1] - function.start
    end = function.text.find("\n\n", start)
    return function.text[start : end if end >= 0 else None]
