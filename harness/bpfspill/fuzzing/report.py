"""A campaign as JSON and as a document."""

import shlex
from collections.abc import Iterator

from bpfmodel.outcome import OUTCOMES, Outcome
from bpfspill.core.compare.results import Result
from bpfspill.fuzzing.api import Campaign
from bpfspill.fuzzing.finding import Finding, finding_record
from bpfspill.report.document import Cell, Heading, Listing, Paragraph, Part, Table
from bpfspill.report.verdicts import skipped_parts


def campaign_data(campaign: Campaign) -> dict[str, object]:
    return {
        "seed": campaign.seed,
        "folder": str(campaign.folder),
        "seconds": round(campaign.seconds, 1),
        "rounds": campaign.rounds,
        "subjects": campaign.subjects,
        "verdicts": campaign.verdicts,
        "outside_model": campaign.outside_model,
        "findings": [finding_record(finding) for finding in campaign.findings],
        "skipped": [skipped._asdict() for skipped in campaign.skipped],
    }


def campaign_parts(campaign: Campaign) -> Iterator[Part]:
    if campaign.findings:
        headers = ("", "kind", "cause", "simplest", "llvm", "cpu", "hits")
        yield Table(headers, [_row(finding) for finding in campaign.findings])
    for finding in campaign.new:
        yield from finding_parts(finding)
    yield from skipped_parts(campaign.skipped)
    outside = f" ({campaign.outside_model:,} outside the model)" * bool(campaign.outside_model)
    yield Paragraph(
        f"Seed {campaign.seed}: {campaign.verdicts:,} verdicts{outside} on "
        f"{campaign.subjects:,} cases and programs in {campaign.seconds:.0f} s. "
        f"Findings: {len(campaign.findings)}, of which {len(campaign.new)} new.\n"
        f"Saved in {campaign.folder}"
    )


def finding_parts(finding: Finding) -> Iterator[Part]:
    result, better = finding.result, finding.simplest.better
    worst = finding.worst.trial.result
    flags = finding.simplest.trial.setup.flags
    lines = [f"{result.input} on {describe(result)}" + f" ({shlex.join(flags)})" * bool(flags)]
    if result.disagreement and finding.kind == "disagreement":
        lines.append(str(result.disagreement))
    lines += result.fault_notes
    others = [*([better.result] if better else []), *finding.elsewhere]
    differing = dict.fromkeys(describe(o) for o in others if _outcome(o) != _outcome(result))
    lines += [f"but on {other}" for other in differing]
    if _outcome(worst) != _outcome(result):
        lines.append(f"At its worst: {worst.input} on {describe(worst)}")
    if not finding.is_minimal:
        lines.append("The run ended before this was fully shrunk.")
    yield Heading(title(finding), result.real.outcome if result.real else "")
    yield Paragraph("\n".join(lines))
    if finding.source:
        yield Listing(finding.source)
    yield Listing(finding.replay)


def title(finding: Finding) -> str:
    return f"{finding.kind}: {finding.cause}"


def describe(result: Result) -> str:
    fix = f" with {result.fix}" * (result.fix != "none")
    order = ", big-endian" * result.big_endian
    stack = f", stack {result.real.stack}" if result.real and result.real.stack else ""
    return f"{result.llvm} {result.cpu}{order}{fix}: {_outcome(result)}{stack}"


def _outcome(result: Result) -> str | None:
    return result.real.outcome if result.real else None


def _row(finding: Finding) -> tuple[Cell, ...]:
    status = "NEW" if finding.known_as is None else "known"
    result = finding.result
    return (
        status,
        Outcome(finding.kind) if finding.kind in OUTCOMES else finding.kind,
        str(finding.cause),
        result.input,
        result.llvm,
        result.cpu,
        finding.hits,
    )
