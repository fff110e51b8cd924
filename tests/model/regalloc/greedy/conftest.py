import pytest

from bpfmodel.machine.build import build
from bpfmodel.profile import Profile
from bpfmodel.regalloc.greedy.file import outline
from bpfmodel.regalloc.greedy.state import State
from bpfmodel.regalloc.intervals import Intervals
from bpfspill.llvm.formats.mir import parse_function


class Bench:
    """A function as the allocator gets it, with every interval weighed. `bench[3]` is that of %3.

    Instructions are 16 apart. The entry block starts at 0, and each block's top takes a number.
    """

    def __init__(self, code, release):
        self.function = build(parse_function("f", code), Profile(release, "v4"))
        self.state = State(self.function.analysis(Intervals))
        self.registers = self.state.file.registers
        self.named = [self[reg.number] for reg in self.function.virtuals if reg.defs or reg.uses]
        for interval in self.named:
            self.state.scales.weigh(interval)
            outline(interval, self.state.intervals)

    def __getitem__(self, number):
        return self.state.intervals.of(self.function.virtuals[number])

    def opcodes(self):
        return [[i.opcode.name for i in block.instructions()] for block in self.function.blocks]


@pytest.fixture
def bench():
    def make(*lines, release=22):
        code = "\n".join(lines)
        return Bench(code if code.lstrip().startswith("bb.") else "bb.0:\n" + code, release)

    return make
