"""The passes that tidy the code while each virtual register still has one writer."""

from typing import Final

from bpfmodel.allocate.code import Op, Virtual
from bpfmodel.allocate.extensions import zero_extensions
from bpfmodel.allocate.opcodes import (
    BARRIER,
    COPY,
    COPY_LIKE,
    INVARIANT,
    LOADS,
    NARROW_FIRST,
    NARROW_RESULT,
    NARROW_SECOND,
    PINNED,
    WIDENING,
)
from bpfmodel.behaviours import SHORTENS_COPY_CHAINS, TRUNCATION_PEEPHOLE
from bpfmodel.mir import Block, Function, Instr, Reg
from bpfmodel.profile import OutsideModel, Profile

_LOADS_BY_MASK: Final = {
    0xFF: ("LDB", "LDB32"),
    0xFFFF: ("LDH", "LDH32"),
    0xFFFF_FFFF: ("LDW", "LDW32"),
}


def optimise(ops: list[Op], profile: Profile) -> list[Op]:
    ops = _without_dead_code(ops)
    changed = _share_repeated_work(ops)
    if profile.has(SHORTENS_COPY_CHAINS):
        changed = _shorten_copy_chains(ops) or changed
    if changed:
        ops = _without_dead_code(ops)
    if any(op.opcode == "MOV_32_64" for op in ops):
        _drop_zero_extensions(ops, profile)
    if profile.has(TRUNCATION_PEEPHOLE):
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


def _shorten_copy_chains(ops: list[Op]) -> bool:
    """Predicts PeepholeOptimizer::optimizeCoalescableCopy."""
    changed = False
    for op in ops:
        if op.result is None or not (op.traits & COPY or op.opcode == "INSERT_SUBREG"):
            continue
        source = op.first if op.traits & COPY else op.second
        if source is None:
            continue
        writer = source.writers[0]
        earlier = writer.first if writer.traits & COPY else None
        if writer.opcode == "INSERT_SUBREG" and op.traits & (NARROW_FIRST | NARROW_SECOND):
            earlier = writer.second
        if earlier is not None:
            source.readers.remove(op)
            op.replace_reads(source, earlier)
            changed = True
    return changed


def _drop_zero_extensions(ops: list[Op], profile: Profile) -> None:
    """Rewrites `b = MOV_32_64 a`, with its shifts if any, to `b = SUBREG_TO_REG a`."""
    writers = {op.result.number: op for op in ops if op.result is not None}
    instrs = [_as_instr(op, number) for number, op in writers.items()]
    extensions = zero_extensions(Function("", [Block(0, instrs)], {}, {}), profile)
    for extension in sorted(extensions, key=lambda found: not found.shifts):
        steps = [writers[instr.defs[0].number] for instr in (extension.move, *extension.shifts)]
        source = steps[0].first
        if extension.stays_because or source is None:
            continue
        if any(step.result is not None and len(step.result.readers) > 1 for step in steps[:-1]):
            raise OutsideModel("the peephole erases a zero extension that is still in use")
        _rewrite(steps, "SUBREG_TO_REG", WIDENING | NARROW_FIRST, source)


def _as_instr(op: Op, result: int) -> Instr:
    """Enough of the instruction for the peephole, which only follows first operands."""
    if op.first is None:
        return Instr(op.opcode, (Reg("%", result),), op.constants)
    source = Reg("%", op.first.number, op.reads_half())
    return Instr(op.opcode, (Reg("%", result),), (source, *op.constants[1:]))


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
