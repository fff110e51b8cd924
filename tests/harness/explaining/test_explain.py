"""The story that `explain` tells for each of the three kinds of spill."""

import pytest

from bpfspill.explaining.api import explain


def explained(given, **options):
    return explain(str(given), llvm="22", cpu="v3", jobs=1, **options).sides[0]


def test_a_scatter_spill_is_low_byte_stores_losing_on_depth():
    side = explained("memcpy:64:ptr1:global4")
    blame = side.decision
    assert (blame.rule, blame.times, blame.held) == ("depth", blame.losses, 15)
    assert side.lines[blame.loser].startswith("STB32")
    assert int(side.lines[blame.loser].rpartition(" ")[2]) % 4 == 0
    assert blame.definition < blame.loser <= side.worst < blame.winner < blame.waiting_from


def test_a_gather_spill_is_ors_losing_to_older_work():
    side = explained("memcpy:64:global8:ptr1")
    assert side.decision.rule == "height window"
    assert "OR_rr" in side.lines[side.decision.loser]


def test_a_memmove_spill_is_forced():
    side = explained("memmove:24:ptr1:ptr1")
    assert side.overflow is not None
    assert side.rules
    assert side.decision is None


def test_lines_count_from_the_functions_start_in_a_later_block(tmp_path):
    source = tmp_path / "late.c"
    source.write_text(
        "int table[16]; int ready(void);\n"
        "void late(char *to) { if (ready()) __builtin_memcpy(to, table, 64); }\n"
    )
    side = explained(source)
    assert side.decision.rule == "depth"
    assert side.lines[side.decision.loser].startswith("STB32")
    assert side.lines[side.decision.winner].startswith("STB32")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["memcpy:64:ptr1:global4"], 'The "depth" rule decided'),
        (["memmove:24:ptr1:ptr1"], "No scheduler rule had a choice"),
        (["memmove:24:ptr1:ptr1", "--fix", "fast"], "The fast scheduler has no rules"),
        (["memcpy:64:ptr1:global4", "--format", "json"], '"rule": "depth"'),
        (["memcpy:64:ptr1:global4", "--format", "html"], "<svg"),
    ],
)
def test_the_command_tells_it(bpfspill, arguments, words):
    ran = bpfspill("explain", *arguments, "--llvm", "22", "--cpu", "v3", "--jobs", "1")
    assert ran.returncode == 0
    assert words in ran.stdout
