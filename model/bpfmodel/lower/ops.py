"""The nodes of a DAG before selection, and the edges between them."""

from typing import Final

from bpfmodel.lower.bits import common_alignment

# Leaves.
ENTRY: Final = 0
UNDEF: Final = 1
CONSTANT: Final = 2
OPAQUE: Final = 3  # A constant that nothing may fold.
FRAME: Final = 4
GLOBAL: Final = 5
LABEL: Final = 6  # A register, symbol or number that selection leaves as it is.
# Arithmetic.
ADD: Final = 7
MUL: Final = 8
AND: Final = 9
OR: Final = 10
SHL: Final = 11
SRL: Final = 12
TRUNCATE: Final = 13
ZERO_EXTEND: Final = 14
ANY_EXTEND: Final = 15
ADDRESS: Final = 16  # A global's address, once legal.
# From here on the first operand is a chain. All of a TokenFactor's are.
TOKEN_FACTOR: Final = 17
LOAD: Final = 18  # chain, pointer, undef
STORE: Final = 19  # chain, value, pointer, undef
COPY_FROM: Final = 20  # chain, register
COPY_TO: Final = 21  # chain, register, value
LIFETIME_START: Final = 22  # chain, slot
LIFETIME_END: Final = 23
CALL_START: Final = 24
CALL: Final = 25  # chain, callee, registers
CALL_END: Final = 26
MEMCPY: Final = 27  # chain, destination, source, size, alignment
BRANCH_IF: Final = 28  # chain, left, right, block
BRANCH: Final = 29  # chain, block
RETURN: Final = 30


class Access:
    """What a load or a store knows of the memory that it touches: a MachineMemOperand."""

    def __init__(self, size: int, base_align: int, offset: int, flags: tuple[str, ...]) -> None:
        self.size = size
        self.base_align = base_align
        self.offset = offset  # From the pointer that the IR names.
        self.flags = flags  # As MIR prints them, such as "volatile".
        self.align = common_alignment(base_align, offset)
        self.volatile = bool(flags) and flags[0] == "volatile"

    def part(self, start: int, size: int) -> "Access":
        return Access(size, self.base_align, self.offset + start, self.flags)


NO_ACCESS: Final = Access(0, 1, 0, ())


class Op:
    """An SDNode. It has at most one value, of `width` bits, and at most one chain."""

    def __init__(self, kind: int, width: int, number: int, order: int, access: Access) -> None:
        self.kind = kind
        self.width = width
        # A constant's value, the index of a slot, symbol or label, or 1 for a zero-extending load.
        self.number = number
        self.order = order
        self.access = access
        self.edges: list[Edge] = []
        self.newest_use: Edge | None = None
        self.uses = 0  # Of the value and the chain together.
        self.value_uses = 0
        self.deleted = False
        self.queued = False
        self.in_pruning_list = False
        self.combined = False
        self.mark = 0  # Scratch space for one walk of the graph.
        self.position = 0  # Likewise.
        # What known_bits last found, and for which state of the graph and which depth.
        self.known = (0, 0)
        self.known_stamp = -1

    def operand(self, index: int) -> "Op":
        return self.edges[index].source

    def operands(self) -> "list[Op]":
        return [edge.source for edge in self.edges]

    def pointer(self) -> "Op":
        return self.edges[1 if self.kind == LOAD else 2].source

    def is_constant(self) -> bool:
        return self.kind == CONSTANT or self.kind == OPAQUE

    def users(self) -> "list[Op]":
        """One for each use, newest first. That order decides much of what the combiner does."""
        found: list[Op] = []
        edge = self.newest_use
        while edge is not None:
            found.append(edge.user)
            edge = edge.older
        return found


class Edge:
    """An SDUse: one operand of `user`, linked among the other uses of `source`."""

    def __init__(self, user: Op, source: Op, is_chain: bool) -> None:
        self.user = user
        self.source = source
        self.is_chain = is_chain
        self.older: Edge | None = None
        self.newer: Edge | None = None
        self.attach(source)

    def attach(self, source: Op) -> None:
        self.source = source
        older = source.newest_use
        self.older = older
        self.newer = None
        if older is not None:
            older.newer = self
        source.newest_use = self
        source.uses += 1
        if not self.is_chain:
            source.value_uses += 1

    def detach(self) -> None:
        source, older, newer = self.source, self.older, self.newer
        self.older = self.newer = None
        if older is not None:
            older.newer = newer
        if newer is not None:
            newer.older = older
        else:
            source.newest_use = older
        source.uses -= 1
        if not self.is_chain:
            source.value_uses -= 1
