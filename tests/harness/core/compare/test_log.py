"""The model's scheduler against live logs from llvmlite's LLVM."""

import re
from functools import cache
from pathlib import Path

import pytest

from bpfmodel.case import parse_case
from bpfmodel.profile import Profile
from bpfmodel.schedule import Rules
from bpfspill.core.compare.log import check_log
from bpfspill.core.inputs.case_source import batch_source
from bpfspill.llvm.assertion_build import isel_log, llvmlite_log
from bpfspill.llvm.compiler import Unit, backend_flags

ORDINARY = Path(__file__).with_name("ordinary.c").read_bytes()
REPORTED = b"int meow[10]; void cpy(char *dest) { __builtin_memcpy(dest, (char *)meow, 40); }"
CASES = "memcpy:50:global8:ptr1 memmove:24:stack1:ptr2 memset:37:ptr4:var memcpy:40:ptr1:stack4"
COPIES = batch_source((f"f{n}", parse_case(c)) for n, c in enumerate(CASES.split())).encode()
TERSE = backend_flags("-dag-dump-verbose=false")
V3 = Profile(22, "v3")


@pytest.fixture(scope="module")
def log(toolchain):
    @cache
    def record(source, cpu="v3", *flags):
        return isel_log(toolchain("22"), Unit(source, (f"-mcpu={cpu}", *flags))).text

    return record


def verdicts(text, profile=V3, rules=None):
    """What is wrong with each function, or None."""
    checks = check_log(text, profile, rules)
    return {check.name: check.outside or check.disagreement for check in checks}


def pasted(text):
    """As a web page shows it: no indentation, nothing that looks like a tag, prose around it."""
    text = text[text.index("Selected selection DAG") :]
    text = re.sub(r"<[A-Za-z][^>\n]*>", "", re.sub(r"(?m)^[ \t]+", "", text))
    return f"It fails:\n```\n$ clang -O2 -c t.c <=== error\n...\n{text}t.c:3:6: error: no\n```\n"


@pytest.mark.parametrize(("cpu", "flags"), [("v1", ()), ("v3", ()), ("v4", ("--target=bpfeb",))])
def test_ordinary_code_and_copies_are_exact(log, cpu, flags):
    found = verdicts(log(ORDINARY + COPIES, cpu, *flags), Profile(22, cpu))
    assert len(found) == 14
    assert found == dict.fromkeys(found)


@pytest.mark.parametrize("fix", ["fast", "linearize"])
def test_simple_schedulers_are_exact(log, fix):
    text = log(ORDINARY + COPIES, "v3", *backend_flags(f"-pre-RA-sched={fix}"))
    assert not any(verdicts(text, V3._replace(fix=fix)).values())
    assert any(verdicts(text).values())


@pytest.mark.parametrize(
    ("option", "rules"),
    [
        ("-disable-sched-height", Rules(height_rule=False)),
        ("-max-sched-reorder=1", Rules(reorder_window=1)),
    ],
)
def test_a_changed_rule_is_caught_and_matches_llvms_own_option(log, option, rules):
    caught = verdicts(log(ORDINARY + COPIES), rules=rules)["f0"]
    assert caught.stage == "schedule"
    assert caught.position.startswith("bb.0 instruction ")
    changed = log(ORDINARY + COPIES, "v3", *backend_flags(option))
    assert not any(verdicts(changed, rules=rules).values())


def test_only_the_first_thousand_ready_units_compete(log):
    text = log(batch_source([("f", parse_case("memcpy:1024:ptr1:global8"))]).encode(), "v1")
    assert verdicts(text, Profile(22, "v1")) == {"f": None}
    assert verdicts(text, Profile(11, "v1"))["f"].stage == "schedule"


def test_pooled_constants_and_computed_branches(log):
    source = b"""
        int next(int);
        int zeros(unsigned a, unsigned long b) { return __builtin_ctz(a) + __builtin_ctzl(b); }
        int jump(int k) {
          void *to = k ? &&one : &&two;
          asm volatile("" : "+r"(to));
          goto *to;
          one: return next(1);
          two: return next(2) + 1;
        }"""
    assert verdicts(log(source, "v4")) == {"zeros": None, "jump": None}


@pytest.mark.parametrize(("cpu", "instructions"), [("v1", 83), ("v3", 133)])
def test_the_reported_copy_as_pasted(log, cpu, instructions):
    (check,) = check_log(pasted(log(REPORTED, cpu, *TERSE)), Profile(22, cpu))
    assert (check.name, check.outside, check.disagreement) == ("cpy", "", None)
    assert len(check.model.blocks[0].instrs) == instructions
    assert check.unchecked == ("memory operands", "symbol names")


def test_ordinary_code_as_pasted(log):
    assert not any(verdicts(pasted(log(ORDINARY + COPIES, "v3"))).values())


def test_swapped_lines_in_a_pasted_log_disagree(log):
    text = pasted(log(REPORTED, "v1", *TERSE))
    swapped = re.sub(r"(?m)^(STB %.*\n)(%.* = SRL_ri.*\n)", r"\2\1", text, count=1)
    assert verdicts(swapped)["cpy"].position == "bb.0 instruction 7"


def test_without_ir_order_a_call_can_leave_it_open(log):
    found = verdicts(log(ORDINARY, "v3", *TERSE))
    assert "-dag-dump-verbose" in found.pop("calls_among_loads")
    assert found["one_block_loop"] is None
    assert all(verdict is None or isinstance(verdict, str) for verdict in found.values())


def test_without_ir_order_other_blocks_still_disagree(log):
    text = log(ORDINARY, "v3", *TERSE).replace(", 19, %bb.", ", 20, %bb.")
    assert ", 20, %bb." in verdicts(text)["choices"].observed


def test_the_order_of_uses_comes_from_the_trace_or_is_left_open():
    """The two products become one shift, which reverses their copies out of the block."""
    ir = """define i64 @f(i64 %a, i1 %c) {
      %x = mul i64 %a, 8
      %y = mul i64 %a, 8
      br i1 %c, label %one, label %two
    one:
      store volatile i64 %x, ptr null
      br label %two
    two:
      %z = xor i64 %y, %a
      ret i64 %z
    }"""
    text = llvmlite_log(ir, "v3").text
    assert verdicts(text) == {"f": None}
    assert "order of its uses" in verdicts(re.sub(r"(?m)^ISEL: .*\n", "", text))["f"]


def test_a_log_of_another_release_is_not_judged(log):
    assert "isn't from LLVM 19" in verdicts(log(ORDINARY + COPIES), Profile(19, "v3"))["choices"]


def test_unoptimised_code_is_not_judged(log):
    assert "isn't optimised" in verdicts(log(REPORTED, "v3", "-O0"))["cpy"]
