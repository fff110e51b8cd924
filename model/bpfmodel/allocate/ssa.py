"""The passes that tidy the code while each virtual register still has one writer."""

from typing import Final

from bpfmodel.allocate.behaviours import READS_THROUGH_INSERT, TRUNCATION_PEEPHOLE
from bpfmodel.allocate.code import Code, Op, Virtual
from bpfmodel.allocate.extensions import zero_extensions
from bpfmodel.allocate.opcodes import (
    BARRIER,
    COPY,
    COPY_LIKE,
    INVARIANT,
    LOADS,
    NARROW_FIRST,
    NARROW_RESULT,
    PINNED,
    WIDENING,
)
from bpfmodel.mir import Function, Reg
from bpfmodel.profile import OutsideModel

_LOADS_BY_MASK: Final = {
    0xFF: ("LDB", "LDB32"),
    0xFFFF: ("LDH", "LDH32"),
    0xFFFF_FFFF: ("LDW", "LDW32"),
}


def optimise(function: Function, code: Code, ops: list[Op]) -> list[Op]:
    ops = _without_dead_code(ops)
    changed = _share_repeated_work(ops)
    if code.profile.has(READS_THROUGH_INSERT):
        changed = _read_through_inserts(ops) or changed
    if changed:
        ops = _without_dead_code(ops)
    if any(op.opcode == "MOV_32_64" for op in ops):
        _drop_zero_extensions(function, code)
    if code.profile.has(TRUNCATION_PEEPHOLE):
        for op in ops:
            _drop_truncation(op)
    return [op for op in ops if not op.erased]


def _erase(op: Op) -> None:
    op.erased = True
    op.drop_reads()
    if op.result is not None:
        op.result.writers.clear()


def _without_dead_code(ops: list[Op]) -> list[Op]:
    """Predicts DeadMachineInstructionElim."""
    for op in reversed(ops):
        if op.result is not None and not op.result.readers and not op.traits & PINNED:
            _erase(op)
    return [op for op in ops if not op.erased]


def _share_repeated_work(ops: list[Op]) -> bool:
    """Predicts MachineCSE and PeepholeOptimizer::foldRedundantCopy. Tells if anything changed."""
    changed = False
    known: dict[tuple[object, ...], Virtual] = {}
    for op in ops:
        result, traits = op.result, op.traits
        if result is None or op.reads or traits & (PINNED | WIDENING):
            continue
        if traits & LOADS and not traits & INVARIANT:
            continue
        if not traits & COPY:
            changed = _read_through_copy(op, op.first) or changed
            changed = _read_through_copy(op, op.second) or changed
        if op.first is not None and len(op.first.readers) == 1:
            continue
        if op.opcode == "INSERT_SUBREG":  # Each has an undefined operand of its own.
            continue
        constants = [operand for operand in op.constants if not isinstance(operand, Reg)]
        work = (op.opcode, traits, op.first, op.second, *constants)
        earlier = known.get(work)
        if earlier is not None and _worth_sharing(op, result):
            for reader in result.readers:
                reader.replace_reads(result, earlier)
            result.readers.clear()
            changed = True
        else:
            known[work] = result
    return changed


def _read_through_copy(op: Op, virtual: Virtual | None) -> bool:
    if virtual is None:
        return False
    copy = virtual.writers[0]
    if not copy.is_full_copy() or copy.first is None:
        return False
    virtual.readers = [reader for reader in virtual.readers if reader is not op]
    op.replace_reads(virtual, copy.first)
    return True


def _worth_sharing(op: Op, result: Virtual) -> bool:
    """A constant that is only copied is cheaper to make again."""
    if op.first is not None or op.second is not None:
        return True
    return any(not reader.traits & COPY_LIKE for reader in result.readers)


def _read_through_inserts(ops: list[Op]) -> bool:
    """Predicts PeepholeOptimizer::optimizeCoalescableCopy."""
    changed = False
    for op in ops:
        if op.opcode != "INSERT_SUBREG" or op.result is None or op.second is None:
            continue
        for copy in list(op.result.readers):
            if copy.traits & COPY and copy.result is not None and copy.reads_half():
                copy.drop_reads()
                copy.read_first(op.second)
                changed = True
    return changed


def _drop_zero_extensions(function: Function, code: Code) -> None:
    """Rewrites `b = MOV_32_64 a`, with its shifts if any, to `b = SUBREG_TO_REG a`."""
    extensions = zero_extensions(function, code.profile)
    for extension in sorted(extensions, key=lambda found: not found.shifts):
        results = [code.virtuals.get(i.defs[0].number) for i in (extension.move, *extension.shifts)]
        steps = [result.writers[0] for result in results if result and result.writers]
        if extension.stays_because or not steps or steps[0].first is None:
            continue
        source = steps[0].first
        if len(steps) < len(results):  # Its shifts were dead.
            del steps[1:]
        if any(step.result and len(step.result.readers) > 1 for step in steps[:-1]):
            raise OutsideModel("the peephole erases a zero extension that is still in use")
        _rewrite(steps, "SUBREG_TO_REG", WIDENING | NARROW_FIRST, source)


def _drop_truncation(op: Op) -> None:
    """Predicts BPFMIPeepholeTruncElim: `b = AND_ri a, 255` of a loaded byte is `b = MOV_rr a`."""
    source = op.first
    if source is None:
        return
    if op.opcode == "AND_ri" or op.opcode == "AND_ri_32":
        steps, mask = [op], op.offset
    elif op.opcode == "SRL_ri" and op.offset == 32 and len(source.readers) == 1:
        left = source.writers[0]
        if left.opcode != "SLL_ri" or left.offset != 32 or left.first is None:
            return
        steps, mask, source = [left, op], 0xFFFF_FFFF, left.first
    else:
        return
    if source.writers[0].opcode in _LOADS_BY_MASK.get(mask, ()):
        _rewrite(steps, "MOV_rr", BARRIER | op.traits & (NARROW_RESULT | NARROW_FIRST), source)


def _rewrite(steps: list[Op], opcode: str, traits: int, source: Virtual) -> None:
    """Replaces the last of the steps with one instruction that reads `source`."""
    for step in steps[:-1]:
        _erase(step)
    op = steps[-1]
    op.drop_reads()
    op.opcode, op.traits = opcode, traits
    op.read_first(source)
