"""The register that isn't saved around a call to a bpf_fastcall helper.

The allocator keeps values in r1 to r5 across such a call, and BPFMIPreEmitPeephole is to add a
store before it and a load after it. That pass is skipped for unoptimised code. And where it has
just split a block for a long jump, the new block lists no live registers, so they look dead.

Only the finished code can tell.
"""

from collections.abc import Container, Iterator

from bpfmodel import mir
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles.evidence import LAST_PASS, Evidence, Selected

_ATTRIBUTE = ' "bpf_fastcall"'
_CLOBBERED = frozenset(range(1, 6))


def detect(evidence: Evidence) -> Iterator[Fault]:
    final = evidence.select(evidence.module.functions.values(), after=LAST_PASS)
    for name, function in final.functions.items():
        blocks = final.blocks(name)
        code = [each for block in blocks.values() for each in block]
        successors = {block.number: block.successors for block in function.blocks}
        for call in (each for each in code if each.instr.preserved):
            if lost := _first_read(call, blocks, successors):
                message = f"r{lost} is read after a bpf_fastcall helper, and was not saved"
                yield final.fault(Kind.UNSAVED_REGISTER, name, call, message)


def rewrite(evidence: Evidence, functions: set[str], library: Container[str]) -> str:
    """Calls share their attribute groups, so all of the module's become ordinary ones."""
    return evidence.module.edited({}).replace(_ATTRIBUTE, ' "no-fastcall"')


def _first_read(
    call: Selected, blocks: dict[int, list[Selected]], successors: dict[int, tuple[int, ...]]
) -> int | None:
    """One of r1 to r5 that some path from the call reads before it writes it."""
    start = next(at for at, each in enumerate(blocks[call.block]) if each is call) + 1
    pending = [(call.block, start, _CLOBBERED)]
    seen: set[tuple[int, int, frozenset[int]]] = set()
    while pending:
        block, start, stale = pending.pop()
        for each in blocks[block][start:]:
            if read := stale & _read(each):
                return min(read)
            written = (*each.instr.defs, *each.instr.implicit_defs)
            stale -= _CLOBBERED if each.is_call else {register.number for register in written}
            if not stale:
                break
        fresh = {(following, 0, stale) for following in successors[block] if stale} - seen
        seen |= fresh
        pending += fresh
    return None


def _read(each: Selected) -> set[int]:
    """Other implicit operands only tell the compiler which halves are live."""
    ignored = mir.DEF | mir.UNDEF | (0 if each.is_call else mir.IMPLICIT)
    return {
        operand.number
        for operand, flags, _ in each.detail.operands
        if isinstance(operand, mir.Reg) and not flags & ignored
    }
