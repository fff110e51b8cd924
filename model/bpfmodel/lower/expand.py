"""Turns memcpy, memmove and memset into accesses, the MEMCPY pseudo or a library call."""

from bpfmodel import behaviours
from bpfmodel.lower import ops
from bpfmodel.lower.block import Block
from bpfmodel.lower.fold import cast
from bpfmodel.lower.inline import Inliner
from bpfmodel.lower.program import Intrinsic
from bpfmodel.lower.target import Target
from bpfmodel.profile import Profile


def expand(block: Block, call: Intrinsic) -> None:
    """Predicts SelectionDAG::getMemcpy, getMemmove and getMemset."""
    graph, target = block.graph, block.graph.target
    dst = block.pointer(call.dst)
    src = block.fill_byte(call.fill) if call.src is None else block.pointer(call.src)
    align = call.dst.align if call.src is None else min(call.dst.align, call.src.align)
    inliner = Inliner(graph, call, dst, src)
    if target.profile.fix != "in-order" and len(inliner.pieces) <= target.store_limit:
        block.mechanism = "inline expansion"
        if block.may_leave_gap:
            block.gap = inliner.leave_gap()
        graph.set_root(graph.token_factor(inliner.chains()))
    elif call.op == "memcpy" and _suits_pseudo(target, call.size, align):
        block.mechanism = "MEMCPY pseudo"
        block.faults = pseudo_faults(target.profile, call.size, align)
        operands = [graph.root, dst, src, graph.constant(call.size, 64), graph.constant(align, 64)]
        graph.set_root(graph.node(ops.MEMCPY, 0, operands))
    else:
        block.mechanism, block.faults = "library call", ("libcall",)
        if call.src is None:
            src = cast(graph, ops.ANY_EXTEND, src, target.narrowest)
        block.call(f"&{call.op}", [dst, src, graph.constant(call.size, 64)], True)


def _suits_pseudo(target: Target, size: int, align: int) -> bool:
    """Predicts BPFSelectionDAGInfo::EmitTargetCodeForMemcpy."""
    if align > 8 and target.has(behaviours.PSEUDO_CHECKS_ALIGNMENT):
        return False
    return size <= align * target.store_limit


def pseudo_faults(profile: Profile, size: int, align: int) -> tuple[str, ...]:
    """Predicts BPFInstrInfo::expandMEMCPY, which has no case for an alignment above 8."""
    if align <= 8:
        return ()
    if profile.assertions or not profile.has(behaviours.PSEUDO_COPIES_HALF):
        return ("crash",)
    return ("miscompile",) if size >= align or size & (align - 1) >= 8 else ()
