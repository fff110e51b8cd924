from bpfmodel.schedule import Rules
from bpfspill.accuracy.blocks import measure_blocks
from bpfspill.accuracy.straight_line import batch_source
from bpfspill.llvm.compiler import Unit
from bpfspill.system.workers import Workers

UNITS = [
    Unit(b"int table[16]; void gather(char *s) { __builtin_memcpy(table, s, 64); }"),
    Unit(b"void use(void); void branch(int k) { if (k) use(); }"),
    Unit(b"__attribute__((optnone, noinline)) void unoptimised(void) {}"),
    Unit(b"not C"),
]


def test_counts_blocks_and_keeps_what_it_could_not_measure(toolchain):
    found = measure_blocks(toolchain("22"), UNITS, Workers(None, 1))
    assert (found.blocks, found.exact, found.wrong, found.outside) == (5, 4, 0, 1)
    assert len(found.unmeasured) == 1
    assert found.version.startswith("22.")


def test_a_wrong_rule_lowers_the_count(toolchain):
    found = measure_blocks(toolchain("22"), UNITS[:1], Workers(None, 1), Rules(height_rule=False))
    assert (found.exact, found.wrong) == (0, 1)
    assert found.misses[0].startswith("gather: schedule, bb.0 instruction")


def test_long_mixed_arithmetic_is_exact(toolchain):
    """In each of these the place of an IMPLICIT_DEF moves other instructions."""
    unit = Unit(batch_source([35, 141, 188]).encode(), ("-mcpu=v3", "-w"))
    found = measure_blocks(toolchain("22"), [unit], Workers(None, 1))
    assert (found.exact, found.blocks) == (3, 3)
