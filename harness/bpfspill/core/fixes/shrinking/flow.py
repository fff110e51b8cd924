"""Paths through a function's blocks. A set of what is live is kept as the bits of an integer."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from bpfspill.llvm.formats.ir import Function, Instruction
from bpfspill.system.graphs import closure


class Effect(NamedTuple):
    reads: int = 0
    # What it is sure to overwrite.
    kills: int = 0


def live_after(
    function: Function, effects: Mapping[Instruction, Effect]
) -> Iterator[tuple[Instruction, int]]:
    """Each instruction, with what may be read after it before it is overwritten."""
    blocks = function.blocks
    summaries = {}
    for label, block in blocks.items():
        exposed = killed = 0
        for each in reversed(block):
            if effect := effects.get(each):
                exposed, killed = exposed & ~effect.kills | effect.reads, killed | effect.kills
        summaries[label] = Effect(exposed, killed)
    at_start, at_end = dict.fromkeys(blocks, 0), dict.fromkeys(blocks, 0)
    has_grown = True
    while has_grown:
        has_grown = False
        for label in reversed(blocks):
            for successor in blocks[label][-1].labels:
                at_end[label] |= at_start[successor]
            live = at_end[label] & ~summaries[label].kills | summaries[label].reads
            has_grown |= live != at_start[label]
            at_start[label] = live
    for label, block in blocks.items():
        live = at_end[label]
        for each in reversed(block):
            yield each, live
            if effect := effects.get(each):
                live = live & ~effect.kills | effect.reads


def reachable(function: Function, starts: list[str], without: str = "") -> set[str]:
    """The blocks that control can get to from those, on paths that avoid one."""
    blocks = function.blocks
    return closure({*starts} - {without}, lambda label: {*blocks[label][-1].labels} - {without})


def dominators(function: Function) -> dict[str, list[str]]:
    """For each block that can be reached, those on every path to it, from the entry to itself."""
    chains, pending = {function.entry: [function.entry]}, deque([function.entry])
    while pending:
        label = pending.popleft()
        before = set(chains[label])
        for successor in function.blocks[label][-1].labels:
            old = chains.get(successor)
            new = [
                *(each for each in (old or [*chains[label], ""])[:-1] if each in before),
                successor,
            ]
            if new != old:
                chains[successor] = new
                pending.append(successor)
    return chains


def uses_of(function: Function, value: str) -> Iterator[tuple[Instruction, int]]:
    """Each user, with the position of the operand."""
    for user in dict.fromkeys(function.users(value)):
        yield from ((user, at) for at, each in enumerate(user.operands) if each.value == value)


class LiveValues:
    """The function's parameters and results, and where each is still needed."""

    def __init__(self, function: Function) -> None:
        names = [*function.parameters, *(i.result for i in function.instructions if i.result)]
        self._bits = bits = {name: 1 << number for number, name in enumerate(names)}
        self._reads = reads = dict.fromkeys(function.instructions, 0)
        for user in function.instructions:
            for position, operand in enumerate(user.operands):
                is_phi = user.opcode == "phi"
                place = function.blocks[user.labels[position]][-1] if is_phi else user
                reads[place] |= bits.get(operand.value, 0)
        effects = {each: Effect(read, bits.get(each.result, 0)) for each, read in reads.items()}
        self._after = dict(live_after(function, effects))
        self._at_calls = {
            live & ~effects[each].kills for each, live in self._after.items() if each.is_plain_call
        }
        self._across_calls = reduce(or_, self._at_calls, 0)

    def is_live_after(self, value: str, instruction: Instruction) -> bool:
        return bool(self._after[instruction] & self._bits.get(value, 0))

    def is_needed_at(self, value: str, instruction: Instruction) -> bool:
        """By the instruction or after it. A block's last one reads what its successors' phis do."""
        return bool((self._after[instruction] | self._reads[instruction]) & self._bits[value])

    def crosses_a_call(self, value: str) -> bool:
        return bool(self._across_calls & self._bits.get(value, 0))

    def cross_together(self, value: str, others: Iterable[str]) -> bool:
        """Whether some call has the value live across it, and one of the others too."""
        mine, theirs = self._bits[value], sum(self._bits[other] for other in others)
        return any(live & mine and live & theirs for live in self._at_calls)
