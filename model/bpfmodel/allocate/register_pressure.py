"""How many registers a function needs at each instruction, before anything is spilled."""

from typing import NamedTuple

from bpfmodel.allocate.liveness import Step, live_at_ends, steps_by_block, surviving_registers
from bpfmodel.allocate.opcodes import REGISTER_COUNT
from bpfmodel.allocate.values import copied_values
from bpfmodel.mir import Function


class Pressure(NamedTuple):
    # By block and instruction, as in the function: the registers in use once it has run, or, at
    # a call, those that must survive it. A copy shares the register of the value that it copies.
    live: list[list[int]]
    # Likewise: how many there is room for, which at a call is fewer than the register file.
    room: list[list[int]]
    # By virtual register: where it is live, from its writer to its last reader. Instructions are
    # counted through all blocks, and a range that goes on past a block's end stops at its last.
    ranges: dict[int, list[tuple[int, int]]]
    registers: int = REGISTER_COUNT

    @property
    def peak(self) -> int:
        return max([count for block in self.live for count in block], default=0)


def pressure(function: Function) -> Pressure:
    steps = steps_by_block(function)
    ranges = _ranges(function, steps)
    room = [
        [surviving_registers(s.instr) if s.is_call() else REGISTER_COUNT for s in block[:-1]]
        for block in steps.values()
    ]
    originals = copied_values(steps)
    for block in steps.values():
        for step in block:
            step.writes = [register for register in step.writes if register not in originals]
            step.reads = [originals.get(register, register) for register in step.reads]
    ends = live_at_ends(function, steps)
    return Pressure([_counts(block, ends[n]) for n, block in steps.items()], room, ranges)


def _counts(block: list[Step], live: set[int]) -> list[int]:
    counts = []
    for step in reversed(block):
        if step.is_call():
            live.difference_update(step.writes)
        else:
            live.update(step.writes)
        counts.append(len(live))
        step.undo(live)
    return counts[:0:-1]


def _ranges(function: Function, steps: dict[int, list[Step]]) -> dict[int, list[tuple[int, int]]]:
    ends = live_at_ends(function, steps)
    ranges: dict[int, list[tuple[int, int]]] = {}
    first = 0
    for number, block in steps.items():
        last = first + len(block) - 2
        until = dict.fromkeys([*ends[number], *block[-1].reads], last)
        found = []
        for position in range(last, first - 1, -1):
            step = block[position - first]
            found += [(reg, position, until.pop(reg, position)) for reg in step.writes]
            for register in step.reads:
                until.setdefault(register, position)
        found += [(register, first, end) for register, end in until.items() if end >= first]
        for register, start, end in found:
            if register >= 0:
                ranges.setdefault(register, []).append((start, end))
        first = last + 1
    return dict(sorted(ranges.items()))
