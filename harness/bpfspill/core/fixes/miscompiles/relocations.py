"""The CO-RE relocation that is taken for an address.

In IR, a relocation is a load from a global named `llvm.…`. The global's address becomes the
relocated number, and BPFMISimplifyPatchable is to remove the load. That pass doesn't run on
unoptimised code, which therefore reads memory at the field's offset.
"""

from collections.abc import Container, Iterator

from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles.evidence import Evidence
from bpfspill.core.fixes.miscompiles.signs import RELOCATIONS
from bpfspill.llvm.formats.ir import Function, Instruction


def detect(evidence: Evidence) -> Iterator[Fault]:
    """Up to release 11 the backend itself makes the globals."""
    selection = evidence.select(
        function
        for function in evidence.module.functions.values()
        if any(mark in function.text for mark in RELOCATIONS)
        and (not evidence.backend.optimises or "optnone" in function.attributes)
    )
    for name in selection.functions:
        for each in selection.code(name):
            if each.instr.opcode.startswith("LD") and ' from @"llvm.' in each.detail.access:
                message = "a CO-RE relocation is used as an address, as the code isn't optimised"
                yield selection.fault(Kind.RELOCATION_AS_ADDRESS, name, each, message)


def rewrite(evidence: Evidence, functions: set[str], library: Container[str]) -> str:
    edits = {
        load.span: f"  {load.result} = ptrtoint {load.operands[0]} to {load.type}"
        + (f", !dbg {load.debug}" if load.debug else "")
        for name in functions
        for load in _relocation_loads(evidence.module.functions[name])
    }
    return evidence.module.edited(edits)


def _relocation_loads(function: Function) -> list[Instruction]:
    loads = (each for each in function.instructions if each.opcode == "load")
    return [each for each in loads if each.operands[0].value.startswith('@"llvm.')]
