"""The copy that moves only 8 bytes of every 16 or more.

A copy of over 128 pieces, or any copy under -bpf-expand-memcpy-in-order, becomes the MEMCPY
pseudo if it takes at most 128 steps of its alignment. BPFInstrInfo::expandMEMCPY steps by that
alignment, but has no move wider than 8 bytes. Of the last, partial step it copies up to 7 bytes.

CodeGenPrepare and selection both raise a copy's alignment by what they can prove, and make a
memcpy of some memmoves. So the IR only says which copies are long enough.
"""

from collections.abc import Container, Iterator

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes import pairs
from bpfspill.core.fixes.miscompiles.evidence import Evidence
from bpfspill.core.fixes.miscompiles.signs import SHORTEST_PSEUDO, long_copy
from bpfspill.llvm.formats.ir import Operation

_WIDEST_MOVE = 8


def detect(evidence: Evidence) -> Iterator[Fault]:
    functions = evidence.module.functions.values()
    selection = evidence.select(
        each for each in functions if long_copy(evidence.backend, each.text)
    )
    for name in selection.functions:
        for each in selection.code(name):
            if each.instr.opcode != "MEMCPY":
                continue
            size, align = (use for use in each.instr.uses if isinstance(use, int))
            moved = size // align * _WIDEST_MOVE + size % _WIDEST_MOVE
            if align > _WIDEST_MOVE and moved != size:
                message = f"a copy of {size} bytes at alignment {align} moves only {moved}"
                yield selection.fault(Kind.HALF_COPY, name, each, message)


def rewrite(evidence: Evidence, functions: set[str], library: Container[str]) -> str:
    shortest = _WIDEST_MOVE if evidence.backend.in_order else SHORTEST_PSEUDO

    def wanted(operation: Operation) -> bool:
        is_copy = operation.op in ("memcpy", "memmove") and operation.form != "call"
        return operation.function in functions and is_copy and (operation.size or 0) >= shortest

    release = evidence.backend.profile.release
    return pairs.rewrite(evidence.module, release, wanted=wanted, library=library).ir
