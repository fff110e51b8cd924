"""Machine IR as instruction selection leaves it. Real MIR parses into these same types."""

from typing import NamedTuple


class Reg(NamedTuple):
    """`%5` is ("%", 5), `$r1` is ("r", 1), `$w1` is ("w", 1); `%5.sub_32` sets `low_half`."""

    bank: str
    number: int
    low_half: bool = False

    def __str__(self) -> str:
        name = f"%{self.number}" if self.bank == "%" else f"${self.bank}{self.number}"
        return name + ".sub_32" if self.low_half else name


class Slot(NamedTuple):
    """A frame index, `%stack.0`."""

    number: int

    def __str__(self) -> str:
        return f"%stack.{self.number}"


# An int is an immediate. A str is anything else as MIR spells it: "@meow", "&memcpy", "%bb.2",
# "%subreg.sub_32". The kill and dead flags are left out: they are derived.
Operand = Reg | Slot | int | str


class Instr(NamedTuple):
    opcode: str
    defs: tuple[Reg, ...]
    uses: tuple[Operand, ...]
    implicit_defs: tuple[Reg, ...] = ()
    implicit_uses: tuple[Reg, ...] = ()
    # The words of its memory operand that later passes act on, such as "volatile" and "invariant".
    memory: tuple[str, ...] = ()
    # Those of r0 to r5 that a call leaves alone, which only a bpf_fastcall one does.
    preserved: tuple[Reg, ...] = ()

    def __str__(self) -> str:
        assigned = ", ".join(map(str, self.defs)) + " = " if self.defs else ""
        return f"{assigned}{self.opcode} {', '.join(map(str, self.uses))}".rstrip()


class Local(NamedTuple):
    """The frame object behind a Slot. A variable-sized one has size 0."""

    size: int
    align: int


class Block(NamedTuple):
    number: int
    instrs: list[Instr]
    successors: tuple[int, ...] = ()


class Function(NamedTuple):
    name: str
    blocks: list[Block]
    # "gpr" or "gpr32" by virtual register number.
    classes: dict[int, str]
    # By slot number.
    locals: dict[int, Local]

    def is_straight(self) -> bool:
        """Whether it stays one block. A Select pseudo is about to become a branch."""
        if len(self.blocks) != 1 or self.blocks[0].successors:
            return False
        return not any(instr.opcode.startswith("Select") for instr in self.blocks[0].instrs)
