"""What a COPY or a SUBREG_TO_REG moves from where to where."""

from bpfmodel.machine.code import Instruction, Operand, Register
from bpfmodel.machine.opcodes import COPY
from bpfmodel.regalloc.ranges import Interval


def source_of(copy: Instruction) -> Operand:
    """A SUBREG_TO_REG has its source last but one, whether or not an immediate comes first."""
    if copy.opcode is COPY:
        return copy.operands[1]
    return copy.operands[2 if copy.operands[1].register.number < 0 else 1]


def writes_low_half(copy: Instruction) -> bool:
    return copy.opcode is not COPY or copy.operands[0].low_half


def is_malformed(copy: Instruction) -> bool:
    """Whether its two sides differ in width, as a peephole of LLVM 10 can leave them."""
    source = source_of(copy)
    reads_wide = source.register.wide and not source.low_half
    return reads_wide != (copy.operands[0].register.wide and not writes_low_half(copy))


def is_copy_between(instruction: Instruction, first: Register, second: Register) -> bool:
    """Whether it would copy a register onto itself if the two became one."""
    if not instruction.is_copy_like():
        return False
    source, target = source_of(instruction).register, instruction.operands[0].register
    return (source is first and target is second) or (source is second and target is first)


def move_to_low_half(narrow: Register, joined: Interval) -> None:
    """A write keeps the high half if its instruction reads the register or finds it live."""
    for operand in narrow.defs:
        instruction = operand.instruction
        reads = any(o.register is narrow and o.is_use() and o.reads() for o in instruction.operands)
        operand.is_undef = not reads and not joined.live_at(instruction.point)
    for operand in narrow.defs + narrow.uses:
        operand.low_half = True


def rename(old: Register, new: Register) -> None:
    """Hands over the operands, an instruction at a time, in the old register's order."""
    for listed in old.operands():
        if listed.register is old:
            for operand in listed.instruction.operands:
                if operand.register is old:
                    operand.register = new
                    operand.enlist()
    old.defs, old.uses = [], []
    if old.variables:
        new.variables += tuple([name for name in old.variables if name not in new.variables])
