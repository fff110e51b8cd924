"""Where each byte of a function's locals is in use.

A byte is in use from where it is written to where it is last read. One that may be read unwritten
is in use from the function's start, so that it never shows what another local left there. A local
whose address may be kept is in use for good, from where that address first leaves the function's
own loads and stores.
"""

from collections import defaultdict
from itertools import accumulate

from bpfspill.core.fixes.shrinking.accesses import Access, Accesses
from bpfspill.core.fixes.shrinking.flow import Effect, live_after, reachable
from bpfspill.llvm.formats.ir import Function, Instruction


class Usage:
    """A set of bytes is an integer, with the locals' bytes one after another as its bits."""

    def __init__(self, function: Function, accesses: Accesses, sizes: dict[str, int]) -> None:
        self._sizes = sizes
        self._firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self._whole = {name: (1 << size) - 1 << self._firsts[name] for name, size in sizes.items()}
        effects: dict[Instruction, Effect] = defaultdict(Effect)
        touched: dict[Instruction, int] = defaultdict(int)
        for access in (each for each in accesses.found if each.local in sizes):
            user, bits = access.instruction, self._bytes(access)
            reads, kills = effects[user]
            effects[user] = Effect(reads | bits * access.reads, kills | bits * access.fills)
            touched[user] |= bits
        for name in accesses.kept & sizes.keys():
            for each in _from_its_escape(function, accesses, name):
                effects[each] = effects[each]._replace(
                    reads=effects[each].reads | self._whole[name]
                )
        self._live = dict(live_after(function, effects))
        # For the bytes that an instruction touches, all that are in use there.
        self._beside: dict[int, int] = defaultdict(int)
        for each, bits in touched.items():
            self._beside[bits] |= bits | self._live[each] | effects[each].reads
        unwritten = self._live[function.instructions[0]]
        self._beside[unwritten] |= unwritten

    def is_read_later(self, access: Access) -> bool:
        return bool(self._live[access.instruction] & self._bytes(access))

    def conflicts(self, name: str) -> dict[str, int]:
        """The bytes of each other local that are in use while any of this one's is."""
        busy, mine = 0, self._whole[name]
        for bits, in_use in self._beside.items():
            busy |= in_use if bits & mine else bits if in_use & mine else 0
        found = {other: busy & bits for other, bits in self._whole.items() if other != name}
        return {other: bits >> self._firsts[other] for other, bits in found.items() if bits}

    def _bytes(self, access: Access) -> int:
        start, size = access.offset or 0, access.size
        if access.offset is None or size is None:
            size = self._sizes[access.local] - start
        return (1 << size) - 1 << self._firsts[access.local] + start


def _from_its_escape(function: Function, accesses: Accesses, local: str) -> list[Instruction]:
    """All that can run once the local's address has been used as a value."""
    found, later = [], []
    for block in function.blocks.values():
        first = next((n for n, each in enumerate(block) if _hands_on(each, accesses, local)), None)
        if first is not None:
            found += block[first:]
            later += block[-1].labels
    return found + [each for label in reachable(function, later) for each in function.blocks[label]]


def _hands_on(user: Instruction, accesses: Accesses, local: str) -> bool:
    if user.result in accesses.exact or user.callee.startswith(("@llvm.lifetime.", "@llvm.mem")):
        return False
    return any(
        local in accesses.targets.get(operand.value, ()) and not user.accesses_through(position)
        for position, operand in enumerate(user.operands)
    )
