"""The results of `check` and `predict`, for a person to read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from bpfmodel.figures import Figures
from bpfmodel.frame.slots import FrameSlot
from bpfmodel.outcome import is_more_severe
from bpfspill.core.compare.results import Result, Results
from bpfspill.core.faults import why_unrunnable
from bpfspill.core.skipped import Skipped
from bpfspill.report.document import Cell, Figure, Heading, Listing, Paragraph, Part, Table
from bpfspill.report.sweeps import Line, describe, pattern_of, split_sweeps

Namer = Callable[[Result], str]
_MOST_REMARKS = 20
BYTES_WORDS = {True: "right", False: "WRONG", None: None}
YES_NO = {True: "yes", False: "NO", None: None}


def subject(result: Result) -> str:
    output = f" ({result.output.rpartition('/')[2]})" if result.output.strip("-") else ""
    return result.input if result.is_case else f"{result.input}{output} {result.function}"


def label(result: Result, name: Namer = subject) -> str:
    fix = f", {result.fix}" if result.fix != "none" else ""
    return f"{name(result)} on {result.llvm}, {result.cpu}{fix}"


def check_parts(found: Results, name: Namer = subject, is_corpus: bool = False) -> Iterator[Part]:
    sweeps, single = ({}, found.results) if is_corpus else split_sweeps(found.results)
    if single:
        yield _check_table(single, name)
    yield from _sweep_parts(sweeps, has_real=True)
    yield from _schedules(found.results, name)
    yield from disagreement_parts(found.disagreements, name, has_details=is_corpus)
    if not is_corpus:
        yield from _runs(single, name)
        yield from _notes(found.results, name)
    yield from skipped_parts(found.skipped)
    yield Paragraph(_tally(found.results))


def disagreement_parts(
    results: Sequence[Result], name: Namer, has_details: bool = True
) -> Iterator[Part]:
    yield from remarks("Disagreements", [f"{label(r, name)}: {r.disagreement}" for r in results])
    if has_details:
        yield from _runs(results, name)
        yield from _notes(results, name)


def predict_parts(found: Results) -> Iterator[Part]:
    sweeps, single = split_sweeps(found.results)
    if len(single) == 1 and single[0].model:
        yield Paragraph(f"{label(single[0])}: {figures_sentence(single[0].model)}")
    elif single:
        headers = (
            "case" if all(result.is_case for result in single) else "input",
            "llvm",
            "cpu",
            "fix",
            "outcome",
            "stack",
            "frame",
            "spill",
            "instructions",
        )
        yield Table(headers, [(*_key(r, subject), *figure_cells(r.model)) for r in single])
    yield from _sweep_parts(sweeps, has_real=False)
    slots = [f"{label(r)}: {_layout(r.model.slots)}" for r in single if r.model and r.model.slots]
    yield from remarks("Slots", slots)
    yield from _schedules(found.results, subject)
    yield from _notes(found.results, subject)
    yield from skipped_parts(found.skipped)


def _layout(slots: Sequence[FrameSlot]) -> str:
    """Each run of slots of one kind and size, at the offset from r10 where it ends."""
    runs = []
    for (kind, size), alike in groupby(slots, lambda slot: (slot.kind, slot.size)):
        run = list(alike)
        count = f"{len(run)} x " if len(run) > 1 else ""
        runs.append(f"{kind} {count}{size} at {run[-1].offset}")
    return ", ".join(runs)


def remarks(title: str, lines: Sequence[str]) -> Iterator[Part]:
    if lines:
        more = len(lines) - _MOST_REMARKS
        rest = [f"... and {more:,} more; --format json has them all"] if more > 0 else []
        yield Heading(title)
        yield Paragraph("\n".join([*lines[:_MOST_REMARKS], *rest]))


def skipped_parts(skipped: Sequence[Skipped]) -> Iterator[Part]:
    counts = Counter(each.reason for each in skipped)
    yield from remarks(
        "Skipped", [r + (f" ({n:,} times)" if n > 1 else "") for r, n in counts.items()]
    )


def _key(result: Result, name: Namer) -> tuple[Cell, ...]:
    return name(result), result.llvm, result.cpu, result.fix


def figure_cells(figures: Figures | None) -> tuple[Cell, ...]:
    if figures is None:
        return (None,) * 5
    return figures.outcome, figures.stack, figures.frame, figures.spill, figures.instructions


def figures_sentence(figures: Figures) -> str:
    if figures.stack is None:
        return figures.outcome
    count = f", {figures.instructions} instructions" if figures.instructions is not None else ""
    sizes = f"stack {figures.stack}, frame {figures.frame}, spill {figures.spill}"
    return f"{', '.join(figures.problems) or 'ok'}; {sizes}{count}"


def _check_table(results: Sequence[Result], name: Namer) -> Table:
    headers = ["input", "llvm", "cpu", "fix", "outcome", "stack", "model", "bytes"]
    headers += ["executed", "reached", "agrees"]
    rows = [
        [
            *_key(result, name),
            *figure_cells(result.real)[:2],
            result.model and result.model.stack,
            BYTES_WORDS[result.bytes_right],
            result.executed,
            None if result.reached is None else f"{int(100 * result.reached)}%",
            YES_NO[result.agrees],
        ]
        for result in results
    ]
    if any(result.kernel for result in results):
        headers.append("kernel")
        for row, result in zip(rows, results, strict=True):
            row.append(result.kernel and result.kernel.verdict)
    return Table(headers, rows)


def _sweep_parts(sweeps: dict[Line, list[Result]], has_real: bool) -> Iterator[Part]:
    def draw() -> str:
        from bpfspill.report.heat_map import heat_maps

        return heat_maps(result for sweep in sweeps.values() for result in sweep)

    if sweeps:
        headers = ["cases", "llvm", "cpu", "fix", *["agree"] * has_real, "outcome by size"]
        rows = [
            [
                pattern_of(line, sweep),
                line.llvm,
                line.cpu,
                line.fix,
                *[f"{sum(result.agrees is True for result in sweep)} of {len(sweep)}"] * has_real,
                describe(sweep),
            ]
            for line, sweep in sweeps.items()
        ]
        yield Figure(draw, otherwise=Table(headers, rows))


def _schedules(results: Sequence[Result], name: Namer) -> Iterator[Part]:
    for result in results:
        if result.figures and result.figures.schedule:
            yield Heading(label(result, name))
            yield Listing("\n".join(result.figures.schedule))


def _runs(results: Sequence[Result], name: Namer) -> Iterator[Part]:
    """The witnesses, and the reasons for not running that the outcome doesn't give."""
    witnesses = [
        f"{label(r, name)}:\n  input: {w.input}\n  right: {w.right}\n  wrong: {w.wrong}"
        for r in results
        if (w := r.witness)
    ]
    yield from remarks("Witnesses", witnesses)
    built = [r for r in results if r.real and not why_unrunnable(r.real)]
    yield from remarks("Not run", [f"{label(r, name)}: {r.not_run}" for r in built if r.not_run])


def _notes(results: Sequence[Result], name: Namer) -> Iterator[Part]:
    said: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        isel = [f"isel log: {result.isel.note}"] if _lacks_verdict(result) and result.isel else []
        kernel = (
            [f"kernel: {result.kernel.reason}"] if result.kernel and result.kernel.reason else []
        )
        for note in (*result.notes, *isel, *kernel):
            said[note].append(result)
    lines = [
        label(first, name) + (f" and {len(rest):,} more" if rest else "") + f": {note}"
        for note, (first, *rest) in said.items()
    ]
    yield from remarks("Notes", lines)


def _lacks_verdict(result: Result) -> bool:
    """Whether the isel log's note says something that nothing else in the report does."""
    compiled = result.real is None or not is_more_severe(result.real.outcome, "over-limit")
    return bool(result.isel and result.isel.note and compiled and not result.disagreement)


def agreement_sentence(results: Sequence[Result]) -> str:
    counts = Counter(result.agrees for result in results)
    return (
        f"Model and compiler agree on {counts[True]:,} of {len(results):,}"
        + (f", disagree on {counts[False]:,}" if counts[False] else "")
        + (f"; {counts[None]:,} outside the exact model" if counts[None] else "")
        + "."
    )


def _tally(results: Sequence[Result]) -> str:
    lines = [agreement_sentence(results)]
    logs: dict[tuple[str | None, str, bool], list[bool]] = defaultdict(list)
    for isel in (result.isel for result in results):
        if isel and isel.agrees is not None:
            logs[isel.llvm, isel.source, isel.counts].append(isel.agrees)
    for (llvm, source, counted), agreed in logs.items():
        origin = f"isel logs from LLVM {llvm} ({source})" if llvm else "saved isel logs"
        caveat = "" if counted else " They are no evidence about the compiler under test."
        lines.append(
            f"The scheduler reproduces {sum(agreed):,} of {len(agreed):,} {origin}.{caveat}"
        )
    return "\n".join(lines)
