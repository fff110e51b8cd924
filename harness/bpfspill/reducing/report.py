"""A reduction as JSON, as a summary, and as the Markdown of a bug report."""

import shlex
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from bpfmodel.profile import STACK_LIMIT
from bpfspill.core.compare.results import Result
from bpfspill.core.fixes.apply import FIX_FLAGS
from bpfspill.reducing.lit_test import TEST_NAME
from bpfspill.reducing.proof import Proof, Run
from bpfspill.reducing.shrinking import Shrinking
from bpfspill.report.document import Cell, Heading, Listing, Paragraph, Part, Report, Table
from bpfspill.report.records import result_record
from bpfspill.report.render import render

C_NAME = "reduced.c"
REPORT_NAME = "report.md"
_LONGEST_LISTING = 20_000
_SYMPTOMS = {
    "crash": "the compiler crashes",
    "timeout": "the compiler doesn't finish",
    "rejected": "the backend refuses the code",
    "miscompile": "the code is wrong",
    "libcall": "a call to a library function",
    "over-limit": "the stack is over the limit",
    "spills": "registers are spilled",
    "disagreement": "bpfspill's model disagrees with the compiler",
}


class Reduction(NamedTuple):
    original: Result
    shrunk: Shrinking
    # None for a disagreement, which is no fault of the compiler, and if no test could be made.
    proof: Proof | None
    folder: Path

    @property
    def lacks_test(self) -> bool:
        return not self.proof and self.shrunk.fault.kind != "disagreement"

    def file(self, name: str) -> str | None:
        return str(self.folder / name) if (self.folder / name).exists() else None


def reduction_data(found: Reduction) -> dict[str, object]:
    shrunk, proof = found.shrunk, found.proof
    return {
        "input": found.original.input,
        "kind": shrunk.fault.kind,
        "llvm": found.original.llvm,
        "cpu": found.original.cpu,
        "case": shrunk.case and str(shrunk.case),
        "original": result_record(found.original.without_schedules()),
        "reduced": shrunk.result and result_record(shrunk.result.without_schedules()),
        "files": {
            "c": found.file(C_NAME),
            "test": proof and found.file(TEST_NAME),
            "report": found.file(REPORT_NAME),
        },
        "test_fails_on": proof and proof.fails.toolchain.spec,
        "test_passes_on": proof and proof.passes and proof.passes.toolchain.spec,
        "notes": shrunk.notes,
    }


def reduction_parts(found: Reduction) -> Iterator[Part]:
    yield from _findings(found)
    yield Heading("Written")
    yield Listing("\n".join(map(str, sorted(found.folder.iterdir()))))


def bug_report(found: Reduction) -> str:
    shrunk, original = found.shrunk, found.original
    parts: list[Part] = [
        Heading(f"BPF, LLVM {original.llvm} at {original.cpu}: {_SYMPTOMS[shrunk.fault.kind]}"),
        *_findings(found),
        Heading("To reproduce"),
    ]
    name, source = (C_NAME, shrunk.c) if shrunk.c else (TEST_NAME, shrunk.ir)
    if source and len(source) <= _LONGEST_LISTING:
        parts += [Paragraph(f"{name}:"), Listing(source)]
    parts.append(Listing("\n".join(map(shlex.join, _commands(found, name)))))
    if found.proof and len(found.proof.test.text) <= _LONGEST_LISTING:
        parts += [Heading("Test for llvm/test/CodeGen/BPF"), Listing(found.proof.test.text)]
    parts.append(
        Paragraph(f"Reduced by bpfspill {version('bpfspill')}, by {', then '.join(shrunk.tools)}.")
    )
    return render(Report("", {}, parts), "markdown")


def _findings(found: Reduction) -> Iterator[Part]:
    shrunk, proof = found.shrunk, found.proof
    reduced = str(shrunk.case or (C_NAME if shrunk.c else TEST_NAME))
    rows = [_row(Path(found.original.input).name, found.original)]
    if shrunk.result:
        rows.append(_row(reduced, shrunk.result))
    if proof and shrunk.c and not shrunk.case:
        rows.append(_row(TEST_NAME, proof.fails.result))
    if proof and proof.passes:
        rows.append(_row(str(shrunk.case or TEST_NAME), proof.passes.result))
    yield Table(("input", "function", "llvm", "cpu", "outcome", "stack", "frame", "spill"), rows)
    shown = shrunk.result or found.original
    if said := [*shown.fault_notes, *([str(shown.disagreement)] if shown.disagreement else [])]:
        yield Listing("\n".join(said))
    if proof and proof.passes:
        yield Paragraph(
            f"The test fails on {_ran(proof.fails)} and passes on {_ran(proof.passes)}."
        )
    elif proof:
        yield Paragraph(f"The test fails on {_ran(proof.fails)}. No compiler at hand passes it.")
    elif found.lacks_test:
        yield Paragraph("No test could be made that fails on the faulty compiler.")
    yield from map(Paragraph, shrunk.notes)


def _row(name: str, result: Result) -> list[Cell]:
    real = result.real
    assert real
    figures = real.stack, real.frame, real.spill
    return [name, result.function, result.llvm, result.cpu, real.outcome, *figures]


def _ran(run: Run) -> str:
    return f"{run.tool} {run.toolchain.version}"


def _commands(found: Reduction, name: str) -> Iterator[list[str]]:
    setup, proof = found.shrunk.fault.setup, found.proof
    if setup.fix != "pairs" and name == C_NAME:
        flags = (*setup.clang_flags, *FIX_FLAGS.get(setup.fix, ()))
        yield ["clang", "--target=bpf", "-O2", *flags, "-S", name]
    if proof:
        yield ["lit", "-v", *(["-Dclang=clang"] if proof.fails.tool == "clang" else []), TEST_NAME]
    check = ["bpfspill", "check", name, "--llvm", found.shrunk.fault.bad.spec]
    check += ["--cpu", found.original.cpu, *(["--fix", setup.fix] if setup.fix != "none" else [])]
    if setup.stack_limit != STACK_LIMIT:
        check += ["--stack-limit", str(setup.stack_limit)]
    yield [*check, "--", *setup.flags] if setup.flags else check
