"""A finding: all the hits on one cause, the record that is saved of it, and how to replay it."""

import hashlib
import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bpfmodel.case import Case, parse_case
from bpfspill.core.compare.results import Result
from bpfspill.core.faults import Kind
from bpfspill.core.inputs.copy_programs import Field, Member, Program, Record, Step, programs_source
from bpfspill.core.inputs.generator import c_source, evaluate
from bpfspill.core.inputs.generator.storing import restored, stored
from bpfspill.core.inputs.samples import Sample
from bpfspill.core.measure.setup import Setup
from bpfspill.core.triage.signature import SILENT_ENDS, Cause
from bpfspill.fuzzing.hits import Hit, Subject
from bpfspill.report.records import result_record, witness_record
from bpfspill.system.errors import InputError
from bpfspill.system.files import read_text, write_atomically

FORMAT = 1


class Finding(NamedTuple):
    # The simplest hit, and the one with the most severe outcome.
    simplest: Hit
    worst: Hit
    # The corpus's name for it; None if it is new.
    known_as: str | None
    path: Path
    hits: int = 1
    # The version and CPU of every hit.
    seen_on: frozenset[tuple[str, str]] = frozenset()
    # False until shrinking has run to its end.
    is_minimal: bool = False
    # What the simplest subject does on other CPUs, with other fixes and on the next releases.
    elsewhere: tuple[Result, ...] = ()

    @property
    def cause(self) -> Cause:
        return self.simplest.cause

    @property
    def llvm(self) -> str:
        """The toolchain that has it, as --llvm takes it."""
        return self.simplest.trial.setup.llvm

    @property
    def result(self) -> Result:
        return self.simplest.trial.result

    @property
    def kind(self) -> str:
        """An outcome, "regression" or "disagreement"."""
        real = self.result.real
        return real.outcome if real and self.cause.kind == "spills" else self.cause.kind

    @property
    def case(self) -> Case | None:
        return self.result.case

    @property
    def source(self) -> str | None:
        """The C, where no case shows the cause."""
        subject = self.simplest.subject
        if isinstance(subject, Sample):
            return subject.source
        return programs_source([("f", subject)]) if isinstance(subject, Program) else None

    @property
    def replay(self) -> str:
        """A shell command that shows it again."""
        if self.case is None:
            return shlex.join(["bpfspill", "fuzz", "--replay", str(self.path)])
        setups = self.simplest.setups
        words = ["bpfspill", "check", str(self.case)]
        for option in ("llvm", "cpu", "fix"):
            values = ",".join(dict.fromkeys(getattr(setup, option) for setup in setups))
            words += [f"--{option}", values] * (values != "none")
        if setups[0].stack_limit != Setup("").stack_limit:
            words += ["--stack-limit", str(setups[0].stack_limit)]
        return shlex.join([*words, "--", *setups[0].flags] if setups[0].flags else words)


class Saved(NamedTuple):
    """What it takes to try a saved finding again."""

    cause: Cause
    subject: Subject
    setups: list[Setup]
    known_as: str | None


def file_name(hit: Hit) -> str:
    """Runs that share a folder overwrite only a finding that began with the very same hit."""
    words = re.findall("[a-z0-9]+", f"{hit.cause.kind} {hit.cause.mechanism}".lower())
    subject = hit.subject.text if isinstance(hit.subject, Sample) else hit.subject
    digest = hashlib.sha256(repr((hit.cause, subject, hit.setups)).encode()).hexdigest()
    return f"{'-'.join(words[:6])}-{digest[:8]}.json"


def finding_record(finding: Finding) -> dict[str, object]:
    result, better, witness = finding.result, finding.simplest.better, finding.simplest.witness
    return {
        "kind": finding.kind,
        "case": finding.case and str(finding.case),
        **({"source": finding.source} if finding.source else {}),
        "llvm": result.llvm,
        "cpu": result.cpu,
        "fix": result.fix,
        "flags": list(finding.simplest.trial.setup.flags),
        "witness": witness_record(witness),
        "cause": finding.cause._asdict(),
        "known": finding.known_as is not None,
        "known_as": finding.known_as,
        "shrunk": finding.is_minimal,
        "hits": finding.hits,
        "seen_on": [{"llvm": llvm, "cpu": cpu} for llvm, cpu in sorted(finding.seen_on)],
        "replay": finding.replay,
        "file": str(finding.path),
        "result": result_record(result),
        "better": better and result_record(better.result),
        "gravest": result_record(finding.worst.trial.result),
        "elsewhere": [result_record(other) for other in finding.elsewhere],
    }


def save(finding: Finding, seed: int | None) -> None:
    record = {"format": FORMAT, "seed": seed, **finding_record(finding)}
    record["setups"] = [
        {name: getattr(setup, name) for name in ("llvm", "cpu", "fix", "flags", "stack_limit")}
        for setup in finding.simplest.setups
    ]
    subject, witness = finding.simplest.subject, finding.simplest.witness
    if isinstance(subject, Sample):
        inputs = [subject.inputs[witness.number if witness else 0]]
        # On one line: indented, the tree would be most of the file.
        record["sample"] = json.dumps(stored((subject.program, inputs)), separators=(",", ":"))
    elif finding.case is None:
        record["program"] = subject
    write_atomically(finding.path, json.dumps(record, indent=1) + "\n")


def load(path: Path) -> Saved:
    try:
        record = json.loads(read_text(path))
        if record["format"] != FORMAT:
            raise InputError(f"{path} has format {record['format']}; this version reads {FORMAT}")
        setups = [
            Setup(**{**fields, "flags": tuple(fields["flags"])}, schedule="sample" not in record)
            for fields in record["setups"]
        ]
        if not setups:
            raise ValueError("it names no compiler")
        return Saved(_cause(**record["cause"]), _subject(record), setups, record.get("known_as"))
    except KeyError as error:
        raise InputError(f"{path} is not a saved finding: it has no {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"{path} is not a saved finding: {error}") from None


def _subject(record: dict[str, Any]) -> Subject:
    if "sample" not in record:
        return parse_case(record["case"]) if record["case"] else _program(*record["program"])
    sample = Sample(*restored(json.loads(record["sample"])))
    c_source([sample.program])  # Raises for what is no program.
    for inputs in sample.inputs:
        evaluate(sample.program, inputs, big_endian=False)  # Raises for inputs that don't fit.
    return sample


def _cause(kind: str, mechanism: str, contrast: str = "", traits: Sequence[str] = ()) -> Cause:
    """The first release named a wordless crash after its exit status, or the limit that it met."""
    is_wordless = re.fullmatch(
        "the compiler ended with .*|stopped at the (memory|output) .*", mechanism
    )
    mechanism = SILENT_ENDS[Kind.CRASH] if is_wordless else mechanism
    return Cause(kind, mechanism, contrast, tuple(traits))


def _program(steps: Any, held: int) -> Program:
    def member(record: Any, field: Any) -> Member:
        return Member(Record(*record), Field(*field))

    program = Program(
        tuple(Step(op, member(*dst), member(*src), skip) for op, dst, src, skip in steps), held
    )
    programs_source([("f", program)])  # Raises for what is no program.
    return program
