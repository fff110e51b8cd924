import random

import pytest

from bpfspill import strategies
from bpfspill.core.inputs.copy_programs import Field, Member, Program, Record, Step, programs_source
from bpfspill.core.measure.setup import Setup
from bpfspill.core.oracle.copy_programs import wrong_program_behaviour
from bpfspill.core.triage.signature import Cause, cause_of
from bpfspill.fuzzing.finding import Finding, finding_record, load, save
from bpfspill.fuzzing.hits import hits_on, judge_subjects
from bpfspill.fuzzing.rounds import examples
from bpfspill.llvm.compiler import Unit, build
from bpfspill.llvm.formats.elf import read_object

X, Y = Record("x", "ptr", 16, 0), Record("y", "ptr", 16, 0)
A, B = Field("a", 8, 24), Field("b", 8, 25)
FORWARDED = Program(
    (Step("memcpy", Member(X, A), Member(X, B)), Step("memcpy", Member(X, B), Member(X, A), -8))
)


@pytest.mark.parametrize(("release", "flags"), [("22", ()), ("9", ("--target=bpfeb",))])
def test_drawn_programs_run_right_and_meet_the_allocator(toolchain, release, flags):
    drawn = examples(strategies.programs(), 40, random.Random(release))
    programs = [p for p in drawn if max(field.size for field in p.fields) < 200]
    results = judge_subjects(Setup(toolchain(release).spec, "v3", flags=flags), programs, programs)
    assert len(results) > 15
    assert {(r.bytes_right, r.agrees) for r in results.values()} == {(True, True)}


@pytest.mark.parametrize("kind", ["ptr", "global", "stack"])
@pytest.mark.parametrize(
    ("right", "wrong"), [(", 192)", ", 191)"), ("^ 0x55", "^ 0x54"), (" + 8,", " + 16,")]
)
def test_the_oracle_sees_code_that_does_something_else(toolchain, kind, right, wrong):
    step = Step("memmove", Member(X._replace(kind=kind), A), Member(Y, B), 8)
    program, compiler = Program((step,), held=2), toolchain("22")
    source = programs_source([("f", program)])
    source += programs_source([("g", program)]).replace(right, wrong)
    elf = read_object(build(compiler, Unit(source.encode(), ("-fdata-sections",))).object)
    assert wrong_program_behaviour(program, elf, elf.functions["f"]) is None
    assert wrong_program_behaviour(program, elf, elf.functions["g"])


def test_programs_have_the_causes_of_cases_and_some_of_their_own(toolchain):
    large = Field("a", 8, 160)
    expected = {
        Program((Step("assign", Member(X, large), Member(Y, large)),)): "half copy",
        Program((Step("memset", Member(X, A), Member(X, A)),), held=12): "live values",
        FORWARDED: "copy spill",
    }
    results = judge_subjects(Setup(toolchain("22").spec, "v3", schedule=True), list(expected))
    assert {p: cause_of(r).mechanism for p, r in results.items()} == expected


def test_a_program_s_finding_has_source_and_replays(toolchain, bpfspill, tmp_path):
    setup = Setup(toolchain("22").spec, "v3", schedule=True)
    hit = hits_on(Cause("spills", "copy spill"), [setup], [FORWARDED])[FORWARDED]
    finding = Finding(hit, hit, None, tmp_path / "a finding.json")
    save(finding, seed=1)
    record = finding_record(finding)
    assert (record["case"], record["source"].count("__builtin_memcpy")) == (None, 2)
    assert load(finding.path) == (hit.cause, FORWARDED, [setup], None)
    assert finding.replay == f"bpfspill fuzz --replay '{finding.path}'"
    ran = bpfspill("fuzz", "--replay", finding.path)
    assert (ran.returncode, "Still there: copy spill" in ran.stdout) == (1, True)
