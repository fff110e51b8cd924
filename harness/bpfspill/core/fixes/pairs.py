"""The pairs fix: each constant-size memory operation in optimised IR becomes plain accesses.

    call void @llvm.memcpy(ptr align 2 %d, ptr align 4 %s, i64 3, i1 false)

becomes, with each address a getelementptr from the operand,

    %0 = load volatile i16, ptr %s          store volatile i16 %0, ptr %d
    %1 = load volatile i8, ptr %s+2         store volatile i8 %1, ptr %d+2

Volatile accesses are neither merged nor reordered by any release, so one value is live at a time.
"""

from collections.abc import Callable, Container
from itertools import groupby
from typing import NamedTuple

from bpfmodel.behaviours import FOLDS_VOLATILE_LOADS
from bpfmodel.pairs import (
    IMMEDIATE,
    MAX_ACCESSES,
    TESTED,
    Alignment,
    local_alignment,
    plan,
)
from bpfmodel.profile import Profile
from bpfspill.core.fixes.pairs_text import Expansion, edits_for, with_library
from bpfspill.llvm.formats.ir import Function, Module, Operation, find_operations
from bpfspill.llvm.formats.ir.constants import constant_bytes
from bpfspill.llvm.formats.ir.module import Span
from bpfspill.llvm.formats.ir.operations import COMPARISONS


class Unexpanded(NamedTuple):
    operation: Operation
    # Completes "can't expand memcpy: ...".
    reason: str


class Rewritten(NamedTuple):
    ir: str
    expanded: list[Operation]
    unexpanded: list[Unexpanded]


def rewrite(
    ir: str | Module,
    release: int,
    *,
    wanted: Callable[[Operation], bool] | None = None,
    fixed_frames: Container[str] = (),
    library: Container[str] = (),
) -> Rewritten:
    """Expands every operation, or those that `wanted` picks, for that release's backend.

    A local that is written may get a higher alignment, except in the functions `fixed_frames`.
    What can't be expanded becomes an ordinary call if `library` has it. May raise IrError.
    """
    module = Module(ir) if isinstance(ir, str) else ir
    planner = Planner(module, release, fixed_frames)
    operations = filter(wanted, find_operations(module))
    edits: dict[Span, str] = {}
    expanded, unexpanded, called = [], [], []
    for name, group in groupby(operations, lambda operation: operation.function):
        expansions = []
        for operation in group:
            expansion = planner.expansion(operation)
            if not isinstance(expansion, str):
                expansions.append(expansion)
            elif operation.op in library and _can_be_called(operation):
                expansions.append(Expansion(operation, None))
                called.append(operation)
            else:
                unexpanded.append(Unexpanded(operation, expansion))
        expanded += [expansion.operation for expansion in expansions]
        edits |= edits_for(module.functions[name], expansions)
    text = module.edited(edits)
    if called:
        text = with_library(module, text, called)
    return Rewritten(text, expanded, unexpanded)


def _can_be_called(operation: Operation) -> bool:
    spaces = (side.address_space for side in (operation.dst, operation.src) if side)
    return operation.form != "call" and not any(spaces)


class Planner:
    def __init__(self, module: Module, release: int, fixed_frames: Container[str] = ()) -> None:
        self._module, self._fixed_frames = module, fixed_frames
        self._folds_loads = Profile(release, "").has(FOLDS_VOLATILE_LOADS)
        self._constants: dict[str, bytes | None] = {}

    def expansion(self, operation: Operation) -> Expansion | str:
        """How to expand the operation, or why that can't be done."""
        size, dst = operation.size, operation.dst
        if operation.op in COMPARISONS:
            return "only copies and fills can be expanded"
        if size is None:
            return "its length is not a constant"
        data = self._source_bytes(operation, size)
        loaded = operation.src if data is None else None
        src_known, dst_known = loaded.known if loaded else IMMEDIATE, dst.known
        if (dst.kind, dst.offset) == ("local", 0) and operation.function not in self._fixed_frames:
            dst_known = Alignment(local_alignment(dst.align, size, src_known))
        if loaded:
            may_overlap = operation.op == "memmove" and not dst.is_apart_from(loaded)
            steps = plan(size, dst_known, src_known, may_overlap, dst.distance_to(loaded))
        else:
            steps = plan(size, dst_known)
        if steps is None:
            return f"its {size:,} bytes would take more than {MAX_ACCESSES:,} stores"
        function = self._module.functions[operation.function]
        if steps.direction == TESTED and _precedes_a_local(function, operation):
            return "a local is declared after it"  # Out of the first block, it would be dynamic.
        raised = dst_known.modulus if dst_known.bytes > dst.align else None
        hidden = data is None and self.source_is_folded(operation)
        return Expansion(operation, steps, data, raised, hidden)

    def source_is_folded(self, operation: Operation) -> bool:
        """Whether the backend would put the source's initial value in place of loads from it."""
        if not (self._folds_loads and operation.src):
            return False
        variable = self._module.variable(operation.src.base)
        return bool(variable and variable.initialiser.startswith(("{", "<", "[")))

    def _source_bytes(self, operation: Operation, size: int) -> bytes | None:
        src = operation.src
        if not src or operation.volatile or src.offset is None or src.offset < 0:
            return None
        if src.base not in self._constants:
            self._constants[src.base] = constant_bytes(self._module, src.base)
        whole = self._constants[src.base]
        if whole is None or src.offset + size > len(whole):
            return None
        return whole[src.offset : src.offset + size]


def _precedes_a_local(function: Function, operation: Operation) -> bool:
    first_block = function.blocks[function.entry]
    return any(each.opcode == "alloca" and each.span > operation.call.span for each in first_block)
