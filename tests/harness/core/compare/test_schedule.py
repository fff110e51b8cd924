import pytest

from bpfspill.core.mir_diff import compare_schedules
from bpfspill.llvm.formats.mir import parse_function

CODE = """\
  fi#0: size=8, align=8, at location [SP]
bb.0:
  successors: %bb.1
  %0:gpr = COPY $r1
  %1:gpr = LDD %0:gpr, 8 :: (volatile load (s64))
  %2:gpr32 = COPY %1.sub_32:gpr
  STW32 %2:gpr32, %stack.0, 0
bb.1:
  STD %1:gpr, %0:gpr, 0
  RET implicit $r0
"""


def against(code):
    return compare_schedules(parse_function("f", CODE), parse_function("f", code))


def test_other_register_numbers_agree():
    assert against(CODE.replace("%0", "%7").replace("%1", "%0")) is None


@pytest.mark.parametrize(
    ("old", "new", "position"),
    [
        ("LDD", "LDW", "bb.0 instruction 1"),
        (", 8 ::", ", 16 ::", "bb.0 instruction 1"),
        ("volatile ", "", "bb.0 instruction 1"),
        ("$r1", "$r2", "bb.0 instruction 0"),
        ("gpr32", "gpr", "bb.0 instruction 2"),
        (".sub_32", "", "bb.0 instruction 2"),
        ("  STW32 %2:gpr32, %stack.0, 0\n", "", "bb.0 instruction 3"),
        ("STD %1:gpr, %0", "STD %0:gpr, %1", "bb.1 instruction 0"),
        ("STD %1", "STD %9", "bb.1 instruction 0"),
        (" implicit $r0", "", "bb.1 instruction 1"),
        ("  successors: %bb.1\n", "", "bb.0"),
        ("$r0\n", "$r0\nbb.2:\n", "bb.2"),
        ("align=8", "align=4", "%stack.0"),
    ],
)
def test_anything_else_disagrees(old, new, position):
    found = against(CODE.replace(old, new))
    assert found.stage == "schedule"
    assert found.position == position
    assert found.expected != found.observed


def test_both_sides_are_shown_in_the_compilers_numbers():
    found = against(CODE.replace("%0", "%7").replace(", 8 ::", ", 16 ::"))
    assert found.expected == "%new:gpr = LDD %7:gpr, 8 :: (volatile)"
    assert found.observed == "%1:gpr = LDD %7:gpr, 16 :: (volatile)"
