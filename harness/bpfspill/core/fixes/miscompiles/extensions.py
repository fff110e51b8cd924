"""The zero extension that is dropped although the upper half of its register isn't clear.

A 32-bit instruction clears that half, so BPFMIPeephole drops an extension whose source comes from
one. It takes inline assembly for such an instruction, even if that writes nothing. Release 9 takes
an argument, a call's result and most other copies for one too. A 32-bit copy would still clear the
half, but the allocator removes copies where it can.
"""

import re
from collections.abc import Container, Iterator

from bpfmodel import behaviours, mir
from bpfspill.core.faults import Fault, Kind
from bpfspill.core.fixes.miscompiles.evidence import Evidence, Selected

# The first pass after the peephole that runs whatever the options.
_AFTER_THE_PEEPHOLE = "detect-dead-lanes"
_WRITES_OPERAND = re.compile(r"\$\{?\d+\}?\s*(?:s?[-+*/%&|^]|<<|s?>>)?=(?!=)")
_ALREADY_EXTENDED = ("SUBREG_TO_REG", "MOV_32_64")


def detect(evidence: Evidence) -> Iterator[Fault]:
    trusts_copies = evidence.backend.has(behaviours.TRUSTS_ANY_32_BIT_COPY)
    functions = [f for f in evidence.module.functions.values() if trusts_copies or "=w" in f.text]
    selection = evidence.select(functions, after=_AFTER_THE_PEEPHOLE)
    for name in selection.functions:
        code = selection.code(name)
        writers = {register.number: each for each in code for register in _virtual(each.instr.defs)}
        for each in code:
            if each.instr.opcode == "SUBREG_TO_REG" and _may_be_unclear(each, writers):
                kind = Kind.DROPPED_EXTENSION if trusts_copies else Kind.UNEXTENDED_ASM_RESULT
                message = "a 32-bit value keeps the upper half of its register when it is extended"
                yield selection.fault(kind, name, each, message)


def rewrite(evidence: Evidence, functions: set[str], library: Container[str]) -> str:
    """Each 32-bit result of an asm is copied by an instruction that the allocator must keep."""
    edits = {}
    for function in (evidence.module.functions[name] for name in functions):
        prefix = function.unused_name("narrow")
        for number, each in enumerate(function.instructions):
            is_part = each.opcode == "extractvalue"
            call = function.definition(each.operands[0].value) if is_part else each
            if call and call.callee == "asm" and "=w" in call.text and 0 < each.type.bits <= 32:
                value, held = f"%{prefix}{number}", each.type
                edits[each.span] = (
                    f"  {value} = {each.opcode}{each.text}\n"
                    f'  {each.result} = call {held} asm "$0 = $1", "=w,w"({held} {value})'
                )
    return evidence.module.edited(edits)


def _may_be_unclear(extension: Selected, writers: dict[int, Selected]) -> bool:
    """Whether its source can be the lower half of a value that no 32-bit instruction wrote."""
    pending, seen = _virtual(extension.instr.uses), set()
    while pending:
        register = pending.pop()
        if register in seen or register.number not in writers:
            continue
        seen.add(register)
        writer = writers[register.number]
        opcode, uses = writer.instr.opcode, writer.instr.uses
        if register.low_half:
            if opcode not in _ALREADY_EXTENDED:
                return True
        elif opcode == "COPY" and not _virtual(uses):
            return True
        elif opcode in ("COPY", "PHI"):
            pending += _virtual(uses)
        elif opcode == "INLINEASM" and not _WRITES_OPERAND.search(str(uses[0])):
            operands = writer.detail.operands
            tied = (each for each in operands if each.tied_to != mir.NO_INDEX)
            sources = [each.operand for each in tied if operands[each.tied_to].operand == register]
            pending += _virtual(tuple(sources))
    return False


def _virtual(operands: tuple[mir.Operand, ...]) -> list[mir.Reg]:
    return [each for each in operands if isinstance(each, mir.Reg) and each.bank == "%"]
