"""The fixes that cut a function's frame by rewriting its optimised IR.

Each changes only the functions that it is given. None knows whether it helps: that takes a compile.
"""

from collections.abc import Callable, Container
from typing import NamedTuple

from bpfmodel.profile import Fix
from bpfspill.core.fixes.shrinking.deferring import defer
from bpfspill.core.fixes.shrinking.narrowing import narrow
from bpfspill.core.fixes.shrinking.ordering import order
from bpfspill.core.fixes.shrinking.packing import can_pack, pack
from bpfspill.core.fixes.shrinking.recomputing import recompute
from bpfspill.llvm.formats.ir import Function, Module
from bpfspill.llvm.formats.ir.module import Span

_Pass = Callable[[Function], dict[Span, str]]
_DECLARE = "declare void @llvm.dbg.declare(metadata, metadata, metadata)"


class Shrunk(NamedTuple):
    ir: str
    changed: frozenset[str]


def _defer_for_packing(function: Function) -> dict[Span, str]:
    """A store may pass a lifetime marker, so packing has to follow and remove those."""
    return defer(function) if can_pack(function) else {}


_PASSES: dict[str, tuple[_Pass, ...]] = {
    Fix.RECOMPUTE: (recompute,),
    Fix.NARROW: (narrow,),
    Fix.ORDER: (order,),
    Fix.PACK: (_defer_for_packing, pack),
}


def shrink(module: Module, fix: str, functions: Container[str] | None = None) -> Shrunk:
    """Raises IrError. Without `functions`, it takes them all."""
    names = [name for name in module.functions if functions is None or name in functions]
    changed = set()
    for rewrite in _PASSES[fix]:
        edits: dict[Span, str] = {}
        for name in names:
            function = module.functions[name]
            if _may_change(function) and (own := rewrite(function)):
                edits |= own
                changed.add(name)
        module = Module(module.edited(edits)) if edits else module
    ir = module.text[1:]
    if "call void @llvm.dbg.declare" in ir and "llvm.dbg.declare" not in module.declarations:
        ir += f"\n{_DECLARE}\n"
    return Shrunk(ir, frozenset(changed))


def _may_change(function: Function) -> bool:
    """BPF has no unwinding, and the source of a naked function lays out its own frame."""
    return " invoke " not in function.text and "naked" not in function.attributes
