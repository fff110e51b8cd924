"""A run of the corpus on one screen: the example, the known faults that show, and the total."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import bpfcorpus
from bpfmodel.outcome import OUTCOMES, most_severe
from bpfspill.core.compare.results import Result, Results
from bpfspill.core.triage.signature import cause_of, shows_fault
from bpfspill.report.document import Cell, Paragraph, Part, Table
from bpfspill.report.glossary import FAULT_MEANINGS
from bpfspill.report.verdicts import (
    BYTES_WORDS,
    YES_NO,
    Namer,
    agreement_sentence,
    disagreement_parts,
)

# The corpus opens with the example, and then with its fixes.
_EXAMPLE_ENTRIES = 2


def corpus_parts(found: Results, name: Namer) -> Iterator[Part]:
    """Disagreements come last, so that they never scroll away."""
    by_input: dict[str, list[Result]] = defaultdict(list)
    for result in found.results:
        by_input[result.input].append(result)
    entries = bpfcorpus.entries()
    runs = [(entry, _results_of(entry, by_input[str(entry.subject)])) for entry in entries]
    releases = list(dict.fromkeys(result.llvm for result in found.results))
    if example := dict.fromkeys(r for _, results in runs[:_EXAMPLE_ENTRIES] for r in results):
        yield _example_table(list(example), releases)
    showing: dict[str, list[Result]] = defaultdict(list)
    for entry, results in runs:
        if entry.fault and results:
            showing[entry.fault] += [r for r in results if _shows(r, entry.fault)]
    if present := {fault: results for fault, results in showing.items() if results}:
        yield _fault_table(present, releases)
    yield from disagreement_parts(found.disagreements, name)
    skipped = f", and {len(found.skipped):,} skipped" if found.skipped else ""
    yield Paragraph(
        f"{agreement_sentence(found.results)}\n"
        f"{len(present)} of {len(showing)} known faults show. --all lists every result{skipped}."
    )


def _results_of(entry: bpfcorpus.Entry, results: list[Result]) -> list[Result]:
    """Several entries share an input. --fix puts its own fixes in place of theirs."""
    return [result for result in results if result.fix in entry.fixes] or results


def _shows(result: Result, fault: str) -> bool:
    return shows_fault(cause_of(result), fault)


def _example_table(results: Sequence[Result], releases: Sequence[str]) -> Table:
    alike: dict[tuple[Cell, ...], list[Result]] = defaultdict(list)
    for result in results:
        real, model = result.real, result.model
        figures = real and real.outcome, real and real.stack, model and model.stack
        verdicts = BYTES_WORDS[result.bytes_right], YES_NO[result.agrees]
        alike[result.cpu, result.fix, *figures, *verdicts].append(result)
    headers = ("llvm", "cpu", "fix", "outcome", "stack", "model", "bytes", "agrees")
    rows = [(same[0].input, _spans(same, releases), *row) for row, same in alike.items()]
    return Table(("LLVM issue 175030", *headers), rows)


def _fault_table(present: dict[str, list[Result]], releases: Sequence[str]) -> Table:
    outcomes = {
        fault: most_severe(result.real.outcome for result in results if result.real)
        for fault, results in present.items()
    }
    has_several = len(releases) > 1
    rows = [
        (
            fault,
            outcomes[fault],
            *[_spans(present[fault], releases)] * has_several,
            FAULT_MEANINGS[fault],
        )
        for fault in sorted(present, key=lambda fault: OUTCOMES.index(outcomes[fault]))
    ]
    return Table(("known fault", "at worst", *["llvm"] * has_several, "what happens"), rows)


def _spans(results: Sequence[Result], releases: Sequence[str]) -> str:
    """The results' releases, with neighbours joined: "9.0.0..14.0.6, 23.1.3"."""
    seen = {result.llvm for result in results}
    runs = (list(run) for is_seen, run in groupby(releases, seen.__contains__) if is_seen)
    return ", ".join("..".join(dict.fromkeys((run[0], run[-1]))) for run in runs)
