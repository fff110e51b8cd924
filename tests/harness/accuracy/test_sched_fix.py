from bpfmodel.schedule import Rules
from bpfspill.accuracy.sched_fix import measure_fix
from bpfspill.llvm.compiler import Unit
from bpfspill.system.workers import Workers

SOURCE = b"""
int table[16];
void scatter(char *to) { __builtin_memcpy(to, table, 64); }
void gather(char *from) { __builtin_memcpy(table, from, 64); }
long ordinary(long a, long b) { return a * b + table[1]; }
"""
UNITS = [Unit(SOURCE, ("-mcpu=v3",))]
VARIANTS = {
    "unchanged": Rules(),
    "subregisters": Rules(free_subregisters=True),
    "height": Rules(height_rule=False),
    "both": Rules(free_subregisters=True, height_rule=False),
}


def test_each_half_of_the_fix_cures_one_spill(toolchain):
    effects = measure_fix(toolchain("22"), UNITS, Workers(None, 1), VARIANTS)
    spilling = {
        name: [change.function for change in effect.changes if change.after.spill]
        for name, effect in effects.items()
    }
    assert spilling == {
        "unchanged": ["scatter", "gather"],
        "subregisters": ["gather"],
        "height": ["scatter"],
        "both": [],
    }
    assert effects["unchanged"].tally() == (0, 3, 0)
    assert effects["both"].tally() == (2, 1, 0)


def test_a_dump_says_nothing_about_another_release(toolchain):
    effect = measure_fix(toolchain("19"), UNITS, Workers(None, 1), VARIANTS)["both"]
    assert not effect.changes
    assert "the dump is from LLVM 22" in effect.unmeasured[0]
