"""Compares two schedules. Only the numbers of virtual registers may differ."""

from collections.abc import Iterator
from itertools import zip_longest

from bpfmodel.mir import Block, Function, Instr, Local, Operand, Reg
from bpfspill.core.disagreement import Disagreement

STAGE = "schedule"


def compare_schedules(model: Function, real: Function) -> Disagreement | None:
    """The first difference in the blocks, their instructions or the frame objects."""
    for difference in block_differences(model, real):
        if difference:
            return difference
    for slot in sorted(model.locals.keys() | real.locals.keys()):
        expected, observed = model.locals.get(slot), real.locals.get(slot)
        if expected != observed:
            return Disagreement(STAGE, f"%stack.{slot}", _local(expected), _local(observed))
    return None


def block_differences(model: Function, real: Function) -> Iterator[Disagreement | None]:
    """The first difference in each block. One naming of registers must serve them all."""
    naming = Naming(model, real)
    for expected, observed in zip_longest(model.blocks, real.blocks):
        if _heading(expected) != _heading(observed):
            position = f"bb.{(observed or expected).number}"
            yield Disagreement(STAGE, position, _heading(expected), _heading(observed))
        else:
            yield _compare_block(expected, observed, naming)


class Naming:
    """A one-to-one pairing of two functions' virtual registers, made as they are met."""

    def __init__(self, model: Function, real: Function) -> None:
        self.model_classes = model.classes
        self.real_classes = real.classes
        self.real_of: dict[int, int] = {}
        self.model_of: dict[int, int] = {}

    def same(self, expected: Instr, observed: Instr) -> bool:
        if (
            expected.opcode != observed.opcode
            or len(expected.defs) != len(observed.defs)
            or len(expected.uses) != len(observed.uses)
            or expected[3:] != observed[3:]
        ):
            return False
        ours: tuple[Operand, ...] = expected.uses + expected.defs
        for mine, theirs in zip(ours, observed.uses + observed.defs, strict=True):
            if type(mine) is not Reg or mine.bank != "%":
                if mine != theirs:
                    return False
            elif type(theirs) is not Reg or not self._pair(mine, theirs):
                return False
        return True

    def _pair(self, mine: Reg, theirs: Reg) -> bool:
        if theirs.bank != "%" or mine.low_half != theirs.low_half:
            return False
        if mine.number in self.real_of or theirs.number in self.model_of:
            return self.real_of.get(mine.number) == theirs.number
        if self.model_classes.get(mine.number) != self.real_classes.get(theirs.number):
            return False
        self.real_of[mine.number] = theirs.number
        self.model_of[theirs.number] = mine.number
        return True


def _compare_block(model: Block, real: Block, naming: Naming) -> Disagreement | None:
    for index, (expected, observed) in enumerate(zip_longest(model.instrs, real.instrs)):
        if expected is None or observed is None or not naming.same(expected, observed):
            return Disagreement(
                STAGE,
                f"bb.{real.number} instruction {index}",
                _spell(expected, naming.model_classes, naming.real_of),
                _spell(observed, naming.real_classes, None),
            )
    return None


def _spell(instr: Instr | None, classes: dict[int, str], real_of: dict[int, int] | None) -> str:
    """All that is compared. The model's registers take the compiler's numbers, or are `%new`."""
    if instr is None:
        return "the end of the block"

    def spell(operand: Operand) -> str:
        if not isinstance(operand, Reg) or operand.bank != "%":
            return str(operand)
        number = operand.number if real_of is None else real_of.get(operand.number, "new")
        half = ".sub_32" if operand.low_half else ""
        return f"%{number}{half}:{classes.get(operand.number, '?')}"

    operands = [
        *map(spell, instr.uses),
        *(f"implicit-def {register}" for register in instr.implicit_defs),
        *(f"implicit {register}" for register in instr.implicit_uses),
        *(f"preserving {register}" for register in instr.preserved),
    ]
    assigned = ", ".join(map(spell, instr.defs)) + " = " if instr.defs else ""
    memory = f" :: ({' '.join(instr.memory)})" if instr.memory else ""
    return f"{assigned}{instr.opcode} {', '.join(operands)}".rstrip() + memory


def _heading(block: Block | None) -> str:
    if block is None:
        return "no block"
    successors = ", ".join(f"bb.{number}" for number in block.successors)
    return f"bb.{block.number}" + (f" leading to {successors}" if successors else "")


def _local(local: Local | None) -> str:
    return f"{local.size} bytes aligned to {local.align}" if local else "no frame object"
