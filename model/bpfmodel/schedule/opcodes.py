"""What scheduling and emitting need to know of each opcode."""

from typing import Final

from bpfmodel.dag import Node
from bpfmodel.mir import Reg

CALL_START: Final = "ADJCALLSTACKDOWN"
CALL_END: Final = "ADJCALLSTACKUP"
CALLS: Final = frozenset(("JAL", "JALX"))
INLINE_ASM: Final = frozenset(("inlineasm", "inlineasm_br"))
# The nodes that selection leaves as they are. Every other one is a machine node.
UNSELECTED: Final = INLINE_ASM | frozenset(
    ("EntryToken", "TokenFactor", "CopyFromReg", "CopyToReg", "lifetime.start", "lifetime.end")
)

CALLER_SAVED: Final = tuple(Reg("r", number) for number in range(6))
STACK_POINTER: Final = (Reg("r", 11),)
# The registers that an instruction defines and reads without naming them. None of these has an
# explicit result, so a result of its node stands for its first implicit one.
IMPLICIT: Final[dict[str, tuple[tuple[Reg, ...], tuple[Reg, ...]]]] = {
    CALL_START: (STACK_POINTER, STACK_POINTER),
    CALL_END: (STACK_POINTER, STACK_POINTER),
    **dict.fromkeys(CALLS, (CALLER_SAVED, STACK_POINTER)),
    "CMPXCHGD": ((Reg("r", 0),), (Reg("r", 0),)),
    "CMPXCHGW32": ((Reg("w", 0),), (Reg("w", 0),)),
    **{
        f"LD_{mode}_{width}": (CALLER_SAVED, (Reg("r", 6),))
        for mode in ("ABS", "IND")
        for width in "BHW"
    },
}
IMPLICIT_RESULTS: Final = frozenset(IMPLICIT) - CALLS - {CALL_START, CALL_END}


def is_register(value_type: str) -> bool:
    return value_type != "ch" and value_type != "glue"


def defines_register(node: Node) -> bool:
    """Whether the first result is a virtual register of its own. No BPF node has two."""
    opcode = node.opcode
    return is_register(node.types[0]) and opcode not in IMPLICIT and opcode != "IMPLICIT_DEF"
