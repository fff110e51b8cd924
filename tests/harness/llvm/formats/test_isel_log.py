import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpfmodel.profile import Profile
from bpfspill.core.compare.log import check_log
from bpfspill.llvm.assertion_build import isel_log
from bpfspill.llvm.compiler import Unit, backend_log
from bpfspill.llvm.formats.isel_log import parse_isel_log
from bpfspill.system.errors import InputError

V3 = Profile(22, "v3")
SOURCE = b"""
long next(void *, int);
extern long table[4];
long f(long *p, int n) {
  char buffer[4];
  long sum = table[1];
  asm volatile("%0 += 1\\n\\t%0 += 2" : "+r"(sum) : : "r3");
  for (int i = 0; i < n; i++)
    sum += next(buffer, sum) + __sync_val_compare_and_swap(p, 1, (unsigned)i);
  return sum;
}
"""
WORDS = ["t0", "t3", "t5:1", "t5:2", "ch", "glue", "i32", "%0", "$r1", "CopyToReg", "CopyFromReg"]
WORDS += ["EXTRACT_SUBREG", "SUBREG_TO_REG", "JAL", "inlineasm", "ADJCALLSTACKUP", "TokenFactor"]
WORDS += ["EntryToken", "IMPLICIT_DEF", "PHI", "", "\n", ",", "<", "'", '"', "9" * 5000, "\0", "é"]


@pytest.fixture(scope="module")
def log(toolchain):
    """Only the parts that are read, so that damage lands on them."""
    text = isel_log(toolchain("22"), Unit(SOURCE, ("-mcpu=v3",))).text
    kept = r"(?s)Selected selection DAG.*?\n\n|\*\*\* MachineFunction.*"
    return "".join(re.findall(kept, text))


def outcome(text):
    """A verdict or an error that names its place; anything else fails the test."""
    try:
        return [(check.outside, check.disagreement) for check in check_log(text, V3)]
    except InputError as error:
        assert re.fullmatch(r"(line \d+ of the log: |the log has no selected DAG).*", str(error))
        return str(error)


def test_saved_variants_read_the_same(log):
    coloured = re.sub(r"(?m)^(.+)$", "\x1b[1m\\1\x1b[0m", log)
    for text in (log, log.replace("\n", "\r\n"), "\ufeff" + log, coloured, log.rstrip()):
        assert outcome(text) == [("", None)]


def test_debug_values_and_locations_are_passed_over(log):
    notes = ' [NoOfDbgValues=1] DbgVal(Order=2)(SDNODE=t9:0):"x"!DIExpression(DW_OP_deref)\n'
    text = re.sub(r"(?m)( = ADD_rr .*?# D:0)(.*)$", rf"\1{notes}\2, t1.c:3:4 @[ a, b.c:9:1 ]", log)
    assert text != log
    assert outcome(text) == [("", None)]


@pytest.mark.parametrize(
    ("pattern", "replacement", "problem"),
    [
        (r".* = LDIMM64 .*\n", "", "nodes, not"),
        (r"(= LDD<.*)t\d+", r"\1t999", "t999:0, which the DAG doesn't have"),
        (r"TargetConstant:i64<8>", "TargetConstant:i64<8", "can't read t"),
        (r"(.* = LDIMM64 .*\n)", r"\1\1", "defined twice"),
        (r"SelectionDAG has", "SelectionDAG", "heading"),
        (r"(?s)Selected selection.*?\n\n", "", "no DAG for bb.0 of f"),
        (r"(?s)\*\*\* Machine.*", "", "ends before the machine code"),
        (r"(?s)  RET implicit.*", "", "cut short"),
    ],
)
def test_damage_is_named(log, pattern, replacement, problem):
    assert problem in outcome(re.sub(pattern, replacement, log, count=1))


def test_an_empty_block_needs_no_dag(log):
    assert outcome(log.replace("# End machine code", "bb.90:\n\n# End machine code")) == [
        ("", None)
    ]


def test_an_error_gives_the_line(log):
    line = log[: log.index("TargetConstant:i64<8>")].count("\n") + 1
    damaged = log.replace("TargetConstant:i64<8>", "TargetConstant:i64<8", 1)
    assert outcome(damaged).startswith(f"line {line} of the log")


def test_a_release_builds_refusal_is_no_log(toolchain):
    refusal = backend_log(toolchain("22"), Unit(SOURCE), "-debug-only=isel").stderr
    with pytest.raises(InputError, match="no selected DAG"):
        parse_isel_log(refusal)


@given(st.data())
def test_a_cut_log_is_never_judged(log, data):
    end = data.draw(st.integers(0, log.index("# End machine code")))
    assert isinstance(outcome(log[:end]), str)


@given(st.data())
def test_a_lost_node_is_never_judged(log, data):
    line = data.draw(st.sampled_from(list(re.finditer(r"(?m)^ *t\d+: .*\n", log))))
    assert isinstance(outcome(log[: line.start()] + log[line.end() :]), str)


@settings(max_examples=600)
@given(st.randoms(use_true_random=True))
def test_garbling_never_ends_in_a_traceback(log, draw):
    tokens = re.split(r"([\s,]+)", log)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(tokens))
        tokens[at : at + draw.choice([0, 1, 1, 1, 4])] = [draw.choice(WORDS + tokens[at : at + 9])]
    assert outcome("".join(tokens))
